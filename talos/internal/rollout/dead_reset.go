package rollout

import (
	"context"
	"errors"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
)

// removeDead takes the listed ones among the removals out of the cluster, with no reset. It reports whether to go on.
func removeDead(ctx context.Context, all []*removal) bool {
	dead := filter(all, func(r *removal) bool { return r.pending() && r.dead.lists(r.Target.Node) })
	if len(dead) == 0 {
		return true
	}

	first := dead[0]
	s := &sweep{job: first.job, ways: first.controlPlanes(), nodeIDs: map[node.Address]string{}, optional: true}

	errs := make([]error, len(dead))

	inParallel(dead, func(i int, r *removal) {
		// By the removal's own way, which no survivor may have. Another machine may have taken its address.
		inState := r.Member
		inState.NodeID = r.recorded

		if answers(ctx, inState) {
			errs[i] = errAnswers(r.Target)
		}
	})

	for _, r := range dead {
		for _, listed := range filter(r.dead.listed, r.Target.Node.Same) {
			s.nodeIDs[listed] = r.recorded
		}

		// Where the whole cluster goes, so does its member list.
		if r.controlPlane() && (len(all) == 1 || len(r.request.Kept) > 0) {
			s.optional = false
		}
	}

	err := errors.Join(errs...)
	if err == nil {
		err = s.run(ctx)
	}

	unseen := errors.Is(err, errNoEtcd) || errors.Is(err, errNoQuorum)
	if err != nil && !unseen {
		first.err = err

		return false
	}

	for _, r := range dead {
		if unseen {
			r.warnf("is dropped as a dead node, but nothing was removed from its cluster, as %v", err)
		}

		r.outcome = Done
		r.recovered()
		r.logf(ctx, "done")
	}

	return true
}

// controlPlanes gives those that stay, the others that go, and the talosconfig's endpoints.
func (r *removal) controlPlanes() (ways []Member) {
	for _, n := range filter(r.kept(), func(n Kept) bool { return n.Role == machineconfig.ControlPlane }) {
		ways = append(ways, n.Member)
	}

	for _, other := range filter(r.along, (*removal).controlPlane) {
		ways = append(ways, other.Member)
	}

	for _, endpoint := range r.request.Endpoints {
		ways = append(ways, Member{Target: node.Direct(endpoint)})
	}

	return ways
}
