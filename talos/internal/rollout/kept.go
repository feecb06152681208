package rollout

import (
	"context"
	"slices"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
)

// nodeIDOf gives "" for a node that does not answer.
func nodeIDOf(ctx context.Context, member Member) string {
	id, _ := visit(ctx, member, func(ctx context.Context, c *node.Client) (string, error) { return c.Identity(ctx) })

	return id
}

// identified asks those whose node ID is not known.
func identified(ctx context.Context, nodes []Kept) []Kept {
	nodes = slices.Clone(nodes)

	inParallel(nodes, func(i int, n Kept) {
		if n.NodeID == "" {
			nodes[i].NodeID = nodeIDOf(ctx, n.Member)
		}
	})

	return nodes
}

// kept gives the nodes that stay: the request's own, and those that other resources have planned so far.
func (r *removal) kept() []Kept {
	nodes := slices.Clone(r.request.Kept)

	for _, c := range r.roster.in(r.cluster.ledger.cluster) {
		if c.fate == kept && !slices.ContainsFunc(r.request.Kept, func(own Kept) bool { return own.Target == c.Target }) {
			nodes = append(nodes, Kept{Member: c.Member, Role: c.role})
		}
	}

	return nodes
}

// spare ends a removal that is only another name for a machine that stays.
func (r *removal) spare() {
	for _, n := range r.kept() {
		address := n.Target.Node

		same := n.NodeID == r.NodeID
		if n.NodeID == "" || r.NodeID == "" {
			same = address.Same(r.Target.Node) || address.Same(node.Address{Host: address.Host}) && slices.Contains(r.addresses, address.Host)
		}

		if same {
			r.warnf("was not reset, because it is the same machine as %s, which stays", n.Target)
			r.outcome = Done

			return
		}
	}
}

// checkSuccessors refuses while an address that has never answered may lead to this machine.
func (r *removal) checkSuccessors() error {
	for _, n := range r.request.Kept {
		if n.Successor && n.NodeID == "" && n.Role == r.role {
			return node.Errorf(r.Target, "was not reset, because node %s, which takes its place, does not answer", n.Target).
				WithHint("check that address; if its machine is yet to be made, take two steps: add the new node and apply, then remove the old one")
		}
	}

	return nil
}

// awaitSuccessors gives a retryable error until every control plane that stays has a vote.
func (r *removal) awaitSuccessors(ctx context.Context, view etcdView) error {
	voters := view.others()

	for _, n := range r.kept() {
		if n.Role != machineconfig.ControlPlane || r.dead.lists(n.Target.Node) || slices.ContainsFunc(voters, func(member node.EtcdMember) bool {
			return slices.ContainsFunc(member.Addresses, n.Target.Node.Same)
		}) {
			continue
		}

		own, err := visit(ctx, n.Member, viewEtcd)

		switch {
		case err == nil && own.self >= 0 && !own.learner():
		case node.Is(err, node.Unreachable) && n.NodeID != "" && !n.Successor && len(voters) > 0:
			// It has been a member under another address, and the quorum check weighs its absence.
		default:
			return node.Pending(r.Target, "held back until control plane %s votes in etcd", n.Target).
				WithHint("look at that node, or take it out of the HCL")
		}
	}

	return nil
}

// requireWholeCluster lets etcd's last copy go only if nothing of the cluster is wanted any more.
func (r *removal) requireWholeCluster() error {
	isWanted := func(c *claim) bool { return c.fate == wanted }
	if !r.request.Replaced && len(r.kept()) == 0 && !slices.ContainsFunc(r.roster.in(r.cluster.ledger.cluster), isWanted) {
		return nil
	}

	return node.Errorf(r.Target, "was not reset, because it has etcd's last copy, and the cluster is still wanted").
		WithHint("add another control plane first, or destroy the whole cluster")
}
