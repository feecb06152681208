package rollout

import (
	"context"
	"errors"
	"time"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/retry"
)

// converge brings a configured node to its config. In the first round of an upgrade it may leave the kubelet pending.
func (u *update) converge(ctx context.Context, firstRound bool) error {
	for range maxAttempts {
		switch err := u.attempt(ctx, firstRound); {
		case u.stillDown(err):
			return refusal{err}
		case !errors.Is(err, errNotTaken):
			return u.cluster.record(u.Target, err)
		}
	}

	return u.cluster.record(u.Target, u.errNeverTaken())
}

// stillDown holds for the victim of an earlier run that cannot be reached. That says nothing against this change,
// which may be the correction that the others wait for.
func (u *update) stillDown(err error) bool {
	return u.change.Failure != nil && u.outcome == Untouched && node.Is(err, node.Unreachable)
}

func (u *update) attempt(ctx context.Context, firstRound bool) error {
	var s *step

	err := u.poll(ctx, func(ctx context.Context) (err error) {
		// A node that has its config is done even after another's failure.
		s, err = u.assess(ctx, firstRound)
		if node.IsRetryable(err) && u.cluster.stop(u.Target) != nil {
			return u.cluster.stop(u.Target)
		}

		return err
	})
	if err == nil && s != nil {
		err = u.carryOut(ctx, s)
	}

	if err == nil && s == nil && u.change.Drain && u.change.Expected != "" {
		u.newDrain("").liftLeftover(ctx, u.client)
	}

	// A staged change cures nothing before the next boot.
	if err == nil && u.change.Mode != ModeStaged && (s == nil || !s.staged()) {
		err = u.awaitReturn(ctx)
	}

	if err == nil && u.phase != needsKubelet {
		u.outcome, u.phase = Done, finished
		u.logf(ctx, "done")
	}

	return err
}

func (u *update) carryOut(ctx context.Context, s *step) error {
	change := s.impact()

	switch {
	case s.unplanned && change != nil:
		u.holds = s.active.Fingerprint()

		return refusal{node.Errorf(u.Target, "changed since the plan, so it is left alone").WithHint("plan again to see what the apply would undo")}
	case s.unplanned:
		u.warnf("changed since the plan, and that change is undone")
	}

	if err := u.pullImages(ctx, s.active); err != nil {
		return err
	}

	if err := u.awaitAPIServers(ctx, s); err != nil {
		return err
	}

	hasSigner, err := u.awaitSigners(ctx, s)
	if err != nil {
		return err
	}

	var upgradesAPIServer bool

	a := action{
		controlPlane: u.controlPlane(), disrupts: change != nil && !u.isCutOff(ctx, s),
		reboots: s.reboots, cutsOff: s.touchesNetworkOrEtcd(), change: change,
		check: func(ctx context.Context) (err error) {
			upgradesAPIServer, err = u.checkAPIServerUpgrade(ctx, s)

			return err
		},
	}

	t, err := u.guard(ctx, a)
	if err != nil {
		return err
	}

	defer t.leave()

	if hasSigner {
		t.before.FormerCAs = s.active.Trust().TalosCAs()
	}

	err = u.drained(ctx, u.change.Drain && s.reboots, a, t.before, func(before baseline) error {
		u.noteManifests(ctx, s)
		u.noteIssuer(s)

		send := func() error {
			if hasSigner {
				if err := u.rejoinKubelet(ctx, s, &before); err != nil {
					return err
				}
			}

			return u.deliver(ctx, s, before, upgradesAPIServer)
		}
		if change == nil {
			return send()
		}

		return u.risk(*change, u.wanted.Fingerprint(), before.Health, send)
	})

	if errors.Is(err, errNotTaken) {
		return err
	}

	return u.cluster.record(u.Target, err)
}

func (u *update) deliver(ctx context.Context, s *step, before baseline, upgradesAPIServer bool) error {
	if s.trial {
		if err := u.try(ctx, s, before, u.watchRestarts(s, before, upgradesAPIServer)); err != nil {
			return err
		}
	}

	u.logf(ctx, "applying its config")

	replyLost, err := u.send(func() ([]string, error) { return u.client.Apply(ctx, s.config, s.mode) })
	if err == nil && s.mode != node.ApplyStaged {
		err = u.arrive()
	}

	if err == nil && s.mode != node.ApplyReboot {
		err = u.confirm(ctx, s, replyLost)
	}

	if err != nil {
		return err
	}

	u.noteUpgrade(s)
	u.warnOfPendingReboot(s)

	switch {
	case s.trial:
		return nil
	case s.reboots:
		err = u.followReboot(ctx, s, before, replyLost)
	case s.touchesNetworkOrEtcd():
		u.settle(ctx, s)

		err = u.awaitRecovery(ctx, before)
	}

	if err != nil {
		return err
	}

	return u.await(ctx, u.watchRestarts(s, before, upgradesAPIServer))
}

// send makes one call that changes the node, and reports whether it is unknown if the node took it.
func (u *update) send(call func() ([]string, error)) (replyLost bool, err error) {
	warnings, err := call()
	if err != nil && !node.IsRetryable(err) {
		return false, err
	}

	u.outcome = Uncertain
	u.relay(warnings)

	return err != nil, nil
}

// settle gives a change time to do its harm, and has the next call prove that the node can still be dialled.
func (u *update) settle(ctx context.Context, s *step) {
	if s.touchesNetworkOrEtcd() {
		retry.Sleep(ctx, min(u.pace.Network, u.timeout/4))
	}

	u.client.Reconnect()
}

// confirm looks whether the node holds what it was sent.
func (u *update) confirm(ctx context.Context, s *step, replyLost bool) error {
	var since time.Time

	return u.poll(ctx, func(ctx context.Context) error {
		configs, err := u.client.Configs(ctx)
		if node.IsRetryable(err) {
			return node.Pending(u.Target, "not answering since it was sent its config: %s", node.Problem(err)).
				WithHint(`look at its console; with mode = "try", a change that cuts a node off undoes itself`)
		} else if err != nil {
			return err
		}

		// An old Talos does not show what it saved, so there only the reply tells.
		needsProof := replyLost && (s.mode == node.ApplyStaged || s.trial || len(s.paths) == 0)
		saved := sameMeaning(configs.Saved, s.config) || configs.Saved == "" && !needsProof

		if saved && (s.mode == node.ApplyStaged || sameMeaning(configs.Active, s.config)) {
			return nil
		}

		since = firstSeen(since)
		if replyLost && time.Since(since) > u.pace.Evidence {
			return errNotTaken
		}

		return node.Pending(u.Target, "without the config that it was sent").WithHint("check whether something else is changing it")
	})
}

func (u *update) followReboot(ctx context.Context, s *step, before baseline, replyLost bool) (err error) {
	if s.mode != node.ApplyReboot {
		replyLost, err = u.send(func() ([]string, error) { return nil, u.client.Reboot(ctx) })
		if err != nil {
			return err
		}

		if err = u.arrive(); err != nil {
			return err
		}
	}

	if err = u.awaitNewBoot(ctx, before, replyLost); err != nil {
		return err
	}

	var active string

	if err = u.poll(ctx, func(ctx context.Context) (err error) {
		active, err = u.client.ReadActiveConfig(ctx)

		return err
	}); err != nil {
		return err
	}

	if err = u.awaitRecovery(ctx, before); err != nil {
		return err
	}

	switch {
	case sameMeaning(active, s.config):
		u.boot = max(u.boot, bootedByReboot)

		return nil
	case replyLost:
		return errNotTaken
	default:
		return node.Errorf(u.Target, "rebooted into another config than it was sent").WithHint("check whether something else is changing it")
	}
}
