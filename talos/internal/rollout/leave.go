package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"terraform-provider-talos/talos/internal/kube"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/roster"
	"terraform-provider-talos/talos/internal/safety"
)

// errReconfigured says that a node was wiped, and then took a config from its platform. It has to be reset again.
var errReconfigured = fmt.Errorf("%w: it booted from its user data", errNotTaken)

// departure is how a node leaves.
type departure struct {
	options  node.ResetOptions
	bootID   string
	memberID uint64 // set when it leaves members behind
	last     bool   // it has etcd's last copy
}

// remove resets the node in its turn.
func (r *removal) remove(ctx context.Context) error {
	if r.controlPlane() {
		if err := r.sweepFirst(ctx); err != nil {
			return err
		}
	}

	return r.cluster.record(r.Target, r.retryUntaken(func() error {
		wanted := r.request.Replaced || len(r.staying()) > 0 ||
			slices.ContainsFunc(r.coordinator.Roster.In(r.cluster.files.Cluster), func(c *roster.Claim) bool { return c.Fate == roster.Bootstrap })

		prepare := r.drain(r.inState.Drain && r.undone == nil && !r.request.EndsCluster, "reset")
		if r.controlPlane() && len(prepare) > 0 {
			drain := prepare[0]
			// The pods of the last control plane have nowhere to go.
			prepare[0] = func(ctx context.Context) error {
				if etcd, _ := observe.ReadEtcd(ctx, r.client); len(etcd.Members) < 2 {
					return nil
				}
				return drain(ctx)
			}
		}

		return r.perform(ctx, operation{
			controlPlane: r.controlPlane(), effect: safety.Effect{Leaves: true}, wanted: wanted, unguarded: r.request.EndsCluster,
			assess: r.assess, prepare: prepare, commit: r.depart,
		})
	}))
}

// assess ends the removal of a machine that is blank by now, or that has turned out to stay.
func (r *removal) assess(ctx context.Context) error {
	if active, err := r.reach(ctx); active == nil {
		return err
	}
	if r.skipIfKept(); !r.pending() {
		return nil
	}

	// An address that has never answered may lead to this machine.
	for _, n := range r.request.Staying {
		if n.Successor && n.NodeID == "" && n.Role == r.inState.Role {
			return node.Errorf(r.Target, "was not reset, because node %s, which takes its place, does not answer", n.Target).
				WithHint("check that address; if its machine is yet to be made, take two steps: add the new node and apply, then remove the old one")
		}
	}
	return r.request.Refusal
}

// departureOf chooses between a graceful reset, which drains and leaves etcd, and a plain one.
func (r *removal) departureOf(before *baseline) departure {
	d := departure{bootID: before.bootID, options: node.ResetOptions{SystemDisk: r.inState.Wipe == WipeSystemDisk, UserDisks: r.inState.UserDisks}}
	others := slices.ContainsFunc(before.Etcd.Members, func(member node.EtcdMember) bool { return member.ID != before.Etcd.Own.ID && !member.Learner })

	switch {
	case !r.controlPlane():
		// Without Kubernetes, or with nowhere for the pods to go, a drain only waits out its own timeout.
		d.options.Graceful = !r.request.EndsCluster && before.Status.Running() && before.Faults[safety.Readiness] == ""
	case before.Etcd.State == observe.Outside:
		// A node that is about to join again leaves if it has by then.
		d.options.Graceful = r.undone != nil && r.undone.memberID != 0
	case !others:
		// etcd refuses to remove its last member, and a graceful reset would then reboot the node unwiped.
		d.last = true
	default:
		d.memberID, d.options.Graceful = before.Etcd.Own.ID, before.Etcd.Votes()
	}

	d.options.PowerOff = r.undone != nil
	return d
}

// depart wipes the node, and then deletes its Node: until the wipe, its kubelet could register again.
func (r *removal) depart(ctx context.Context, before *baseline) error {
	d := r.departureOf(before)

	// Afterwards the machine can no longer lead to a kubeconfig.
	api, apiErr := r.findKubernetes(ctx)
	if api != nil {
		defer api.Close()
	}

	if d.memberID != 0 {
		r.logf(ctx, "leaving etcd")
		r.cluster.shrunk.Store(true)
	}
	if d.memberID != 0 && !d.options.Graceful {
		r.outcome, r.evicted = Uncertain, true

		err := r.poll(ctx, func(ctx context.Context) error {
			return r.evict(ctx, r.cluster.FindControlPlane(ctx, r.Machine).Machine, d.memberID)
		})
		// Talos 1.2 cannot remove a member by its ID.
		if d.options.Graceful = node.Is(err, node.Unsupported); err != nil && !d.options.Graceful {
			return err
		}
	}

	r.logf(ctx, "wiping")
	err := r.client.Reset(ctx, d.options)
	if err != nil && !node.IsRetryable(err) {
		return err
	}

	r.outcome = Uncertain
	if err = r.awaitWipe(ctx, d, err != nil); errors.Is(err, errReconfigured) {
		r.warnf("booted from its user data after the wipe, so it was reset again and powered off")
		r.awaitRejoin(ctx, d)
	}
	if err != nil {
		return err
	}

	if d.last {
		r.cluster.founder.Store(nil)
	} else {
		r.deleteOwnNode(ctx, api, apiErr, before.Hostname)
	}
	if r.cordon != nil {
		r.cordon.name = ""
	}

	r.markGone(ctx)
	return nil
}

// awaitRejoin lets the node finish joining etcd again, since a reset in the middle of that would leave a dead member
// behind. One that does not join has nothing to leave.
func (r *removal) awaitRejoin(ctx context.Context, undone departure) {
	if r.undone = &undone; undone.memberID != 0 {
		ctx, cancel := context.WithTimeout(ctx, r.pace.Join)
		defer cancel()

		_ = node.Poll(ctx, func(ctx context.Context) error { return observe.CheckVote(ctx, r.client) })
	}
}

// findKubernetes gives a client that was seen to work. Before bootstrap it gives none and no error, as there are no Nodes.
func (r *removal) findKubernetes(ctx context.Context) (*kube.Client, error) {
	entry := r.cluster.FindControlPlane(ctx, r.Machine)
	if entry.Found && entry.State() == safety.NotStarted {
		return nil, nil //nolint:nilnil // See above.
	}

	api, err := r.cluster.DialKubernetes(ctx, entry)
	if err != nil {
		return nil, err
	}

	ctx, cancel := context.WithTimeout(ctx, observe.AnswerTimeout)
	defer cancel()

	if _, err = api.Nodes(ctx); err != nil {
		api.Close()
		return nil, err
	}
	return api, nil
}

// deleteOwnNode goes by the addresses too, since the machine's successor may have registered under its name.
func (r *removal) deleteOwnNode(ctx context.Context, api *kube.Client, err error, name string) {
	if api != nil && name != "" {
		err = r.deleteNodes(ctx, api, func(n kube.Node) bool { return n.Name == name && safety.Overlap(n.Addresses, r.addresses) })
	}
	if err != nil && name != "" {
		r.warnf("its Kubernetes Node may remain (%s); if the cluster lives on, run `kubectl delete node %s`", node.Problem(err), name)
	}
}
