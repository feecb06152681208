package provider

import (
	"cmp"
	"context"
	"slices"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/preflight"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/internal/sdkserver"
)

// What `applied` holds in place of a config's fingerprint.
const (
	appliedNothing    = "unconfigured"
	appliedUnverified = "unconfirmed"
	appliedUnreadable = "unreadable"
	appliedReplaced   = "replaced"
	appliedOutdated   = "outdated"
)

const (
	appliedDescription = "a keyed digest of the config that the node holds, or `" + appliedNothing + "`, `" +
		appliedUnverified + "`, `" + appliedUnreadable + "`, `" + appliedOutdated + "` (it does not run its `image`) or `" + appliedReplaced + "` (another machine answers)."
	pendingRebootDescription = "a staged config, or with settings that Talos 1.14 reads only at boot, until the node has booted."
	nodeIDDescription        = "the Talos node ID of the machine, which lasts until it is wiped. Empty until the machine has answered."
)

// nodeState is what state knows of the machine at an address. It is zero for an address that is new.
type nodeState struct {
	applied, nodeID string
	hardware        node.Hardware // zero if any blank machine will do
	mode            rollout.Mode  // in which it was given its config
	changed         bool          // its config has changed without an apply that state records
	pendingReboot   bool
	installation    *preflight.Installation // what its image turned out to be
}

// previous is the installation, unless that was another machine's.
func (s nodeState) previous() *preflight.Installation {
	if s.takesAnyMachine() {
		return nil
	}

	return s.installation
}

// takesAnyMachine reports whether the next apply learns which machine is there, rather than expecting one.
func (s nodeState) takesAnyMachine() bool {
	return s.applied == "" || s.applied == appliedNothing || s.applied == appliedReplaced
}

// unconfirmed reports whether the node may be unwell from a config that it has taken.
func (s nodeState) unconfirmed() bool { return s.changed || s.applied == appliedUnverified }

// expected is the config that a plan takes the node to hold. An old Talos does not show a staged one.
func (s nodeState) expected() string {
	if s.mode.MayStage() || slices.Contains([]string{appliedUnverified, appliedUnreadable, appliedReplaced, appliedOutdated}, s.applied) {
		return ""
	}

	return s.applied
}

// after is the state of a node at the end of a rollout.
func (s nodeState) after(outcome rollout.Outcome, found rollout.Finding, wanted string) nodeState {
	if s.takesAnyMachine() && outcome != rollout.Untouched {
		s.nodeID = found.NodeID
	}

	if outcome == rollout.Done || outcome == rollout.Assumed || outcome == rollout.Unwell {
		s.hardware = found.Hardware
	}

	if outcome != rollout.Untouched {
		s.pendingReboot, s.installation = found.PendingReboot, cmp.Or(found.Installation, s.previous())
	}

	switch {
	case outcome == rollout.Done || outcome == rollout.Assumed:
		s.applied = wanted
	case found.Holds != "":
		s.applied = found.Holds
	case outcome == rollout.Unwell, outcome == rollout.Uncertain && s.applied != appliedNothing || s.applied == wanted:
		s.applied = appliedUnverified
	default:
		s.applied = cmp.Or(s.applied, appliedUnverified)
	}

	return s
}

// refreshNode gives the state of a node that was looked at, and its config when that is not the wanted one.
func (s *session) refreshNode(
	ctx context.Context, op *sdkserver.Operation, n nodeSpec, machine observe.Machine, state nodeState, seen observe.Observation, wanted string,
) (nodeState, *machineconfig.Config) {
	switch {
	case seen.Err != nil:
		warnUnrefreshed(op, seen.Err)

		return state, nil
	case seen.Maintenance:
		warnInMaintenance(op, n)

		return nodeState{applied: appliedNothing, nodeID: state.nodeID, hardware: state.hardware}, nil
	}

	op.WarnAll(seen.Warnings)

	active, err := machineconfig.Parse(seen.Active)

	switch {
	case err != nil:
		state.applied = appliedUnreadable

		return state, nil
	case n.role != "" && active.Role() != n.role:
		op.Warnf("node %s: this address has changed hands: another machine answers there, a %s\n"+
			"That machine is neither changed nor reset. Correct the address, or remove the node.", n.address, active.Role())

		return state, nil
	case state.nodeID != "" && seen.NodeID != "" && seen.NodeID != state.nodeID:
		op.Warnf("node %s: this address has changed hands: another machine answers there, or the same one was installed anew\n"+
			"While the HCL keeps this address, the next apply takes that machine over. Until then it is never reset.", n.address)

		return nodeState{applied: appliedReplaced, nodeID: state.nodeID, hardware: state.hardware}, active
	}

	if !seen.Hardware.IsZero() {
		state.hardware = seen.Hardware
	}

	state.nodeID, state.pendingReboot = cmp.Or(seen.NodeID, state.nodeID), seen.PendingReboot
	held, drifted := n.held(seen, active, wanted, state.applied)

	if held == wanted && n.image.IsSet() && !(preflight.Upgrade{Machine: machine, Previous: state.previous()}).Reached(seen.Release) {
		held = appliedOutdated
	}

	unconfirmed := state.applied == appliedUnverified
	state.changed, state.applied = state.applied != "" && held != state.applied, held

	if unconfirmed && held == wanted {
		if err := s.coordinator.CheckWell(ctx, machine, n.isControlPlane()); err != nil {
			op.Warnf("node %s: has its config, but has not been well since: it is %s", n.address, node.Problem(err))
			state.applied = appliedUnverified
		} else {
			state.changed = false
		}
	}

	return state, drifted
}

// held gives the fingerprint of what a node holds, and that config when it is not the wanted one. A staged config is
// what the next boot brings, so another than the wanted one is drift, and in a mode that stages the wanted one is enough.
func (n nodeSpec) held(seen observe.Observation, active *machineconfig.Config, wanted, applied string) (string, *machineconfig.Config) {
	staging := n.mode.MayStage()
	if staging && seen.StagedUnknown && applied == wanted {
		return wanted, nil
	}

	config := active
	if staged, err := machineconfig.Parse(seen.Staged); err == nil && (staging || active.Fingerprint() == wanted) {
		config = staged
	}

	if config.Fingerprint() == wanted {
		return wanted, nil
	}

	return config.Fingerprint(), config
}

// warnOfPendingReboot is for each plan, as nothing else shows that the nodes do not yet run what the HCL says.
func warnOfPendingReboot(op *sdkserver.Operation, addresses ...string) {
	for _, address := range addresses {
		op.Warnf("node %s: a reboot is pending\nSome of its config takes effect only at the next boot. A talos_reboot with only_if_pending makes it.", address)
	}
}

func warnInMaintenance(op *sdkserver.Operation, n nodeSpec) {
	if n.insecure {
		op.Warnf("node %s: is in maintenance mode, so the next apply sends it its config over unverified TLS", n.address)
	} else {
		op.Warnf("node %s: is in maintenance mode; set insecure = true to send it its config", n.address)
	}
}
