package talostest

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/siderolabs/talos/pkg/machinery/role"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

type applyMode = machine.ApplyConfigurationRequest_Mode

const (
	modeReboot   = machine.ApplyConfigurationRequest_REBOOT
	modeAuto     = machine.ApplyConfigurationRequest_AUTO
	modeNoReboot = machine.ApplyConfigurationRequest_NO_REBOOT
	modeStaged   = machine.ApplyConfigurationRequest_STAGED
	modeTry      = machine.ApplyConfigurationRequest_TRY
)

var modeDetails = map[applyMode]string{
	modeReboot:   "Applied configuration with a reboot",
	modeNoReboot: "Applied configuration without a reboot",
	modeTry:      "Applied configuration without a reboot",
	modeStaged:   "Staged configuration to be applied after the next reboot",
}

// flagValue spells a mode as talosctl's --mode does.
func flagValue(mode applyMode) string {
	return strings.ReplaceAll(strings.ToLower(mode.String()), "_", "-")
}

// application is one ApplyConfiguration call.
type application struct {
	*call

	request      *machine.ApplyConfigurationRequest
	active, next *machineConfig
	maintenance  bool
	installed    bool
}

func (machineService) ApplyConfiguration(ctx context.Context, request *machine.ApplyConfigurationRequest) (*machine.ApplyConfigurationResponse, error) {
	a := &application{call: callOf(ctx), request: request}

	if !a.release.backported(9, 3) {
		a.node.applying.Lock()
	} else if !a.node.applying.TryLock() {
		return nil, status.Error(codes.FailedPrecondition, "another apply configuration is already in progress")
	}

	defer a.node.applying.Unlock()

	if err := a.inspect(a.begin); err != nil {
		return nil, err
	}

	warnings, err := a.validate(ctx)
	if err != nil {
		return nil, err
	}

	mode, reason, err := a.resolveMode()
	if err != nil {
		return nil, err
	}

	reply := &machine.ApplyConfiguration{Mode: mode}

	if request.GetDryRun() {
		reply.ModeDetails, err = a.dryRun(mode)
	} else {
		reply.Warnings, reply.ModeDetails = warnings, modeDetails[mode]+reason
		err = a.update(func() error { return a.commit(mode) })
	}

	if err != nil {
		return nil, err
	}

	if a.oldMaintenance() {
		reply.Mode = modeReboot

		if !request.GetDryRun() {
			reply.ModeDetails = ""
		}
	}

	return &machine.ApplyConfigurationResponse{Messages: []*machine.ApplyConfiguration{reply}}, nil
}

// oldMaintenance reports whether the separate maintenance server of Talos 1.12 and before has the call.
func (a *application) oldMaintenance() bool { return a.maintenance && !a.release.since(13) }

func (a *application) begin() error {
	n := a.node
	a.active, a.maintenance, a.installed = n.active, !n.configured(), n.installed

	if a.boot.rebootApplied && a.release.backported(9, 3) {
		return status.Error(codes.FailedPrecondition,
			"configuration was already applied and node is rebooting, cannot apply more configuration changes until next reboot")
	}

	if !a.maintenance && !a.roles.Includes(role.Admin) {
		return errNotAuthorized
	}

	if a.request.GetMode() != modeTry {
		a.boot.cancelRevert()
	}

	return nil
}

// resolveMode returns what the node will do, and for AUTO the reason for a reboot.
func (a *application) resolveMode() (mode applyMode, reason string, err error) {
	mode = a.request.GetMode()

	switch {
	case mode != modeAuto && modeDetails[mode] == "":
		return 0, "", fmt.Errorf("incorrect mode '%s' specified for the apply config call", mode)
	case a.oldMaintenance() && (mode == modeNoReboot || mode == modeStaged):
		return 0, "", status.Errorf(a.codeSince(3, codes.Unimplemented),
			"apply configuration --mode='%s' is not supported in maintenance mode", flagValue(mode))
	case a.oldMaintenance(), a.maintenance && mode == modeReboot:
		return modeNoReboot, "", nil
	case mode == modeReboot && a.release.since(14):
		return 0, "", status.Error(codes.Unimplemented, "the REBOOT mode is not supported, please use AUTO or NO_REBOOT modes instead")
	case mode == modeReboot, mode == modeStaged:
		return mode, "", nil
	}

	var obstacle error

	if !a.maintenance && !a.release.since(14) {
		obstacle = canApplyImmediately(a.release, a.active, a.next)
	}

	switch {
	case obstacle != nil && mode == modeAuto:
		return modeReboot, ": " + obstacle.Error(), nil
	case obstacle != nil:
		return 0, "", status.Error(codes.InvalidArgument, obstacle.Error())
	case mode == modeTry && !a.request.GetDryRun():
		return modeTry, "\nThe config is applied in 'try' mode and will be automatically reverted back in " + a.tryTimeout().String(), nil
	case mode == modeTry:
		return modeTry, "", nil
	default:
		return modeNoReboot, "", nil
	}
}

// codeSince is code from Talos 1.minor on, and Unknown before.
func (a *application) codeSince(minor uint64, code codes.Code) codes.Code {
	if a.release.since(minor) {
		return code
	}

	return codes.Unknown
}

func (a *application) tryTimeout() time.Duration {
	if timeout := a.request.GetTryModeTimeout(); timeout != nil {
		return timeout.AsDuration()
	}

	return constants.ConfigTryTimeout
}

func (a *application) dryRun(mode applyMode) (string, error) {
	if a.oldMaintenance() {
		return "Dry run summary:\nNode is running in maintenance mode and does not have a config yet.", nil
	}

	diff, err := diffConfigs(a.active, a.next)
	if err != nil {
		return "", fmt.Errorf("failed to generate diff: %w", err)
	}

	return fmt.Sprintf("Dry run summary:\n%s (skipped in dry-run).\nConfig diff:\n\n%s", modeDetails[mode], cmp.Or(diff, "No changes.")), nil
}

func (a *application) commit(mode applyMode) error {
	n, b := a.node, a.boot

	n.report(EventApply)

	if mode == modeTry {
		a.revertLater()
	} else {
		n.saved, b.persisted, n.staged = a.next, a.next, mode == modeStaged
	}

	switch mode {
	case modeReboot:
		b.rebootApplied = true

		n.reboot("")
	case modeStaged:
	default:
		n.activate(a.next)
	}

	if a.maintenance && n.configured() && a.release.since(13) && n.readerRoleTime > 0 {
		b.readerOnly = true

		n.network.after(b.ctx, n.readerRoleTime, func() { b.readerOnly = false })
	}

	if n.faults[DropApplyReply] {
		return errDropReply
	}

	return nil
}

// revertLater returns to the config that is active now, even if that is itself on trial.
func (a *application) revertLater() {
	n, b, previous := a.node, a.boot, a.node.active

	b.cancelRevert()

	cancelled := false
	timer := time.AfterFunc(a.tryTimeout(), func() {
		n.network.update(func() {
			if !cancelled && previous != nil && previous.complete {
				n.activate(previous)
			}
		})
	})

	b.cancelRevert = func() {
		cancelled = true

		timer.Stop()
	}
}
