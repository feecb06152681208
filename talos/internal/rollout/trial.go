package rollout

import (
	"cmp"
	"context"
	"time"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
)

// A config stays on trial for as long as with talosctl, or for long enough to see a restarted API server or kubelet.
const (
	maxTrial        = time.Minute
	maxRestartTrial = 5 * time.Minute
)

// try puts the config on trial and gives nil if the node stays well with it. Otherwise it waits for the node to go back.
func (u *update) try(ctx context.Context, s *step, before *baseline) error {
	trial, earlier := min(maxTrial, u.timeout/2), u.outcome
	if before.effect.RestartsKubernetes() {
		trial = min(maxRestartTrial, u.timeout/2)
	}

	u.logf(ctx, "trying its config")

	replyLost, err := u.send(func() ([]string, error) { return u.client.Try(ctx, s.config, trial) })
	if err = cmp.Or(err, u.arrive()); err != nil {
		return err
	}

	start := time.Now()
	trouble := "slow to answer"

	u.settle(ctx, before.effect)

	return u.poll(ctx, func(ctx context.Context) error {
		// A node that is cut off leaves calls unanswered, and must not use up the wait for its return.
		ctx, cancel := context.WithTimeout(ctx, min(observe.AnswerTimeout, trial/2))
		defer cancel()

		if u.moves() && u.Target != u.origin && time.Since(start) > trial {
			if err := u.turnTo(u.origin); err != nil {
				return err
			}
		}

		active, err := u.client.ReadActiveConfig(ctx)

		switch {
		case err == nil && observe.SameMeaning(active, s.config):
			err = cmp.Or(u.checkRecovered(ctx, before), u.verify(ctx, s, before))
			if err == nil {
				return nil
			}
		case err == nil && replyLost && time.Since(start) < trial:
			if time.Since(start) > u.pace.Evidence {
				return errNotTaken
			}

			return node.Pending(u.Target, "without the config that it was sent")
		case err == nil:
			u.outcome = earlier

			return node.Errorf(u.Target, "failed the trial of its new config (%s), and has gone back to its old one", trouble).WithHint("check the change")
		}

		// Even a refused certificate ends with the trial.
		trouble = node.Problem(err)

		return node.Pending(u.Target, "failing the trial of its new config (%s)", trouble).WithHint("it should go back to its old one by itself")
	})
}
