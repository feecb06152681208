package health

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/siderolabs/gen/xslices"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/parallel"
	"terraform-provider-talos/talos/internal/safety"
)

// scope is the nodes that one run of Talos's checks covers.
type scope struct {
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
func (s scope) staleBy(line string) string {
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
func (r Request) readScope(ctx context.Context, c *node.Client) (scope, error) {
	discovered, err := c.Peers(ctx)
	if err != nil || len(r.ControlPlanes)+len(r.Workers)+len(r.Run.DeadNodes) == 0 && !hasSuccessors(discovered) {
		return scope{}, err
	}

	members, err := c.EtcdMembers(ctx)
	if err != nil {
		return scope{}, err
	}

	controlPlanePeers, workerPeers := peersAt(r.ControlPlanes), peersAt(r.Workers)

	if len(r.ControlPlanes) == 0 {
		for _, member := range xslices.Filter(members, func(member node.EtcdMember) bool { return len(member.Addresses) > 0 }) {
			controlPlanePeers = append(controlPlanePeers, node.Peer{Addresses: member.Addresses})
		}
	}

	if len(r.Workers) == 0 {
		workerPeers = xslices.Filter(discovered, func(peer node.Peer) bool { return !peer.ControlPlane })
	}

	controlPlanes, controlPlanesErr := r.identify(ctx, controlPlanePeers)
	workers, workersErr := r.identify(ctx, workerPeers)

	if err = cmp.Or(controlPlanesErr, workersErr); err != nil {
		return scope{}, err
	}

	// With no list and discovery off, the workers are not known.
	allWorkers := len(r.Workers) > 0 || slices.ContainsFunc(discovered, func(peer node.Peer) bool { return peer.Hostname != "" })
	if !allWorkers || etcdIsApart(members, controlPlanes) {
		return scope{expected: slices.Concat(controlPlanes, workers)}, nil
	}

	return scope{controlPlanes: kubeletAddresses(controlPlanes), workers: kubeletAddresses(workers)}, nil
}

func peersAt(addresses []node.Address) []node.Peer {
	return xslices.Map(addresses, func(address node.Address) node.Peer { return node.Peer{Addresses: []node.Address{address}} })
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
func (r Request) identify(ctx context.Context, peers []node.Peer) (nodes []clusterNode, err error) {
	type answer struct {
		clusterNode
		err error
	}

	for _, one := range parallel.Map(peers, func(peer node.Peer) (one answer) {
		if peer.NodeID == "" || !r.isDead(ctx, peer.Addresses...) {
			one.clusterNode, one.err = r.identifyOne(ctx, peer)
		}

		return one
	}) {
		if err = cmp.Or(err, one.err); one.name != "" {
			nodes = append(nodes, one.clusterNode)
		}
	}

	return nodes, node.Tolerate(err, node.Maintenance)
}

// identifyOne asks at all of the peer's addresses. It gives the zero value if only another machine answers.
func (r Request) identifyOne(ctx context.Context, peer node.Peer) (clusterNode, error) {
	var superseded atomic.Bool

	found, err := observe.AskAny(ctx, observe.AndDirect(r.Via(peer.Addresses...)...), func(ctx context.Context, c *node.Client) (n clusterNode, err error) {
		if peer.NodeID != "" {
			switch id, err := c.Identity(ctx); {
			case err != nil:
				return n, node.Tolerate(err, node.NotFound)
			case safety.SameMachine(safety.Machine{NodeID: peer.NodeID}, safety.Machine{NodeID: id}) == safety.No:
				superseded.Store(true)

				return n, node.Errorf(c.Target(), "is another machine")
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

func kubeletAddresses(nodes []clusterNode) []string {
	return xslices.Map(nodes, func(n clusterNode) string { return n.kubelet })
}
