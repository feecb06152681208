package rollout

import (
	"cmp"
	"context"
	"slices"

	"github.com/siderolabs/gen/xslices"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/safety"
	"terraform-provider-talos/talos/internal/version"
)

// phase is how far a node has come towards its config.
type phase int

const (
	needsConfig  phase = iota
	needsKubelet       // it has, or is getting, the wanted config with an older kubelet
	finished
)

// versionChange is what a rollout has done to a node's Kubernetes version.
type versionChange int

const (
	versionKept versionChange = iota
	versionStaged
	versionChanged
)

// update is a job that brings a node to a config.
type update struct {
	*job
	request Request
	change  Change
	wanted  *machineconfig.Config
	// surveyed and unwell are how it was when the rollout began, if it answered.
	surveyed *machineconfig.Config
	unwell   bool

	phase      phase
	booted     bool // this job has started its present boot
	kubernetes versionChange
	pulled     []machineconfig.ComponentImage
	// manifestsEdited is set once it may hold manifests that Kubernetes lacks.
	manifestsEdited bool
	// issuerChanged is set once it may be a control plane that issues from another Kubernetes CA.
	issuerChanged bool
	// upgradedTo is, in a plan, the Talos that it will run when it gets its config.
	upgradedTo *node.Version
	// unasked is set if it did not answer a plan.
	unasked bool
	// upgrade is set while the node does not run its image.
	upgrade      *upgrade
	ranInstaller bool // in this job, for its first config
}

func newUpdate(j *job, change Change, request Request) (*update, error) {
	change.Mode, j.rebootMode = cmp.Or(change.Mode, ModeAuto), change.RebootMode
	wanted, err := machineconfig.Parse(change.Config)
	u := &update{job: j, change: change, wanted: wanted, request: request}

	switch {
	case !slices.Contains(Modes(), change.Mode):
		return u, node.Errorf(change.Target, "%q is not a mode", change.Mode)
	case err != nil:
		return u, node.Errorf(change.Target, "%v", err)
	default:
		j.cluster.AddRoutes(xslices.Map(request.Endpoints, node.Direct)...)
		return u, nil
	}
}

func (u *update) pending() bool      { return u.phase != finished && u.err == nil }
func (u *update) controlPlane() bool { return u.wanted.Role() == machineconfig.ControlPlane }
func (u *update) mayBeBlank() bool   { return u.change.Insecure || u.change.MayBeAbsent }

// announceChange leaves out a worker that has never served, whose absence costs the cluster nothing.
func (u *update) announceChange() {
	named := observe.Named{Machine: u.Machine, ControlPlane: u.controlPlane(), Unconfirmed: u.change.Unconfirmed}
	if u.moves() {
		u.cluster.AddRoutes(u.Target)
		named.Target = u.destination
	}

	if named.ControlPlane || u.NodeID != "" && !u.moves() {
		u.announce(named)
	}
	u.cluster.mayRecover(u.Identity(), true)
}

// converge brings a configured node to its config and its image. In the first round of an upgrade it may leave the kubelet pending.
func (u *update) converge(ctx context.Context, firstRound bool) error {
	ctx, stopWatching := context.WithCancel(ctx)
	defer stopWatching()

	err := u.retryUntaken(func() error { return u.takeSteps(ctx, firstRound) })

	switch {
	case u.stayedSilent(err):
		return refusal{err}
	case err == nil && u.phase != needsKubelet:
		u.phase = finished
	}
	return u.cluster.record(u.Target, err)
}

func (u *update) takeSteps(ctx context.Context, firstRound bool) error {
	var s *step

	err := u.poll(ctx, func(ctx context.Context) (err error) {
		// A node that has its config is done even after another's failure.
		if s, err = u.assess(ctx, firstRound); node.IsRetryable(err) {
			return cmp.Or(u.cluster.stop(u.Target), err)
		}
		return err
	})

	drains := u.change.Drain || u.change.DrainForUpgrade && u.Image.IsSet()
	if err == nil && drains && (u.change.Unconfirmed || s == nil && u.change.Expected != "") {
		u.uncordonLeftover(ctx)
	}
	if err == nil && s != nil {
		err = u.carryOut(ctx, s)
	}
	if err == nil && u.upgrade != nil {
		err = u.upgradeAlone(ctx)
	}
	if err == nil && s != nil && s.talosFirst {
		return u.takeSteps(ctx, firstRound)
	}
	return err
}

// stayedSilent holds for a node that could not be reached before anything was sent. That says nothing against the change,
// and the rules count it as down.
func (u *update) stayedSilent(err error) bool {
	return u.outcome == Untouched && node.Is(err, node.Unreachable)
}

// finish waits for a node to be well wherever its config may be why it is not: after a disruption, on a retry, and where
// an earlier create may have failed. A staged change cures nothing before the next boot.
func (u *update) finish(ctx context.Context) error {
	if u.outcome == Assumed {
		return nil
	}

	retried := u.change.Unconfirmed && u.change.Mode != ModeStaged
	isNew := u.change.New || u.mayBeBlank()
	due := retried || u.disrupted || isNew && (u.controlPlane() || u.outcome == Untouched)

	return u.confirm(ctx, func(ctx context.Context) error {
		if !due {
			return nil
		}
		if err := u.checkWell(ctx, u.controlPlane(), !retried); err != nil || !retried {
			return err
		}
		return u.checkServedCAsAgain(ctx)
	})
}

func (u *update) carryOut(ctx context.Context, s *step) error {
	effect := s.effect()

	switch {
	case s.unplanned && effect.Disrupts():
		u.holds = s.active.Fingerprint()
		return refusal{node.Errorf(u.Target, "changed since the plan, so it is left alone").WithHint("plan again to see what the apply would undo")}
	case s.unplanned:
		u.warnf("changed since the plan, and that change is undone")
	}
	if s.talosFirst {
		return nil
	}

	if err := u.pullImages(ctx, s.active); err != nil {
		return err
	}
	if err := u.awaitAPIServers(ctx, s); err != nil {
		return err
	}
	if err := u.awaitSigners(ctx, s); err != nil {
		return err
	}
	if s.cutOff {
		effect = safety.Effect{}
	}

	op := operation{
		controlPlane: u.controlPlane(), effect: effect, whole: u.request.Whole, unguarded: u.isFresh(), prepare: u.drain(u.change.Drain && s.reboots, "changed"),
		assess: func(ctx context.Context) error { return u.checkAPIServerUpgrade(ctx, s) },
		commit: func(ctx context.Context, before *baseline) error { return u.deliver(ctx, s, before) },
		verify: func(ctx context.Context, before *baseline) error { return u.verify(ctx, s, before) },
	}
	if s.upgrade == nil {
		return u.perform(ctx, op)
	}

	op.prepare = s.upgrade.operation().prepare
	if err := u.perform(ctx, op); err != nil {
		return s.upgrade.explain(err)
	}
	u.reached(s.upgrade.running)
	return nil
}

func (u *update) deliver(ctx context.Context, s *step, before *baseline) (err error) {
	u.noteManifests(ctx, s)
	u.noteIssuer(s)

	if err = u.rejoinKubelet(ctx, s, before); err == nil && s.trial {
		err = u.try(ctx, s, before)
	}
	if err != nil {
		return err
	}

	u.logf(ctx, "applying its config")
	s.replyLost, err = u.send(func() ([]string, error) { return u.applyMarked(ctx, s, before.bootID) })
	if err == nil && s.mode != node.ApplyStaged {
		err = u.arrive()
	}
	if err == nil && s.mode != node.ApplyReboot {
		err = u.awaitConfig(ctx, s)
	}
	if err != nil {
		return err
	}

	u.noteUpgrade(s)
	u.warnOfPendingReboot(s)
	if !s.reboots {
		return nil
	}

	if s.mode != node.ApplyReboot {
		s.replyLost, err = u.send(func() ([]string, error) {
			if s.upgrade != nil {
				return nil, s.upgrade.start(ctx, before)
			}
			return nil, u.client.Reboot(ctx, u.rebootMode)
		})
		if err = cmp.Or(err, u.arrive()); err != nil {
			return err
		}
	}
	return u.awaitNewBoot(ctx, before, s.replyLost)
}

// applyMarked sends the step's config, and keeps on the node the mark of a reboot that it would not show as pending:
// for what 1.14 reads only at boot, and before 1.10 for a staged config.
func (u *update) applyMarked(ctx context.Context, s *step, bootID string) ([]string, error) {
	staged := s.mode == node.ApplyStaged && len(s.paths) > 0
	marked := len(s.bootOnly) > 0 || s.pending.Marked && !s.held.SavedUnknown
	u.pendingReboot = staged || marked

	if s.staged() && s.held.SavedUnknown && staged != s.pending.Marked {
		active := observe.Unmarked(s.held.Active)
		if staged {
			active = observe.MarkPending(active, bootID)
		}
		if _, err := u.client.Apply(ctx, active, node.ApplyNoReboot); err != nil {
			return nil, err
		}
	}

	if marked && s.mode == node.ApplyNoReboot {
		return u.client.Apply(ctx, observe.MarkPending(s.config, bootID), s.mode)
	}
	return u.client.Apply(ctx, s.config, s.mode)
}

// send makes one call that changes the node, and reports whether it is unknown if the node took it.
func (u *update) send(call func() ([]string, error)) (replyLost bool, err error) {
	warnings, err := call()
	if err != nil && !node.IsRetryable(err) {
		return false, err
	}

	u.outcome = Uncertain
	for _, warning := range warnings {
		u.warnf("%s", warning)
	}
	return err != nil, nil
}

// awaitConfig looks whether the node holds what it was sent.
func (u *update) awaitConfig(ctx context.Context, s *step) error {
	var without stopwatch

	return u.poll(ctx, func(ctx context.Context) error {
		configs, err := u.client.Configs(ctx)
		if err != nil {
			return u.silent(err, "not answering since it was sent its config", `look at its console; with mode = "try", a change that cuts a node off undoes itself`)
		}

		// An old Talos does not show what it saved, so there only the reply tells.
		needsProof := s.replyLost && (s.mode == node.ApplyStaged || s.trial || len(s.paths) == 0)
		saved := observe.SameMeaning(configs.Saved, s.config) || configs.Saved == "" && !needsProof

		switch {
		case saved && (s.mode == node.ApplyStaged || observe.SameMeaning(configs.Active, s.config)):
			return nil
		case without.elapsed() > u.pace.Evidence && s.replyLost:
			return errNotTaken
		default:
			return node.Pending(u.Target, "without the config that it was sent").WithHint("check whether something else is changing it")
		}
	})
}

// verify checks that what the step changes has taken effect.
func (u *update) verify(ctx context.Context, s *step, before *baseline) error {
	if s.upgrade != nil {
		if err := s.upgrade.verify(ctx, before); err != nil {
			return err
		}
	}
	if s.reboots {
		switch active, err := u.client.ReadActiveConfig(ctx); {
		case err != nil:
			return err
		case observe.SameMeaning(active, s.config):
			u.booted, u.pendingReboot = true, false
		case s.replyLost:
			return errNotTaken
		default:
			return node.Errorf(u.Target, "rebooted into another config than it was sent").WithHint("check whether something else is changing it")
		}
	}

	if before.Pods.APIServer.Ready {
		pods, err := u.client.Pods(ctx)
		if running, wanted := version.Parse(pods.APIServer.Tag), versionsOf(s.next).APIServer; err == nil && safety.Moves(running, wanted) {
			err = node.Pending(u.Target, "running API server %s, not %s", running, wanted).WithHint(safety.APIServer.Fix())
		}
		if err != nil {
			return err
		}
	}

	if s.dropsKubeletCA() {
		if err := u.checkRejoined(ctx, s); err != nil {
			return err
		}
	}
	if s.signed {
		return u.checkServedCAs(ctx, s.next, s.active.Trust().TalosCAs())
	}
	return nil
}
