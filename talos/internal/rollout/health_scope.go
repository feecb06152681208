package rollout

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"terraform-provider-talos/talos/internal/node"
)

// healthScope is the nodes that one run of Talos's checks covers.
type healthScope struct {
	// Talos takes both lists or neither. Without them it finds the nodes by discovery, or else in Kubernetes.
	controlPlanes, workers []string
	// expected are the nodes that it must then find.
	expected []clusterNode
}

// clusterNode is a node as its cluster knows it. Behind NAT or on a private network, that is not as the user does.
type clusterNode struct {
	name      string
	kubelet   string
	addresses []string
}

// staleBy says why a line of progress calls for another run, or gives "". Talos fixes its list of nodes when a run starts.
func (s healthScope) staleBy(line string) string {
	if strings.Contains(line, "unexpected nodes with IPs") || strings.Contains(line, "are not subset of control plane node ips") {
		return line
	}

	found, ok := strings.CutPrefix(line, "discovered nodes: ")
	if !ok {
		return ""
	}

	if found == "[]" {
		return "the cluster knows no nodes yet"
	}

	for _, expected := range s.expected {
		if !slices.ContainsFunc(expected.addresses, func(address string) bool { return strings.Contains(found, strconv.Quote(address)) }) {
			return expected.name + " is missing from the nodes that the cluster knows"
		}
	}

	return ""
}

// scope gives Talos lists where it can, because discovery keeps a dead machine for half an hour. They must name
// every node, by one IP address that is both its kubelet's and its etcd's.
func (r HealthRequest) scope(ctx context.Context, c *node.Client) (healthScope, error) {
	discovered, err := c.Peers(ctx)
	if err != nil || len(r.ControlPlanes)+len(r.Workers)+len(r.DeadNodes) == 0 && !hasSuccessors(discovered) {
		return healthScope{}, err
	}

	members, err := c.EtcdMembers(ctx)
	if err != nil {
		return healthScope{}, err
	}

	controlPlanePeers, workerPeers := peersAt(r.ControlPlanes), peersAt(r.Workers)

	if len(r.ControlPlanes) == 0 {
		for _, member := range filter(members, func(member node.EtcdMember) bool { return len(member.Addresses) > 0 }) {
			controlPlanePeers = append(controlPlanePeers, node.Peer{Addresses: member.Addresses})
		}
	}

	if len(r.Workers) == 0 {
		workerPeers = filter(discovered, func(peer node.Peer) bool { return !peer.ControlPlane })
	}

	controlPlanes, controlPlanesErr := r.identify(ctx, controlPlanePeers)
	workers, workersErr := r.identify(ctx, workerPeers)

	if err = cmp.Or(controlPlanesErr, workersErr); err != nil {
		return healthScope{}, err
	}

	// With no list and discovery off, the workers are not known.
	allWorkers := len(r.Workers) > 0 || slices.ContainsFunc(discovered, func(peer node.Peer) bool { return peer.Hostname != "" })
	if !allWorkers || etcdIsApart(members, controlPlanes) {
		return healthScope{expected: slices.Concat(controlPlanes, workers)}, nil
	}

	return healthScope{controlPlanes: kubeletAddresses(controlPlanes), workers: kubeletAddresses(workers)}, nil
}

func peersAt(addresses []node.Address) (peers []node.Peer) {
	for _, address := range addresses {
		peers = append(peers, node.Peer{Addresses: []node.Address{address}})
	}

	return peers
}

// hasSuccessors reports whether two entries of discovery share an address, so that Talos would expect two Nodes there.
func hasSuccessors(discovered []node.Peer) bool {
	seen := map[node.Address]bool{}

	for _, peer := range discovered {
		for _, address := range peer.Addresses {
			if seen[address] {
				return true
			}

			seen[address] = true
		}
	}

	return false
}

// identify asks each node how its cluster knows it, and leaves out the discovered ones that are gone.
func (r HealthRequest) identify(ctx context.Context, peers []node.Peer) ([]clusterNode, error) {
	nodes, errs := make([]clusterNode, len(peers)), make([]error, len(peers))

	inParallel(peers, func(i int, peer node.Peer) {
		if peer.NodeID == "" || !r.isDead(ctx, peer.Addresses...) {
			nodes[i], errs[i] = r.identifyOne(ctx, peer)
		}
	})

	return filter(nodes, func(n clusterNode) bool { return n.name != "" }), node.Tolerate(cmp.Or(errs...), node.Maintenance)
}

// identifyOne asks at all of the peer's addresses. It gives the zero value if only another machine answers.
func (r HealthRequest) identifyOne(ctx context.Context, peer node.Peer) (clusterNode, error) {
	ways := r.peers(peer.Addresses)

	// The endpoint may have no route to a NAT address.
	for _, way := range ways {
		if way.Target.Routed() && slices.ContainsFunc(slices.Concat(r.ControlPlanes, r.Workers), way.Target.Node.Same) {
			ways = append(ways, way.direct())
		}
	}

	var superseded atomic.Bool

	found, err := visitAny(ctx, ways, func(ctx context.Context, c *node.Client) (n clusterNode, err error) {
		if peer.NodeID != "" {
			switch id, err := c.Identity(ctx); {
			case err != nil:
				return n, node.Tolerate(err, node.NotFound)
			case id != peer.NodeID:
				superseded.Store(true)

				return n, errAnotherMachine(c.Target())
			}
		}

		n.name = peer.Addresses[0].String()

		n.kubelet, err = c.KubeletAddress(ctx)
		if err == nil {
			n.addresses, err = c.Addresses(ctx)
		}

		return n, err
	})
	if superseded.Load() {
		return found, nil
	}

	return found, err
}

func etcdIsApart(members []node.EtcdMember, controlPlanes []clusterNode) bool {
	for _, member := range members {
		for _, address := range member.Addresses {
			if slices.ContainsFunc(controlPlanes, func(n clusterNode) bool {
				return address.Host != n.kubelet && slices.Contains(n.addresses, address.Host)
			}) {
				return true
			}
		}
	}

	return false
}

func kubeletAddresses(nodes []clusterNode) (addresses []string) {
	for _, n := range nodes {
		addresses = append(addresses, n.kubelet)
	}

	return addresses
}
