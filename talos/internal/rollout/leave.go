package rollout

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
)

// errReconfigured says that a node was wiped, and then took a config from its platform.
var errReconfigured = errors.New("the node booted from its user data")

// departure is how a node leaves.
type departure struct {
	options node.ResetOptions
	before  baseline
	// memberID and witnesses are set when it leaves members behind.
	memberID  uint64
	witnesses []Member
	evict     bool // it cannot leave by itself
	last      bool
}

// remove resets the node, and then deletes its Node object: until the wipe, its kubelet could register again.
func (r *removal) remove(ctx context.Context) error {
	if r.controlPlane() {
		if err := r.sweepFirst(ctx, r.controlPlanes()); err != nil {
			return err
		}
	}

	object := r.findNodeObject(ctx)
	defer object.close()

	err := r.reset(ctx)
	if err == nil && r.wiped != nil && !r.wiped.last {
		r.deleteNodeObject(ctx, object)
	}

	return err
}

func (r *removal) reset(ctx context.Context) error {
	for range maxAttempts {
		if err := r.attempt(ctx); !errors.Is(err, errNotTaken) && !errors.Is(err, errReconfigured) {
			return err
		}
	}

	return r.cluster.record(r.Target, r.errNeverTaken())
}

func (r *removal) attempt(ctx context.Context) (err error) {
	var d departure

	a := action{controlPlane: r.controlPlane(), check: func(ctx context.Context) (err error) {
		d, err = r.planDeparture(ctx)

		return err
	}}

	t, err := r.guard(ctx, a)
	if err != nil {
		return err
	}

	defer t.leave()

	// The pods of the last control plane have nowhere to go.
	if r.drain && r.pending() && !d.last && r.undone == nil {
		drain := r.newDrain("reset")

		defer func() { err = errors.Join(err, r.endDrain(ctx, drain)) }()

		if _, err := r.drainInTurn(ctx, drain, a, t.before); err != nil {
			return r.cluster.record(r.Target, err)
		}
	}

	if r.undone != nil {
		// A node that is about to join again leaves if it has by then.
		d.options.PowerOff, d.options.Graceful = true, d.options.Graceful || r.undone.memberID != 0 && !d.evict && !d.last
	}

	err = r.depart(ctx, d)

	switch {
	case errors.Is(err, errReconfigured):
		r.warnf("booted from its user data after the wipe, so it was reset again and powered off")
		r.undone = &d

		if d.memberID != 0 {
			r.awaitRejoin(ctx)
		}

		return err
	case errors.Is(err, errNotTaken):
		return err
	default:
		return r.cluster.record(r.Target, err)
	}
}

// awaitRejoin lets the node finish joining etcd again, since a reset in the middle of that would leave a dead member
// behind. One that does not join has nothing to leave.
func (r *removal) awaitRejoin(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, r.timeout/2)
	defer cancel()

	_ = node.Poll(ctx, func(ctx context.Context) error {
		view, err := viewEtcd(ctx, r.client)
		if err == nil && view.state != voting {
			err = node.Pending(r.Target, "joining etcd")
		}

		return err
	})
}

// planDeparture gives a retryable error while the members that stay could not hold quorum.
func (r *removal) planDeparture(ctx context.Context) (d departure, err error) {
	if active, err := r.reach(ctx); err != nil || active == nil {
		return d, err
	}

	r.spare()

	if !r.pending() {
		return d, nil
	}

	if err = cmp.Or(r.checkSuccessors(), r.request.Refusal); err != nil {
		return d, err
	}

	d.before, err = r.readBaseline(ctx, action{})
	if err != nil {
		return d, err
	}

	d.options.SystemDisk = r.wipe == WipeSystemDisk

	if !r.controlPlane() {
		// Without Kubernetes, a drain only waits out its own timeout.
		d.options.Graceful = d.before.status.Running() && !slices.Contains(d.before.status.Unmet, "nodeReady")

		return d, nil
	}

	view, err := viewEtcd(ctx, r.client)

	switch others := view.others(); {
	case err != nil:
		return d, err
	case view.state == outside:
		// One that joined in the middle of its reset would stay a learner for good.
		return d, r.holdForJoins(ctx, view)
	case view.members == nil:
		d.last = true

		if err = r.requireNoneStranded(ctx); err != nil {
			return d, err
		}

		return d, r.requireWholeCluster()
	case len(others) == 0:
		// etcd refuses to remove its last member, and a graceful reset would then reboot the node unwiped.
		d.last = true

		if err = r.awaitSuccessors(ctx, view); err != nil {
			return d, err
		}

		// A successor has got its vote since the view was read.
		if slices.ContainsFunc(r.kept(), func(n Kept) bool { return n.Role == machineconfig.ControlPlane }) {
			return d, node.Pending(r.Target, "the only voter in its etcd, although another control plane stays")
		}

		return d, r.requireWholeCluster()
	default:
		// A broken member may be what keeps its successor from joining.
		if view.state == voting {
			if err = r.awaitSuccessors(ctx, view); err != nil {
				return d, err
			}
		}

		d.memberID, d.evict, d.options.Graceful = view.members[view.self].ID, view.state == broken, view.state == voting
		d.witnesses, err = r.requireQuorum(ctx, view, len(others))

		return d, err
	}
}

// requireNoneStranded lets a member of an etcd without quorum go only if no member stays: it cannot leave,
// so those would never have a quorum again.
func (r *removal) requireNoneStranded(ctx context.Context) error {
	peers, err := r.client.Peers(ctx)
	if err != nil {
		return err
	}

	held := node.Pending(r.Target, "unable to leave etcd, which has no quorum").WithHint("bring the other control planes back first, or list them in dead_nodes")
	if len(peers) == 0 {
		return held
	}

	staying := filter(peers, func(peer node.Peer) bool {
		return peer.ControlPlane && !r.dead.lists(peer.Addresses...) && !slices.ContainsFunc(r.along, func(other *removal) bool {
			return slices.ContainsFunc(peer.Addresses, func(address node.Address) bool { return slices.Contains(other.addresses, address.Host) })
		})
	})

	if hasData, errs := r.askForData(ctx, staying); slices.Contains(hasData, true) || errors.Join(errs...) != nil {
		return held
	}

	return nil
}

func (r *removal) depart(ctx context.Context, d departure) error {
	if r.outcome == Done {
		return nil
	}

	if d.memberID != 0 {
		r.logf(ctx, "leaving etcd")
	}

	if d.evict {
		r.outcome = Uncertain

		err := r.poll(ctx, func(ctx context.Context) error {
			_, err := visit(ctx, d.witnesses[0], func(ctx context.Context, c *node.Client) (struct{}, error) {
				return struct{}{}, c.RemoveEtcdMember(ctx, d.memberID)
			})

			return err
		})

		// Talos 1.2 cannot remove a member by its ID.
		d.options.Graceful = node.Is(err, node.Unsupported)
		if err != nil && !d.options.Graceful {
			return err
		}
	}

	r.logf(ctx, "wiping")

	err := r.client.Reset(ctx, d.options)
	if err != nil && !node.IsRetryable(err) {
		return err
	}

	r.outcome = Uncertain

	if err = r.awaitWipe(ctx, d, err != nil); err != nil {
		return err
	}

	r.outcome, r.wiped = Done, &d
	r.logf(ctx, "done")

	if d.last {
		r.cluster.founder = nil
	}

	return nil
}
