package rollout

import (
	"context"

	"terraform-provider-talos/talos/internal/node"
)

// action is something that is about to be done to a configured node: a config, a reboot, a bootstrap or a wipe.
type action struct {
	controlPlane bool
	// disrupts is set if the node or its Kubernetes may not come back from it.
	disrupts bool
	// A control plane that reboots, or may be cut off, needs the others to hold quorum.
	reboots, cutsOff bool
	// independent is set if another node's failure is no reason to stop it.
	independent bool
	// change is nil for what cannot spread to other nodes.
	change *Impact
	// check is the action's own last look. It runs under the lock, and its retryable errors are retried.
	check func(context.Context) error
}

// turn is the guard's permission. Its holder must leave, and may do so more than once.
type turn struct {
	before baseline
	leave  func()
}

// guard is the one way to change a configured node. It waits for the node's turn, and looks at the live machines:
// that this is the one that was meant, that the change has no victim yet, and that etcd can spare it.
func (j *job) guard(ctx context.Context, a action) (t turn, err error) {
	var q *queue

	switch {
	case a.controlPlane:
		q = j.cluster.lock
	case a.disrupts:
		q = j.cluster.workerSlots
	}

	failed := j.cluster.failed
	if a.independent {
		failed = nil
	}

	t.leave, err = j.takeTurn(ctx, q, failed, func(ctx context.Context) (err error) {
		t.before, err = j.admit(ctx, a)

		return err
	})

	return t, err
}

// admit gives a retryable error while the action must wait.
func (j *job) admit(ctx context.Context, a action) (before baseline, err error) {
	if a.check != nil {
		if err = a.check(ctx); err != nil || j.outcome == Done {
			return before, err
		}
	}

	if err = j.identify(ctx); err != nil {
		return before, err
	}

	if a.change != nil {
		if err = j.checkVictims(ctx, *a.change); err != nil {
			return before, err
		}
	}

	return j.readBaseline(ctx, a)
}

// readmit looks again, within a turn, after slow work. The node must end as well as it was before that work.
func (j *job) readmit(ctx context.Context, a action, earlier baseline) (now baseline, err error) {
	_, err = j.takeTurn(ctx, nil, nil, func(ctx context.Context) (err error) {
		now, err = j.admit(ctx, a)

		return err
	})
	now.Health = now.or(earlier.Health)

	return now, err
}

// identify learns which machine answers, and refuses another than the one that state, or an earlier look, found there.
func (j *job) identify(ctx context.Context) error {
	id, err := j.client.Identity(ctx)

	switch {
	case node.Is(err, node.NotFound):
		return node.Pending(j.Target, "booting: it has no node ID yet")
	case node.Is(err, node.Unsupported):
		return nil
	case err != nil:
		return err
	case j.NodeID != "" && id != j.NodeID:
		return verdict{errAnotherMachine(j.Target)}
	}

	j.NodeID = id

	return j.learnHardware(ctx, j.client)
}

func errAnotherMachine(target node.Target) *node.Error {
	return node.Errorf(target, "it is another machine than the one in state, so it is left alone").
		WithHint("correct the address, or plan again with a refresh")
}
