package provider

import (
	"context"
	"errors"
	"time"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/plan"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/internal/sdkserver"
)

type rebootModel struct {
	connection

	Triggers      attr.Map    `attr:"triggers"`
	Drain         attr.Bool   `attr:"drain"`
	Mode          attr.String `attr:"mode"`
	OnlyIfPending attr.Bool   `attr:"only_if_pending"`
}

type rebootCall = sdkserver.Call[rebootModel]

func (s *session) rebootResource() sdkserver.Resource[rebootModel] {
	return sdkserver.Resource[rebootModel]{
		Description: "Reboots a node, as `talosctl reboot` does: at create, and when `triggers` or the node change. " +
			"Control planes reboot one at a time, and workers `max_unavailable` at a time. Destroy does nothing.",
		Schema: connectionSchema().With(sdkserver.Schema{
			"triggers": optionalMap("Any values, such as the `applied` of a staged config. When one changes, the node reboots again."),
			"drain":    optionalBool("Cordon the node and evict its pods first, waiting on disruption budgets. Defaults to false."),
			"mode":     rebootModeAttribute(),
			"only_if_pending": optionalBool("Leave the node alone unless a reboot is pending: it has a staged config, " +
				"or was sent settings that Talos 1.14 reads only at boot. Defaults to false."),
		}),
		Timeouts: sdkserver.Timeouts{Create: true, Update: true, Default: 20 * time.Minute},
		Plan:     s.planReboot,
		Create:   s.applyReboot,
		Update:   s.applyReboot,
	}
}

func rebootDue(c *rebootCall) bool {
	return c.Creating() || !c.Next.Triggers.Equal(c.Prior.Triggers) || c.Next.movedFrom(c.Prior.nodeAddress)
}

func (s *session) planReboot(ctx context.Context, c *rebootCall) error {
	_, modeErr := parseRebootMode("mode", c.Next.Mode)
	if err := errors.Join(s.checkConnection(c.Prior.connection, c.Config.connection), modeErr); err != nil || !rebootDue(c) {
		return err
	}

	machine := s.plannedMachine(c.Prior.connection, c.Config.connection)

	pending, unasked := true, error(nil)
	if c.Next.OnlyIfPending.IsSet() && c.Config.nodeAddress.known() {
		pending, unasked = observe.Ask(ctx, machine, observe.RebootPending)
	}

	switch {
	case !c.Config.nodeAddress.known():
		c.Warnf("%s may reboot", plan.Describe(machine.Target))
	case !pending && (unasked != nil || !c.Next.OnlyIfPending.IsKnown() || s.planner.GetsConfig(machine)):
		c.Warnf("node %s may reboot, if a reboot is pending by then", machine.Target)
	case !pending:
	case c.Creating() || c.Config.Triggers.IsKnown():
		c.Warnf("node %s will reboot", machine.Target)

		return s.planDisruption(ctx, c.Operation, machine)
	default:
		c.Warnf("node %s will reboot if its triggers change", machine.Target)
	}

	return nil
}

func (s *session) planDisruption(ctx context.Context, op *sdkserver.Operation, machine observe.Machine) error {
	warnings, err := s.planner.Disruption(ctx, machine)
	op.WarnAll(warnings)

	return err
}

func (s *session) applyReboot(ctx context.Context, c *rebootCall) error {
	if !rebootDue(c) {
		return nil
	}

	machine, err := s.machine(c.Config.connection)
	if err != nil {
		return err
	}

	report, err := s.coordinator.Reboot(ctx, rollout.RebootRequest{
		Machine: machine, Drain: c.Next.Drain.Value, Mode: node.RebootMode(c.Next.Mode.Value), OnlyIfPending: c.Next.OnlyIfPending.Value, Timeout: c.Timeout(),
	})
	c.WarnAll(report.Warnings)

	return err
}
