package rollout

import (
	"context"
	"regexp"
	"slices"
	"time"

	"terraform-provider-talos/talos/internal/kube"
	"terraform-provider-talos/talos/internal/node"
)

// defaultHostname is what Talos makes of a node ID. It never returns after a wipe.
var defaultHostname = regexp.MustCompile(`^talos-[0-9a-z]{3}-[0-9a-z]{3}$`)

// deleteNodes deletes the Nodes that no kubelet will come back to. It waits that long for Kubernetes.
func (s *sweep) deleteNodes(ctx context.Context, wait time.Duration) error {
	api, err := visit(ctx, s.survivor.Member, s.dialKubernetes)
	if err != nil {
		return err
	}

	defer api.Close()

	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()

	return node.Poll(waiting, func(waiting context.Context) error {
		brief, cancel := context.WithTimeout(waiting, answerTimeout)
		defer cancel()

		nodes, err := api.Nodes(brief)
		if err != nil {
			return node.Pending(s.Target, "without Kubernetes (%v)", err)
		}

		stale, undecided := s.staleNodes(ctx, nodes)
		if len(stale) > 0 {
			err = s.deleteNodesAt(ctx, api, func(n kube.Node) bool { return slices.Contains(stale, n.Name) })
		}

		if err == nil && len(undecided) > 0 {
			return node.Pending(s.Target, "waiting for the machine at the address of %s", undecided[0])
		}

		return err
	})
}

// staleNodes asks at the Nodes' addresses only after they were listed, so that a successor's Node is never taken for an old one.
func (s *sweep) staleNodes(ctx context.Context, nodes []kube.Node) (stale, undecided []string) {
	occupants, listed := make([]occupant, len(nodes)), make([]bool, len(nodes))

	inParallel(nodes, func(i int, n kube.Node) {
		machines := filter(s.machines, func(m *deadMachine) bool { return m.matchesNode(n) })

		listed[i] = len(machines) > 0
		if !listed[i] && !s.restored {
			return
		}

		var addresses []node.Address

		for _, ip := range n.InternalIPs {
			addresses = append(addresses, node.Address{Host: ip})
		}

		for _, m := range machines {
			if !slices.ContainsFunc(addresses, m.address.Same) {
				addresses = append(addresses, m.address)
			}
		}

		occupants[i] = s.occupantOf(ctx, s.survivor.Member, addresses)
	})

	for i, n := range nodes {
		_, live := s.dead.liveNodes.Load(nodeIn{s.cluster, n.Name})

		switch found := occupants[i]; {
		case live:
		case found.presence == undetermined:
			undecided = append(undecided, n.Name)
		case found.presence != absent && found.name == "": // Something else registers its Node.
		case listed[i]:
			stale = append(stale, n.Name)
		case s.survivor.discoveredElsewhere(n):
		case found.presence != absent, found.blank && defaultHostname.MatchString(n.Name):
			stale = append(stale, n.Name)
		}
	}

	return stale, undecided
}

// discoveredElsewhere reports whether the Node's machine has moved, and its kubelet has yet to say so.
func (s survivor) discoveredElsewhere(n kube.Node) bool {
	return slices.ContainsFunc(s.discovered, func(peer node.Peer) bool {
		return shortName(peer.Hostname) == shortName(n.Name) && !overlap(hostsOf(peer.Addresses), n.Addresses)
	})
}

// deleteRestoredNodes deletes the Nodes of dead and of wiped machines, which a snapshot brings back and which would keep
// the cluster unhealthy. A virtual IP comes up a minute after the API server.
func (b *bootstrap) deleteRestoredNodes(ctx context.Context) {
	s := &sweep{job: b.job, restored: true, survivor: survivor{Member: b.Member}}
	s.survivor.discovered, _ = b.client.Peers(ctx) // They only add names.
	s.machines = b.dead.machines(ctx, s.survivor, nil)

	b.logf(ctx, "deleting the Nodes of machines that are gone")

	if err := s.deleteNodes(ctx, min(2*b.pace.Join, b.timeout/2)); err != nil {
		b.warnf("the Kubernetes Nodes of machines that are gone may remain (%s); "+
			"look with `kubectl get nodes`, and delete them", node.Problem(err))
	}
}
