package rollout

import (
	"context"
	"errors"
	"strings"
	"time"

	"terraform-provider-talos/talos/internal/node"
)

// errNotTaken says that a call whose reply was lost left no trace on the node, so it is safe to make again.
var errNotTaken = errors.New("the node did not take the call")

// baseline is how a node was before a change, and so how it must be again before the next node's turn.
type baseline struct {
	bootID string
	status node.Status
	member bool // of an etcd that has quorum
	// stranded is set for a control plane that cannot finish its boot on its own, having no etcd to join.
	stranded bool
}

// readBaseline notes how the node is. With gated, it gives a passing error while a control plane must stay up.
func (j *job) readBaseline(ctx context.Context, gated bool) (before baseline, err error) {
	if before.bootID, err = j.client.BootID(ctx); err != nil {
		return before, err
	}

	if before.status, err = statusIfUp(ctx, j.client); err != nil || !gated {
		return before, err
	}

	before.member, err = j.gate(ctx)
	before.stranded = !before.member

	return before, err
}

// awaitNewBoot waits for the node to answer from another boot. If the reply to the call that causes it was lost,
// and the node shows no sign of going down, it gives errNotTaken.
func (j *job) awaitNewBoot(ctx context.Context, before baseline, replyLost bool) error {
	unmoved := j.watchUnmoved(replyLost)

	return j.poll(ctx, func(ctx context.Context) error {
		id, err := j.client.BootID(ctx)

		switch {
		case node.Passing(err):
			return node.Pending(j.Target, "not back from its reboot: %s", node.Problem(err)).WithMend("look at its console")
		case err != nil || id != before.bootID:
			return err
		default:
			return unmoved(ctx)
		}
	})
}

// watchUnmoved gives the check for a node that still answers from its old boot.
func (j *job) watchUnmoved(replyLost bool) func(context.Context) error {
	var upSince time.Time

	return func(ctx context.Context) error {
		status, err := j.client.Status(ctx)

		switch {
		case err != nil:
			return err
		case !status.Up():
			replyLost = false
		case upSince.IsZero():
			upSince = time.Now()
		case replyLost && time.Since(upSince) > j.pace.evidence:
			return errNotTaken
		}

		return node.Pending(j.Target, "on its old boot, in stage %q", status.Stage)
	}
}

// awaitRecovery waits until the node is as well as it was.
func (j *job) awaitRecovery(ctx context.Context, before baseline) error {
	return j.poll(ctx, func(ctx context.Context) error { return j.checkRecovery(ctx, before) })
}

func (j *job) checkRecovery(ctx context.Context, before baseline) error {
	if before.member {
		if err := checkMember(ctx, j.client); err != nil {
			return err
		}
	}

	status, err := statusIfUp(ctx, j.client)

	switch {
	case err != nil || before.stranded:
		return err
	case before.status.Running() && !status.Running():
		return node.Pending(j.Target, "booting")
	case before.status.Ready() && !status.Ready():
		return node.Pending(j.Target, "not ready (waiting for %s)", strings.Join(status.Unmet, ", "))
	default:
		return nil
	}
}
