package rollout

import (
	"cmp"
	"context"
	"strings"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/preflight"
	"terraform-provider-talos/talos/internal/safety"
)

// step is what must be sent to a node, and what that will do to it.
type step struct {
	config       string
	active, next *machineconfig.Config
	paths        []string // that change in the active config
	bootOnly     []string // of those, the ones that the node takes without a reboot but needs one for
	doubts       []string // for the plan to show
	// outdated is the kubelet's certificate, if the step changes the Kubernetes CAs and their issuer is not the certificate's.
	outdated *node.KubeletCertificate

	mode node.ApplyMode
	// unplanned is set if the node holds another config than the plan was made from.
	unplanned bool
	trial     bool // try it before sending it in mode
	reboots   bool // by itself in mode ApplyReboot, and otherwise on request

	// upgrade is set if the step's reboot is that of an upgrade. With talosFirst, that upgrade comes in the step's place.
	upgrade    *upgrade
	talosFirst bool

	// held are the node's configs before the step, and pending what they wait for.
	held    node.Configs
	pending observe.Pending

	// signed is set for a worker that gets other CAs, once a control plane was seen with them.
	signed bool
	// cutOff is set for a worker whose kubelet no API server accepts, and a step that only ends that. It has no more to lose.
	cutOff bool
	// replyLost is set if it is unknown whether the node took the last call.
	replyLost bool
}

func (s *step) staged() bool { return s.mode == node.ApplyStaged && !s.reboots }

func (s *step) effect() safety.Effect {
	paths := s.paths
	if s.upgrade != nil {
		paths = append(s.upgrade.operation().effect.Paths, paths...)
	}

	if s.staged() {
		return safety.Effect{}
	}

	return safety.ConfigEffect(paths, s.next.Role() == machineconfig.ControlPlane, s.reboots)
}

// assess reads the node and gives the step to its config, or nil if it is there. With holdKubelet, an upgrade of the
// kubelet is left for later. It changes nothing on the node.
func (u *update) assess(ctx context.Context, holdKubelet bool) (*step, error) {
	s, err := u.assessConfig(ctx, holdKubelet)
	if err != nil {
		return s, err
	}

	return s, u.checkUpgrade(ctx, s)
}

func (u *update) assessConfig(ctx context.Context, holdKubelet bool) (*step, error) {
	configs, err := u.client.Configs(ctx)
	if err != nil {
		found, err := u.FindBlank(ctx, u.client, err)
		if err != nil {
			return nil, err
		}

		return nil, found.Err().WithHint("set insecure = true unless it is set, and plan again, so that it gets a first config")
	}

	s := &step{config: u.change.Config, next: u.wanted, held: configs}

	s.active, err = observe.ParseConfig(u.Target, configs.Active)
	if err != nil {
		return nil, err
	}

	if err = u.identify(ctx); err != nil {
		return nil, err
	}

	if err = u.assessImage(ctx); err != nil {
		return nil, err
	}

	if s.pending, err = observe.ReadPending(ctx, u.client, configs); err != nil {
		return nil, err
	}

	u.phase, u.pendingReboot = needsConfig, s.pending.Reboot()

	if holdKubelet && u.holdsKubelet(s.active) {
		u.phase = needsKubelet

		s.config, err = u.wanted.WithKubeletImageOf(s.active)
		if err == nil {
			s.next, err = machineconfig.Parse(s.config)
		}

		if err != nil {
			return nil, node.Errorf(u.Target, "%v", err)
		}
	}

	// A run that was killed leaves state behind the node.
	changed := u.change.Expected != "" && u.outcome == Untouched && u.change.Expected != s.active.Fingerprint() &&
		u.change.Expected != fingerprintOf(configs.Saved)
	u.change.Unconfirmed = u.change.Unconfirmed || changed

	if u.has(configs, s.config) {
		return nil, nil //nolint:nilnil // Nothing to do.
	}

	s.paths, s.unplanned = s.active.ChangedPaths(s.next), changed

	if err = u.checkStep(ctx, s); err != nil {
		return nil, err
	}

	switch err = u.chooseMode(ctx, s); {
	case u.talosGoesFirst(err):
		return &step{active: s.active, next: s.active, unplanned: s.unplanned, reboots: true, upgrade: u.upgrade, talosFirst: true}, nil
	case err != nil:
		return nil, err
	case u.upgrade != nil && (s.reboots || s.staged() || len(s.bootOnly) > 0):
		s.mode, s.reboots, s.trial, s.upgrade = node.ApplyStaged, true, false, u.upgrade
	}

	return s, u.assessKubelet(ctx, s)
}

// has reports whether the node holds the config in the way that the mode asks for.
func (u *update) has(configs node.Configs, config string) bool {
	mode := u.change.Mode

	switch {
	case configs.Saved != "":
		return observe.SameMeaning(configs.Saved, config) && (mode == ModeStaged || observe.SameMeaning(configs.Active, config))
	case !observe.SameMeaning(configs.Active, config):
		return false
	case u.mayBeBlank():
		return true
	default:
		// It may hide a trial that is about to end or, on an old Talos, another staged config. Sending is harmless.
		return mode != ModeTry && (!mode.MayStage() || !configs.SavedUnknown)
	}
}

func (u *update) checkStep(ctx context.Context, s *step) error {
	if _, err := observe.StatusIfUp(ctx, u.client); err != nil {
		return err
	}

	if has, wants := s.active.Role(), s.next.Role(); has != wants {
		return invalid{node.Errorf(u.Target, "a running %s cannot become a %s", has, cmp.Or(wants, "node without a role")).
			WithHint("check the address and the config; to change its role, remove it with reset_on_destroy = true, then add it again")}
	}

	if lost := s.active.Loses(s.next); len(lost) > 0 {
		return invalid{node.Errorf(u.Target, "its new config would swap its %s, which a running cluster does not survive", strings.Join(lost, ", ")).
			WithHint("give it a config of its own cluster, with no patch that sets these; only rotate_ca changes a CA, one phase at a time")}
	}

	if err := u.checkTrust(s); err != nil {
		return err
	}

	doubts, err := preflight.Change{
		Active: s.active, Next: s.next, Talos: u.finalVersion, Moves: u.moves(),
		Tried: u.change.Mode == ModeTry, Staged: u.change.Mode == ModeStaged && u.upgrade == nil,
	}.Check(ctx, u.client)
	if s.doubts = doubts; err != nil {
		return invalid{err}
	}

	return u.checkVersions(ctx, s.active, u.wanted)
}

// chooseMode never leaves the choice to the node, so that none reboots before the rules have let it.
func (u *update) chooseMode(ctx context.Context, s *step) error {
	needsReboot, err := u.needsReboot(ctx, s)
	if err != nil {
		return err
	}

	mode := u.change.Mode
	s.mode = node.ApplyNoReboot

	switch {
	case u.onlyNamesImage(s) && !needsReboot:
	case mode == ModeStagedIfReboot && needsReboot && u.moves():
		return invalid{node.Errorf(u.Target, "cannot move to %s in mode %q: the change needs a reboot, so it would stay at its old address", u.destination, mode).
			WithHint("use another mode for this change")}
	case mode == ModeStaged, mode == ModeStagedIfReboot && needsReboot:
		s.mode = node.ApplyStaged
	case len(s.paths) == 0 && !needsReboot:
		// Only the saved config is to change.
	case len(s.bootOnly) > 0 && (mode == ModeNoReboot || mode == ModeTry):
		s.trial = mode == ModeTry
	case needsReboot && (mode == ModeNoReboot || mode == ModeTry):
		return &node.Error{
			Target: u.Target, Kind: node.NeedsReboot,
			Problem: "this change needs a reboot, which mode \"" + string(mode) + "\" does not allow",
			Hint:    `set mode to "auto", "reboot" or "staged"`,
		}
	case needsReboot, mode == ModeReboot && !u.booted:
		talos, err := u.client.Version(ctx)
		if err != nil {
			return err
		}

		s.mode, s.reboots = node.ApplyReboot, true

		// An apply cannot choose how it reboots, and from 1.14 never does. Staging first keeps the reboot pending if the
		// rollout is interrupted.
		if talos.AtLeast(1, 14) || u.rebootMode == node.RebootPowerCycle {
			s.mode = node.ApplyStaged
		}
	default:
		s.trial = mode == ModeTry
	}

	return nil
}

// needsReboot has the node validate the step's config, and reports whether all of it takes effect only with a reboot.
// From 1.14 a node never says so. The paths tell instead, and are kept in s.bootOnly.
func (u *update) needsReboot(ctx context.Context, s *step) (bool, error) {
	if refused, err := u.client.DryRun(ctx, s.config); err != nil || refused {
		return refused, err
	}

	paths := s.active.BootOnlyChanges(s.next)
	if len(paths) == 0 {
		return false, nil
	}

	talos, err := u.talosVersion(ctx)
	if err == nil && talos.AtLeast(1, 14) {
		s.bootOnly = paths
	}

	return len(s.bootOnly) > 0, err
}

// talosVersion is the one that the node runs when it gets its config.
func (u *update) talosVersion(ctx context.Context) (node.Version, error) {
	if u.upgradedTo != nil {
		return *u.upgradedTo, nil
	}

	return u.client.Version(ctx)
}

// finalVersion is the one that it runs after its upgrade, if it has one.
func (u *update) finalVersion(ctx context.Context) (node.Version, error) {
	if u.Image.Version != "" {
		return u.Image.Version, nil
	}

	return u.talosVersion(ctx)
}

// warnOfPendingReboot tells of a step that leaves settings without effect.
func (u *update) warnOfPendingReboot(s *step) {
	if len(s.bootOnly) > 0 && !s.reboots {
		u.warnf("a reboot is pending after this change, as Talos reads these only at boot: %s; make it with talos_reboot", ListPaths(s.bootOnly))
	}
}

// fingerprintOf gives "" for what is no config.
func fingerprintOf(text string) string {
	config, err := machineconfig.Parse(text)
	if err != nil {
		return ""
	}

	return config.Fingerprint()
}
