package rollout

import (
	"cmp"
	"context"
	"errors"
	"time"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/safety"
)

// RebootEffect is that of a reboot that changes nothing else.
var RebootEffect = safety.Effect{Paths: []string{"(reboot)"}, Reboots: true}

// RebootRequest asks to restart a node.
type RebootRequest struct {
	observe.Machine
	Drain bool
	Mode  node.RebootMode
	// OnlyIfPending leaves a node alone unless some of its config waits for the next boot.
	OnlyIfPending bool
	// Timeout bounds each step, and does not count time in the queue.
	Timeout time.Duration
}

// Reboot restarts a node in its turn, and waits until it is well.
func (c *Coordinator) Reboot(ctx context.Context, request RebootRequest) (Report, error) {
	jobs, summary, err := c.newJobs([]observe.Machine{request.Machine}, request.Timeout)
	if err != nil {
		return summary, err
	}

	j := jobs[0]
	op := operation{
		effect: RebootEffect, prepare: j.drain(request.Drain, "rebooted"),
		commit: func(ctx context.Context, before *baseline) error {
			return j.awaitReboot(ctx, before, j.client.Reboot(ctx, request.Mode))
		},
	}

	if request.OnlyIfPending {
		op.assess = func(ctx context.Context) error {
			pending, err := observe.RebootPending(ctx, j.client)
			if err == nil && !pending {
				j.outcome = Done
			}
			return err
		}
	}

	j.err = j.restart(ctx, op)
	return report(j)
}

// restart performs an operation on a node whose role only the node can say, and then confirms it. A node with nothing
// to do does not queue, nor does it need a healthy cluster.
func (j *job) restart(ctx context.Context, op operation) error {
	if err := j.poll(ctx, func(ctx context.Context) error {
		active, err := observe.ActiveConfig(ctx, j.client)
		if op.controlPlane = err == nil && active.Role() == machineconfig.ControlPlane; err == nil && op.assess != nil {
			err = op.assess(ctx)
		}
		if node.IsRetryable(err) {
			return cmp.Or(j.cluster.stop(j.Target), err)
		}
		return err
	}); err != nil {
		return refusal{err}
	}

	j.announce(observe.Named{Machine: j.Machine, ControlPlane: op.controlPlane})
	if j.outcome != Done {
		if err := j.perform(ctx, op); err != nil {
			return err
		}
	}
	return j.confirm(ctx, func(ctx context.Context) error { return j.checkWell(ctx, op.controlPlane, true) })
}

// awaitReboot takes the error of the call that asked for it. If only the reply was lost, the node is watched all the same.
func (j *job) awaitReboot(ctx context.Context, before *baseline, callErr error) error {
	replyLost := node.Is(callErr, node.Unreachable) && node.IsRetryable(callErr)
	if callErr != nil && !replyLost {
		return callErr
	}

	j.outcome = Uncertain
	if err := j.awaitNewBoot(ctx, before, replyLost); !errors.Is(err, errNotTaken) {
		return err
	}
	return callErr
}
