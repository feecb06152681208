package rollout

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/siderolabs/gen/xslices"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/retry"
	"terraform-provider-talos/talos/internal/safety"
)

// baseline is how a node was before an operation. Its Health is zero where that is harmless.
type baseline struct {
	observe.Health
	effect safety.Effect
	unwell bool
	gated  bool // a gate guards it
	bootID string
	sent   time.Time
}

// awaitRecovery waits until all that was well with the node is well again, and for the operation's own check.
func (j *job) awaitRecovery(ctx context.Context, before *baseline, verify func(context.Context, *baseline) error) error {
	j.settle(ctx, before.effect)

	return j.poll(ctx, func(ctx context.Context) error {
		recovered := j.checkRecovered(ctx, before)
		if verify == nil {
			return recovered
		}
		// What it finds, such as a rollback, says more than the recovery that this spoils.
		if err := verify(ctx, before); err != nil && (recovered == nil || !node.IsRetryable(err)) {
			return err
		}
		return recovered
	})
}

// settle gives a change time to cut the node off, and has the next call prove that it can still be dialled.
func (j *job) settle(ctx context.Context, effect safety.Effect) {
	if effect.RisksMachine() && !effect.Reboots {
		retry.Sleep(ctx, j.pace.Network)
		j.client.Reconnect()
	}
}

// checkRecovered gives a retryable error while the node is less well than before, or may yet become so.
func (j *job) checkRecovered(ctx context.Context, before *baseline) error {
	if !before.effect.Disrupts() {
		return nil
	}

	now, err := j.cluster.Health(ctx, j.client, before.ControlPlane)
	if err != nil {
		return err
	}

	// Without a vote it cannot finish a boot, and may get one only after another node's turn.
	hadVote := before.Faults[safety.Etcd] == ""
	if !hadVote {
		now.Faults = safety.Faults{safety.Kubelet: now.Faults[safety.Kubelet]}
	}

	hadPods := hadVote && before.Pods.APIServer.Ready
	unmet := xslices.Filter(now.Status.Unmet, func(condition string) bool { return !slices.Contains(before.Status.Unmet, condition) })
	// Pods and the kubelet follow a config with a delay, and not every change restarts them.
	restartDue := now.Pods == before.Pods && (hadPods || now.Kubelet.HealthSince.Equal(before.Kubelet.HealthSince))

	switch part, fault := now.Faults.Beyond(before.Faults); {
	case fault != "":
		return node.Pending(j.Target, "%s", fault).WithHint(part.Fix())
	case hadVote && before.Status.Running() && !now.Status.Running():
		return node.Pending(j.Target, "booting")
	case hadVote && before.Status.Running() && len(unmet) > 0:
		return node.Pending(j.Target, "not ready (waiting for %s)", strings.Join(unmet, ", "))
	case restartDue && time.Since(before.sent) < j.pace.restart(before.Health, before.effect):
		return node.Pending(j.Target, "being watched for a restart of its kubelet or its static pods").WithHint("raise the timeout")
	case hadPods && now.Settling && now.Pods != before.Pods:
		return node.Pending(j.Target, safety.NotSettled).WithHint(safety.FixSettling)
	default:
		return nil
	}
}

// checkWell gives a retryable error while the node is unwell, whatever it was before. A node that may be new is not
// held to the readiness of its Node, which can rest on resources that come after it.
func (j *job) checkWell(ctx context.Context, controlPlane, mayBeNew bool) error {
	judge := func(self observe.Health, facts safety.Facts) error {
		if mayBeNew {
			self.Faults[safety.Readiness] = ""
		}
		return errorOf(j.Target, safety.Confirm(self.Node, facts))
	}

	self, err := j.cluster.Health(ctx, j.client, controlPlane)
	if err != nil {
		return err
	}

	// The cluster is asked only where it can excuse the node: it may have no CNI yet, or no etcd.
	part, _ := self.Faults.First()
	excusable := part == safety.Readiness || self.Seat == safety.NoSeat && (controlPlane || mayBeNew)

	if err = judge(self, safety.Facts{Etcd: safety.Quorum, Networked: true}); err == nil || !excusable {
		return err
	}

	self, facts, err := j.observe(ctx, controlPlane)
	return cmp.Or(err, judge(self, facts))
}

// confirm ends a job whose node has its change. It holds no turn, and its failure stops nothing that the rules let through.
func (j *job) confirm(ctx context.Context, check func(context.Context) error) error {
	if err := j.poll(ctx, check); err != nil {
		j.outcome = Unwell
		return refusal{err}
	}

	j.outcome = Done
	j.logf(ctx, "done")
	return nil
}

// CheckWell is for the refresh of a node that has not been seen well since it was sent its config.
func (c *Coordinator) CheckWell(ctx context.Context, m observe.Machine, controlPlane bool) error {
	j, err := c.newJob(m, 0)
	if err != nil {
		return err
	}
	defer j.close()

	ctx, cancel := context.WithTimeout(ctx, 2*observe.AnswerTimeout+c.pace.Stable)
	defer cancel()

	if err = j.checkWell(ctx, controlPlane, false); err != nil && node.Problem(err) == safety.NotSettled && retry.Sleep(ctx, c.pace.Stable) {
		err = j.checkWell(ctx, controlPlane, false)
	}
	if err != nil {
		seen, _ := j.cluster.Health(ctx, j.client, controlPlane) // Without it the plan knows less, and the apply looks again.
		c.NoteFaults(m.Target, seen.Faults)
	}
	return err
}

// awaitNewBoot waits for the node to answer from another boot. If the reply to the call that causes it was lost,
// and the node shows no sign of going down, it gives errNotTaken.
func (j *job) awaitNewBoot(ctx context.Context, before *baseline, replyLost bool) error {
	j.logf(ctx, "rebooting")
	unmoved := j.watchOldBoot(replyLost)

	return j.poll(ctx, func(ctx context.Context) error {
		if id, err := j.client.BootID(ctx); err != nil || id != before.bootID {
			return j.silent(err, "not back from its reboot", "look at its console")
		}
		return unmoved(ctx)
	})
}

// watchOldBoot gives the check for a node that still answers from its old boot.
func (j *job) watchOldBoot(replyLost bool) func(context.Context) error {
	var up stopwatch

	return func(ctx context.Context) error {
		status, err := j.client.Status(ctx)
		switch {
		case err != nil:
			return err
		case !status.Up():
			replyLost = false
		case up.elapsed() > j.pace.Evidence && replyLost:
			return errNotTaken
		}
		return node.Pending(j.Target, "on its old boot, in stage %q", status.Stage)
	}
}
