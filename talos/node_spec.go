package talos

import (
	"cmp"
	"errors"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/rollout"
)

// What `applied` holds in place of a config's fingerprint.
const (
	appliedNothing    = "unconfigured"
	appliedUnverified = "unconfirmed"
	appliedUnreadable = "unreadable"
)

// nodeAttributes are the arguments that a node block and talos_apply_config share.
func nodeAttributes() attributes {
	return attributes{
		"config_patch": patchesAttribute("Patches for this node alone."),
		"mode": optionalString("How a change is applied: `auto` (the default; reboots if it must), `no-reboot`, `reboot`, " +
			"`staged` (at the next reboot) or `try` (undone unless the node still answers)."),
		"insecure": optionalBool("The node waits in maintenance mode: send it its first config over unverified TLS. " +
			"Later changes always use verified TLS."),
		"cert_fingerprint": optionalList("Fingerprints from the node's console, of which its maintenance certificate must match one."),
		"reset_on_destroy": optionalBool("When the node is removed, take it out of etcd and wipe it. Apply this before the removal."),
		"wipe": optionalString("What that reset wipes: `state` (the default: the STATE and EPHEMERAL partitions, " +
			"so that the node returns to maintenance mode) or `system-disk` (Talos too)."),
	}
}

// nodeSpec is a node block, or the like arguments of talos_apply_config.
type nodeSpec struct {
	// address is the node as the HCL spells it.
	address      string
	target       node.Target
	role         machineconfig.Role
	patches      []string
	mode         rollout.Mode
	insecure     bool
	fingerprints []string
	reset        bool
	wipe         rollout.Wipe
}

// decodeNode skips what is unknown, so that a plan checks what it can.
func decodeNode(o object, addressArgument string) (nodeSpec, error) {
	spec := nodeSpec{
		address: cmp.Or(o.str(addressArgument), o.str("endpoint")), patches: o.strs("config_patch"),
		insecure: o.flag("insecure"), fingerprints: o.nonEmptyStrs("cert_fingerprint"), reset: o.flag("reset_on_destroy"),
	}

	var targetErr, roleErr, modeErr, wipeErr error

	if o.known(addressArgument, "endpoint") {
		spec.target, targetErr = targetOf(o, addressArgument)
	}

	spec.role, roleErr = oneOf(o, "role", machineconfig.ControlPlane, machineconfig.Worker)
	spec.mode, modeErr = oneOf(o, "mode", rollout.ModeAuto, rollout.ModeNoReboot, rollout.ModeReboot, rollout.ModeStaged, rollout.ModeTry)
	spec.wipe, wipeErr = oneOf(o, "wipe", rollout.WipeState, rollout.WipeSystemDisk)
	errs := []error{targetErr, roleErr, modeErr, wipeErr}

	for i, fingerprint := range o.strs("cert_fingerprint") {
		if fingerprint != "" {
			errs = append(errs, blame(indexed("cert_fingerprint", i), node.CheckFingerprint(fingerprint)))
		}
	}

	return spec, errors.Join(errs...)
}

func (n nodeSpec) member(credentials node.Credentials) rollout.Member {
	return rollout.Member{Target: n.target, Credentials: credentials, Fingerprints: n.fingerprints}
}

// change allows unverified TLS only for a node that is new to state, or unconfigured there.
func (n nodeSpec) change(credentials node.Credentials, config, applied string) rollout.Change {
	return rollout.Change{
		Member: n.member(credentials), Config: config, Mode: n.mode,
		Insecure: n.insecure && (applied == "" || applied == appliedNothing),
	}
}

func (n nodeSpec) removal(credentials node.Credentials) rollout.Removal {
	return rollout.Removal{Member: n.member(credentials), Wipe: n.wipe, Role: n.role}
}

// owes reports whether the node has yet to take the wanted config. What was only staged is owed
// again once the mode asks for more.
func (n nodeSpec) owes(wanted, applied string, earlierMode rollout.Mode) bool {
	return applied != wanted || earlierMode == rollout.ModeStaged && n.mode != rollout.ModeStaged
}

func checkRoleKept(argument string, earlier, wanted machineconfig.Role, applied string) error {
	if earlier == "" || earlier == wanted || applied == appliedNothing {
		return nil
	}

	return problemf(argument, "a running %s cannot become a %s; remove the node with reset_on_destroy = true, then add it again", earlier, wanted)
}

// appliedAfter is what a node holds after a rollout.
func appliedAfter(outcome rollout.Outcome, before, wanted string) string {
	switch {
	case outcome == rollout.Done || outcome == rollout.Assumed:
		return wanted
	case outcome == rollout.Uncertain && before != appliedNothing || before == wanted:
		return appliedUnverified
	default:
		return cmp.Or(before, appliedUnverified)
	}
}

// held gives the fingerprint of what a node that answered holds, and that config when it is not the
// wanted one. A staged config counts as held.
func (n nodeSpec) held(seen rollout.Observation, wanted, applied string) (string, *machineconfig.Config) {
	if seen.Maintenance {
		return appliedNothing, nil
	}

	if n.mode == rollout.ModeStaged {
		if seen.StagedUnknown && applied == wanted {
			return wanted, nil
		}

		if staged, err := machineconfig.Parse(seen.Staged); seen.Staged != "" && err == nil && staged.Fingerprint() == wanted {
			return wanted, nil
		}
	}

	active, err := machineconfig.Parse(seen.Active)

	switch {
	case err != nil:
		return appliedUnreadable, nil
	case active.Fingerprint() == wanted:
		return wanted, nil
	default:
		return active.Fingerprint(), active
	}
}

func (c *call) warnInMaintenance(n nodeSpec) {
	if n.insecure {
		c.warnf("node %s: is in maintenance mode, so the next apply sends it its config over unverified TLS", n.address)
	} else {
		c.warnf("node %s: is in maintenance mode; set insecure = true to send it its config", n.address)
	}
}
