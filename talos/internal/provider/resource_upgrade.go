package provider

import (
	"context"
	"errors"
	"strings"
	"time"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/plan"
	"terraform-provider-talos/talos/internal/preflight"
	"terraform-provider-talos/talos/internal/problem"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/internal/sdkserver"
)

type upgradeModel struct {
	connection

	Image      attr.String `attr:"image"`
	Drain      attr.Bool   `attr:"drain"`
	RebootMode attr.String `attr:"reboot_mode"`
	Version    attr.String `attr:"version"`
	Schematic  attr.String `attr:"schematic"`
	Installed  attr.String `attr:"installed"`
}

type upgradeCall = sdkserver.Call[upgradeModel]

func (s *session) upgradeResource() sdkserver.Resource[upgradeModel] {
	return sdkserver.Resource[upgradeModel]{
		Description: "Keeps a node on a Talos release, as `talosctl upgrade` does. It is for nodes whose config is managed elsewhere: " +
			"`talos_apply_config` and `node` blocks have an `image` of their own. Control planes upgrade one at a time, and a node " +
			"that runs the release already is left alone. Destroying the resource changes nothing on the node.",
		Schema: connectionSchema().With(sdkserver.Schema{
			"image": requiredString("Installer image, with a tag, a digest or both. The tag gives the version, and an Image Factory " +
				"path the schematic. An image whose name gives no version is installed once to find out."),
			"drain": withDefault(optionalBool("Cordon the node and evict its pods first, waiting on disruption budgets. "+
				"Defaults to true. Before 1.13, Talos also makes a short drain of its own."), true),
			"reboot_mode": rebootModeAttribute(),
			"version":     outputString("The Talos version that the node runs."),
			"schematic":   outputString("The Image Factory schematic that the node runs, if any."),
			"installed":   outputString("The version and schematic that `image` gave the node. A node that runs anything else has drifted."),
		}),
		Timeouts: sdkserver.Timeouts{Create: true, Update: true, Default: 30 * time.Minute},
		Plan:     s.planUpgrade,
		Create:   s.applyUpgrade,
		Read:     s.readUpgrade,
		Update:   s.applyUpgrade,
	}
}

func (s *session) planUpgrade(ctx context.Context, c *upgradeCall) error {
	_, modeErr := parseRebootMode("reboot_mode", c.Next.RebootMode)
	machine := s.plannedMachine(c.Prior.connection, c.Config.connection)
	request, imageErr := upgradeRequest(c, machine)
	argumentErr := errors.Join(s.checkConnection(c.Prior.connection, c.Config.connection), modeErr, s.planner.KeepImage(request.Machine))

	edited := c.Creating() || !c.Next.Image.Equal(c.Prior.Image) || c.Next.movedFrom(c.Prior.nodeAddress)
	if !edited && c.Prior.runningRelease() == c.Prior.installedRelease() {
		return argumentErr
	}

	attr.SetUnknown(&c.Next.Version, &c.Next.Schematic, &c.Next.Installed)

	if !c.Next.Image.IsKnown() {
		s.planner.Upgrade(machine, "")
		warnUnpreviewed(c.Operation, machine, "its image is known only after apply")

		return argumentErr
	}

	if err := errors.Join(argumentErr, imageErr); err != nil {
		return err
	}

	if !request.Image.Custom && request.Image.Version != "" {
		c.Next.Version.Set(string(request.Image.Version))
	}

	due, asked, err := s.previewUpgrade(ctx, c.Operation, request)
	if err != nil || !due {
		return problem.Blame("image", err)
	}

	if s.planner.Upgrade(machine, request.Image.Version); !asked {
		return nil
	}

	return s.planDisruption(ctx, c.Operation, machine)
}

// previewUpgrade reports whether the node needs the upgrade or may, and whether it answered.
func (s *session) previewUpgrade(ctx context.Context, op *sdkserver.Operation, request rollout.UpgradeRequest) (due, asked bool, _ error) {
	running, err := ask(ctx, request.Machine, refreshLimit, (*node.Client).Release)
	if err != nil {
		warnUnpreviewed(op, request.Machine, "it could not be asked")

		return true, false, nil //nolint:nilerr // The apply may start it, or write its credentials.
	}

	if request.Reached(running) {
		return false, true, nil
	}

	var refusal error

	warnings, err := observe.Ask(ctx, request.Machine, func(ctx context.Context, client *node.Client) (warnings []string, _ error) {
		configs, known := s.planner.PlannedConfigs(request.Machine)
		if !known {
			configs, _ = preflight.BootConfigs(ctx, client) // The apply asks again.
		}

		warnings, refusal = request.Check(ctx, client, running, configs...)

		return warnings, nil
	})
	op.WarnAll(warnings)

	return true, err == nil, refusal
}

func warnUnpreviewed(op *sdkserver.Operation, machine observe.Machine, reason string) {
	op.Warnf("%s: may reboot for an upgrade; %s", plan.Describe(machine.Target), reason)
}

func (s *session) applyUpgrade(ctx context.Context, c *upgradeCall) error {
	if c.Next.Installed.IsKnown() {
		return nil
	}

	machine, machineErr := s.machine(c.Config.connection)
	request, requestErr := upgradeRequest(c, machine)

	if err := errors.Join(requestErr, machineErr); err != nil {
		return err
	}

	release, report, err := s.coordinator.Upgrade(ctx, request)
	c.WarnAll(report.Warnings)

	if err != nil {
		return err
	}

	c.Next.setRunningRelease(release)
	c.Next.Installed.Set(strings.TrimSpace(string(release.Version) + " " + release.Schematic))

	return nil
}

func (s *session) readUpgrade(ctx context.Context, c *upgradeCall) error {
	var release node.Release

	machine, err := s.machine(c.Prior.connection)
	if err == nil {
		release, err = node.Refresh(ctx, &s.coordinator.Silence, machine.Target, machine.Credentials, refreshLimit,
			func(ctx context.Context, client *node.Client) (node.Release, error) { return client.Release(ctx) })
	}

	if err != nil {
		warnUnrefreshed(c.Operation, err)
	} else {
		c.Next.setRunningRelease(release)
	}

	return nil
}

func upgradeRequest(c *upgradeCall, machine observe.Machine) (rollout.UpgradeRequest, error) {
	image, err := node.ParseImage(c.Next.Image.Value)
	request := rollout.UpgradeRequest{Upgrade: preflight.Upgrade{Machine: machine}, Drain: c.Next.Drain.Value, Timeout: c.Timeout()}
	request.Image, request.RebootMode = image, node.RebootMode(c.Next.RebootMode.Value)

	if previous, err := node.ParseImage(c.Prior.Image.Value); err == nil && !c.Next.movedFrom(c.Prior.nodeAddress) {
		request.Previous = &preflight.Installation{Image: previous, Release: c.Prior.installedRelease()}
	}

	return request, problem.Blame("image", err)
}

func (m *upgradeModel) runningRelease() node.Release {
	return node.Release{Version: node.Version(m.Version.Value), Schematic: m.Schematic.Value}
}

func (m *upgradeModel) setRunningRelease(release node.Release) {
	m.Version.Set(string(release.Version))
	m.Schematic.Set(release.Schematic)
}

func (m *upgradeModel) installedRelease() node.Release {
	version, schematic, _ := strings.Cut(m.Installed.Value, " ")

	return node.Release{Version: node.Version(version), Schematic: schematic}
}
