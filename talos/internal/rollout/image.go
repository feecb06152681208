package rollout

import (
	"context"
	"slices"
	"strings"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/preflight"
	"terraform-provider-talos/talos/internal/safety"
	"terraform-provider-talos/talos/internal/version"
)

// A change with an image costs one reboot where it can. A config that needs a reboot shares the upgrade's. One that needs
// none goes first, as it may say how the image is pulled. One that the old Talos refuses goes last.

// assessImage sets u.upgrade if the node does not run its image.
func (u *update) assessImage(ctx context.Context) error {
	if u.upgrade = nil; !u.Image.IsSet() {
		return nil
	}

	running, err := u.client.Release(ctx)
	if err != nil {
		return err
	}

	wanted := preflight.Upgrade{Machine: u.Machine, Previous: u.change.Previous}
	if wanted.Reached(running) || u.ranInstaller && u.Image.Allows(running) {
		u.reached(running)
		return nil
	}

	u.upgrade = newUpgrade(u.job, UpgradeRequest{Upgrade: wanted, Drain: u.change.DrainForUpgrade && !u.isFresh()})
	u.upgrade.before = running
	return nil
}

func (u *update) reached(running node.Release) {
	u.installation = &preflight.Installation{Image: u.Image, Release: running}
	u.upgrade, u.change.Previous = nil, u.installation
}

// talosGoesFirst reports whether only the newer Talos can take the config. The refusal is the node's own, if any.
func (u *update) talosGoesFirst(refusal error) bool {
	if u.upgrade == nil || !safety.Rises(version.Parse(string(u.upgrade.before.Version)), version.Parse(string(u.Image.Version))) {
		return false
	}

	talos, kubernetes := u.upgrade.before.Version, versionsOf(u.wanted)
	return node.Is(refusal, node.Rejected) ||
		preflight.Unsupported(talos, kubernetes.APIServer) != nil || preflight.Unsupported(talos, kubernetes.Kubelet) != nil
}

// onlyNamesImage reports whether the step changes nothing but the installer in the config, which no mode need reboot for.
func (u *update) onlyNamesImage(s *step) bool {
	return u.Image.IsSet() && len(s.paths) > 0 && !slices.ContainsFunc(s.paths, func(path string) bool {
		return path != "machine.install.image" && !strings.HasPrefix(path, "UnattendedInstallConfig.installer")
	})
}

// upgradeAlone is for an upgrade that shares its reboot with no config.
func (u *update) upgradeAlone(ctx context.Context) error {
	earlier, upgrade := u.outcome, u.upgrade

	op := upgrade.operation()
	op.controlPlane, op.whole, op.unguarded = u.controlPlane(), u.request.Whole, u.isFresh()
	if err := u.perform(ctx, op); err != nil {
		return upgrade.explain(err)
	}

	// Another resource may have upgraded it in the meantime. The update is not done for that.
	if u.outcome == Done {
		u.outcome = earlier
	} else {
		u.booted, u.pendingReboot = true, false
	}
	u.reached(upgrade.running)
	return nil
}

// isFresh reports whether the node can have no workloads yet: this run has installed it, or has started its cluster.
func (u *update) isFresh() bool {
	return u.installed || u.change.New && u.cluster.founder.Load() != nil
}

// checkUpgrade holds the image against the configs that the node will have around its upgrade. The step may be nil.
func (u *update) checkUpgrade(ctx context.Context, s *step) error {
	switch {
	case u.upgrade == nil:
		return nil
	case s == nil:
		return u.upgrade.check(ctx, u.wanted)
	case s.upgrade != nil:
		return u.upgrade.check(ctx, s.active, s.next)
	default:
		return u.upgrade.check(ctx, s.next)
	}
}
