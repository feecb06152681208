package provider

import (
	"errors"
	"regexp"
	"slices"

	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/plan"
	"terraform-provider-talos/talos/internal/problem"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/internal/sdkserver"
)

// nodeOptions are the arguments that a node block and talos_apply_config share.
type nodeOptions struct {
	Mode               attr.String `attr:"mode"`
	Drain              attr.Bool   `attr:"drain"`
	Insecure           attr.Bool   `attr:"insecure"`
	MaintenanceAddress attr.String `attr:"maintenance_address"`
	CertFingerprint    attr.List   `attr:"cert_fingerprint"`
	ResetOnDestroy     attr.Bool   `attr:"reset_on_destroy"`
	Wipe               attr.String `attr:"wipe"`
	UserDisksToWipe    attr.List   `attr:"user_disks_to_wipe"`
	RebootMode         attr.String `attr:"reboot_mode"`
}

// nodeSchema has nodeOptions, and the node's patches and image.
func nodeSchema() sdkserver.Schema {
	return sdkserver.Schema{
		"config_patch": patchesAttribute("Patches for this node alone."),
		"image": optionalString("The installer that the machine should run. A blank machine installs it, and one with another version or " +
			"schematic is upgraded in its turn, whatever `mode` says. It takes the place of the installer in the config."),
		"reboot_mode": rebootModeAttribute(),
		"mode": optionalString("How a change is applied: `auto` (the default; reboots if it must), `no-reboot`, `reboot`, " +
			"`staged` (at the next reboot), `staged-if-reboot` (at once, or staged if it needs a reboot) " +
			"or `try` (undone unless the node stays healthy)."),
		"drain": optionalBool("Cordon the node and evict its pods before a reboot or a reset, waiting on disruption budgets. " +
			"Left out, that is done only before an upgrade to `image`."),
		"insecure": optionalBool("The node waits in maintenance mode: send it its first config over unverified TLS. " +
			"Once it is installed, only the same hardware gets a config that way. Later changes always use verified TLS."),
		"maintenance_address": optionalString("Where the machine waits without a config, if its config gives it another address, " +
			"as from DHCP to a static one. The first config goes there, and a reset expects it back there."),
		"cert_fingerprint": optionalList("Fingerprints from the node's console. Its certificate in maintenance mode must match one of them."),
		"reset_on_destroy": optionalBool("When the node is removed, take it out of etcd and wipe it. Apply this before the removal."),
		"wipe": optionalString("What `reset_on_destroy` wipes: `state` (the default: the STATE and EPHEMERAL partitions and any split off them, such as ETCD, " +
			"so that the node returns to maintenance mode) or `system-disk` (Talos too)."),
		"user_disks_to_wipe": optionalList("Other disks that `reset_on_destroy` wipes, such as `/dev/sdb`. All data on them is lost."),
	}
}

func rebootModeAttribute() *schema.Schema {
	return optionalString("How the machine reboots: `default` (by kexec, where it can) or `powercycle` (through its firmware).")
}

func parseRebootMode(argument string, mode attr.String) (node.RebootMode, error) {
	return problem.OneOf(argument, mode.Value, node.RebootDefault, node.RebootPowerCycle)
}

// diskPattern leaves out links such as /dev/disk/by-id/NAME, which a reset does not follow.
var diskPattern = regexp.MustCompile(`^/dev/[\w-]+$`)

// nodeSpec is a parsed node block, or the like arguments of talos_apply_config.
type nodeSpec struct {
	// address is the node as the HCL spells it, or "" while that is unknown.
	address      string
	target       node.Target
	maintenance  node.Address
	role         machineconfig.Role
	mode         rollout.Mode
	drain        bool
	insecure     bool
	fingerprints []string
	reset        bool
	wipe         rollout.Wipe
	userDisks    []string
	rebootMode   node.RebootMode
	image        node.Image
	unknownImage bool
	// neverDrains is set for drain = false, which only the HCL as written tells from the default.
	neverDrains bool
}

// parseNode skips what is unknown, so that a plan checks what it can. Messages call the address by the given name.
func parseNode(addressArgument string, address nodeAddress, role, image attr.String, options nodeOptions) (nodeSpec, error) {
	spec := nodeSpec{
		address: address.spelled(), insecure: options.Insecure.Value, fingerprints: attr.NonEmpty(options.CertFingerprint),
		reset: options.ResetOnDestroy.Value, drain: options.Drain.Value, userDisks: attr.NonEmpty(options.UserDisksToWipe), unknownImage: !image.IsKnown(),
	}

	var targetErr, roleErr, modeErr, wipeErr, maintenanceErr, rebootErr error

	if address.known() {
		spec.target, targetErr = address.target(addressArgument)
	} else {
		spec.target.Node, _ = node.ParseAddress(address.Node.Value) // The apply reports a bad one.
	}

	if role.Value != "" {
		spec.role, roleErr = problem.OneOf("role", role.Value, machineconfig.ControlPlane, machineconfig.Worker)
	}

	spec.mode, modeErr = problem.OneOf("mode", options.Mode.Value, rollout.Modes()...)
	spec.wipe, wipeErr = problem.OneOf("wipe", options.Wipe.Value, rollout.WipeState, rollout.WipeSystemDisk)
	spec.maintenance, maintenanceErr = optionalAddress("maintenance_address", options.MaintenanceAddress.Value)
	spec.rebootMode, rebootErr = parseRebootMode("reboot_mode", options.RebootMode)
	errs := []error{targetErr, roleErr, modeErr, wipeErr, maintenanceErr, rebootErr, problem.Blame("image", spec.image.UnmarshalText([]byte(image.Value)))}

	for i, disk := range options.UserDisksToWipe.Value {
		if disk != "" && !diskPattern.MatchString(disk) {
			errs = append(errs, problem.New(problem.Index("user_disks_to_wipe", i), "is not the path of a disk; write it as talosctl get disks names it, like /dev/sdb"))
		}
	}

	for i, fingerprint := range options.CertFingerprint.Value {
		if fingerprint != "" {
			errs = append(errs, problem.Blame(problem.Index("cert_fingerprint", i), node.CheckFingerprint(fingerprint)))
		}
	}

	return spec, errors.Join(errs...)
}

func (o nodeOptions) neverDrains() bool { return o.Drain.State == attr.Present && !o.Drain.Value }

func (n nodeSpec) isControlPlane() bool { return n.role == machineconfig.ControlPlane }

func (n nodeSpec) machine(credentials node.Credentials, state nodeState) observe.Machine {
	machine := observe.Machine{
		Target: n.target, Credentials: credentials, Fingerprints: n.fingerprints, Maintenance: n.maintenance, Hardware: state.hardware, Image: n.image,
	}
	if !state.takesAnyMachine() {
		machine.NodeID = state.nodeID
	}

	return machine
}

// change allows unverified TLS only for a node that is new to state, or unconfigured there.
func (n nodeSpec) change(credentials node.Credentials, config string, state nodeState) rollout.Change {
	return rollout.Change{
		Machine: n.machine(credentials, state), Config: config, Mode: n.mode, Drain: n.drain, Expected: state.expected(),
		DrainForUpgrade: !n.neverDrains, RebootMode: n.rebootMode, Previous: state.previous(), UnknownImage: n.unknownImage,
		New: state.applied == "", Unconfirmed: state.unconfirmed(),
		Insecure: n.insecure && (state.applied == "" || state.applied == appliedNothing),
	}
}

// wanted is the node for the roster. Its config and digest are "" while they are unknown.
func (n nodeSpec) wanted(credentials node.Credentials, config, digest string, state nodeState) plan.Wanted {
	return plan.Wanted{
		Change: n.change(credentials, config, state), Role: n.role, Digest: digest,
		Pending:       digest == "" || n.pending(digest, state),
		WasConfigured: state.nodeID != "" && state.applied != appliedNothing,
	}
}

// named is the node for the rules, which count one that has served whether or not the cluster lists it.
func (n nodeSpec) named(credentials node.Credentials, state nodeState) observe.Named {
	return observe.Named{Machine: n.machine(credentials, state), ControlPlane: n.isControlPlane(), Unconfirmed: state.unconfirmed()}
}

// mayChangePendingReboot reports whether the apply may leave a reboot pending, or make the one that is.
func (n nodeSpec) mayChangePendingReboot(pending bool, state nodeState) bool {
	return pending && (state.pendingReboot || n.mode != rollout.ModeAuto && n.mode != rollout.ModeReboot)
}

// editedDisks gives the user disks to wipe, if they are others than before.
func (n nodeSpec) editedDisks(earlier nodeSpec) []string {
	if slices.Equal(n.userDisks, earlier.userDisks) {
		return nil
	}

	return n.userDisks
}

// mayBe reports whether this could be the earlier node at a new address. A machine that is to be found at a new
// maintenance address is another one.
func (n nodeSpec) mayBe(earlier nodeSpec) bool {
	return n.role == earlier.role &&
		(n.maintenance == node.Address{} || n.maintenance == earlier.maintenance || n.maintenance.Same(earlier.target.Node))
}

// removal always names the machine in state, whichever has its address now.
func (n nodeSpec) removal(credentials node.Credentials, state nodeState) rollout.Removal {
	removal := rollout.Removal{Machine: n.machine(credentials, state), Role: n.role, Drain: n.drain}
	removal.NodeID = state.nodeID
	removal.Unconfigured = state.applied == appliedNothing && state.nodeID == ""

	if n.reset {
		removal.Wipe, removal.UserDisks = n.wipe, n.userDisks
	}

	return removal
}

// pending reports whether the node has yet to take the wanted config. What was only staged is pending
// again once the mode asks for more.
func (n nodeSpec) pending(wanted string, state nodeState) bool {
	return state.applied != wanted || state.mode.MayStage() && n.mode != state.mode && n.mode != rollout.ModeStaged
}

func checkRoleKept(argument string, earlier, wanted machineconfig.Role, applied string) error {
	if earlier == "" || earlier == wanted || applied == appliedNothing {
		return nil
	}

	return problem.New(argument, "a running %s cannot become a %s; remove the node with reset_on_destroy = true, then add it again", earlier, wanted)
}
