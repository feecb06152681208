package provider

import (
	"context"
	"errors"
	"time"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/preflight"
	"terraform-provider-talos/talos/internal/problem"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/internal/sdkserver"
)

type applyConfigModel struct {
	connection
	nodeOptions
	patchArguments
	pendingRemovals

	Config   attr.String `attr:"config"`
	ConfigWO attr.String `attr:"config_wo"`
	Role     attr.String `attr:"role"`
	Image    attr.String `attr:"image"`

	SyncManifests attr.Bool `attr:"sync_manifests"`

	ID               attr.String `attr:"id"`
	Summary          attr.Map    `attr:"summary"`
	ConfigDigest     attr.String `attr:"config_digest"`
	Applied          attr.String `attr:"applied"`
	NodeID           attr.String `attr:"node_id"`
	PendingReboot    attr.Bool   `attr:"pending_reboot"`
	DisplacedNode    attr.String `attr:"displaced_node"`
	ManifestsVersion attr.String `attr:"manifests_version"`
}

func (m applyConfigModel) spec() (nodeSpec, error) {
	return parseNode("node", m.nodeAddress, m.Role, m.Image, m.nodeOptions)
}

func (m applyConfigModel) allPatches() (texts []string, key string) {
	return m.Patches.Value, m.Config.Value
}

type applyConfigCall = sdkserver.Call[applyConfigModel]

func (s *session) applyConfigResource() sdkserver.Resource[applyConfigModel] {
	return onRoster(s, watchPatchFiles(sdkserver.Resource[applyConfigModel]{
		Description: "Keeps one node on a machine config, as `talosctl apply-config` does, and with `image` on a Talos release. A node that already has it is left alone. " +
			"Control planes of one cluster change one at a time, however the HCL is written. When `node` changes, the apply finds out " +
			"whether that is another machine, and only then treats the old one as removed.",
		Schema: connectionSchema().With(nodeSchema(), sdkserver.Schema{
			"config":              secret(optionalString("The machine config. Set this or `config_wo`.")),
			"config_wo":           secret(writeOnly(optionalString("Like `config`, but never stored. A change shows in `config_digest`."))),
			"allow_unknown_kinds": unknownKindsAttribute(),
			"sync_manifests":      syncManifestsAttribute(),
			"role":                filledIn(optionalString("`controlplane` or `worker`. Defaults to the config's role; if set, it must match.")),

			"summary": output(optionalMap(
				"The patched config as path to value. It makes a plan readable. Values that could be secret are keyed digests.")),
			"config_digest":  outputString("A keyed digest of the patched config's values. Comments and formatting do not count."),
			"applied":        outputString("What the last refresh or apply found: " + appliedDescription),
			"node_id":        outputString("What the last refresh or apply found: " + nodeIDDescription),
			"pending_reboot": output(optionalBool("True with " + pendingRebootDescription)),
			"displaced_node": outputString("The former `node` whose machine was last reset to make way for another. " +
				"An apply resets one only if its plan shows this as changing."),
			"pending_removals":  pendingRemovalsAttribute(),
			"manifests_version": outputString(manifestsVersionDescription),
		}),
		Timeouts:    sdkserver.Timeouts{Create: true, Update: true, Delete: true, Default: 10 * time.Minute},
		Plan:        s.planApplyConfig,
		PlanDestroy: s.planDestroyApplyConfig,
		Create:      s.applyConfig,
		Read:        s.readApplyConfig,
		Update:      s.applyConfig,
		Delete:      s.destroyApplyConfig,
		Import:      s.importApplyConfig,
	}))
}

// applyConfig stores nothing when a create fails: a tainted resource would be reset before the retry. Nor does a
// change of address until the old machine is dealt with, so that the retry knows both.
func (s *session) applyConfig(ctx context.Context, c *applyConfigCall) error {
	spec, specErr := c.Next.spec()
	patched, config, configErr := wantedConfig(c)

	if err := errors.Join(specErr, configErr); err != nil {
		return err
	}

	if err := s.removeDeadVia(ctx, c.Operation, c.Prior.pendingRemovals, c.Prior.connection, c.Config.connection); err != nil {
		return err
	}

	credentials, credentialsErr := s.credentials(c.Config.ownCredentials)
	syncing := config.Role() == machineconfig.ControlPlane &&
		(c.Next.manifests().dueAfter(c.Prior.manifests(), c.Creating()) || s.coordinator.ManifestsPending(credentials))
	state := s.currentNodeState(c)

	restarting := mayOweRestart(c, config)

	if !s.configPending(c, spec, config) && !syncing && !restarting && !state.changed {
		c.Next.PendingReboot.Set(state.pendingReboot)

		return nil
	}

	if config.Fingerprint() != c.Next.ConfigDigest.Value {
		return problem.New("config_patch", "a file changed after the plan was made; plan again")
	}

	if credentialsErr != nil {
		return credentialsErr
	}

	spec.role, spec.neverDrains = config.Role(), c.Config.neverDrains()
	change := spec.change(credentials, patched.Config, state)
	change.From, change.SyncUserManifests = s.possibleMove(c, spec), c.Next.SyncManifests.Value

	// A write-only config is never copied.
	if change.Insecure && c.Config.Config.IsSet() {
		defer s.copyKeys(ctx, c.Operation, c.Config.Config.Value, false)()
	}

	if err := s.checkSwap(ctx, c, change.Machine); err != nil {
		return err
	}

	request := rollout.Request{Changes: []rollout.Change{change}, Endpoints: s.talosconfigEndpoints(c.Config.ownCredentials), Timeout: c.Timeout()}
	if old := s.leftBehind(c); moved(c) && old.Wipes() && old.Role == machineconfig.ControlPlane {
		request.Nodes = []observe.Named{{Machine: old.Machine, ControlPlane: true, Leaving: true}}
	}

	if syncing {
		request.SyncManifests = &change.Machine
	}

	if restarting {
		request.RestartWorkloads = &change.Machine
	}

	report, err := s.coordinator.Apply(ctx, request)
	c.WarnAll(report.Warnings)

	if moved(c) && report.Findings[0].Installed {
		installedAt.Set(c.Operation, spec.address)
	}

	state = state.after(report.Outcomes[0], report.Findings[0], c.Next.ConfigDigest.Value)
	c.Next.Applied.Set(state.applied)
	c.Next.NodeID.Set(state.nodeID)
	c.Next.PendingReboot.Set(state.pendingReboot)

	switch {
	case c.Creating():
		c.Next.ID.Set(spec.address)
	case moved(c) && err == nil:
		err = s.resetLeftBehind(ctx, c, rollout.Staying{Machine: spec.machine(credentials, state), Role: config.Role()})
	case !moved(c) && err != nil:
		c.KeepProgress = true
		c.Next.ManifestsVersion = c.Next.manifests().versionAfterFailure(c.Prior.manifests(), report)
	}

	// Notes are stored also where the rest of state stays as it was.
	if err == nil || c.KeepProgress {
		hardware.Set(c.Operation, map[string]node.Hardware{onlyNode: state.hardware})
		installations.Set(c.Operation, map[string]*preflight.Installation{onlyNode: state.installation})
		installedAt.Set(c.Operation, "")
	}

	return err
}

func (s *session) readApplyConfig(ctx context.Context, c *applyConfigCall) error {
	spec, specErr := c.Prior.spec()
	credentials, err := s.storedCredentials(c)
	state := s.storedNodeState(c)
	machine := spec.machine(credentials, state)

	s.planner.Refreshed(spec.removal(credentials, state))

	seen := observe.Observation{Err: errors.Join(specErr, err)}
	if seen.Err == nil {
		seen = s.coordinator.Refresh(ctx, machine)[0]
	}

	state, _ = s.refreshNode(ctx, c.Operation, spec, machine, state, seen, c.Prior.ConfigDigest.Value)
	c.Next.Applied.Set(state.applied)
	c.Next.NodeID.Set(state.nodeID)
	c.Next.PendingReboot.Set(state.pendingReboot)
	noteChanged(c.Operation, onlyNode, state)
	hardware.Set(c.Operation, map[string]node.Hardware{onlyNode: state.hardware})
	answered.Set(c.Operation, seen.Err == nil)

	c.Next.pendingRemovals = pendingRemovals{}
	if seen.Active != "" && spec.isControlPlane() {
		c.Next.pendingRemovals = s.observeDead(ctx, c.Operation, []observe.Machine{machine})
	}

	view := machineconfig.View{Visibility: s.visibility, Stored: c.Next.Summary.Value}

	// The summary follows what the node holds, so that the plan shows the way back from a hand edit.
	for _, candidate := range []string{seen.Active, seen.Staged} {
		config, err := machineconfig.Parse(candidate)

		switch {
		case err != nil, config.Fingerprint() != state.applied && state.applied != appliedReplaced:
		case state.applied == c.Prior.Applied.Value && state.applied != appliedReplaced:
			config.Respell(view)
		default:
			c.Next.Summary.Set(config.Summarise(view))
		}
	}

	s.visibility.Conceal(c.Next.Summary.Value)

	return nil
}

func (s *session) destroyApplyConfig(ctx context.Context, c *applyConfigCall) error {
	spec, specErr := c.Prior.spec()
	if !s.leavesCluster(spec) {
		return nil
	}

	credentials, err := s.storedCredentials(c)

	if err := errors.Join(specErr, err); err != nil {
		return errors.Join(err, problem.New("reset_on_destroy", "node %s was not reset; to skip the reset, apply reset_on_destroy = false", spec.address))
	}

	report, err := s.coordinator.Reset(ctx, rollout.ResetRequest{
		Removals: []rollout.Removal{spec.removal(credentials, s.storedNodeState(c))}, Replaced: c.Replacing(), Timeout: c.Timeout(),
		Endpoints: s.talosconfigEndpoints(c.Prior.ownCredentials), EndsCluster: endsCluster.Get(c.Operation),
	})
	c.WarnAll(report.Warnings)

	return err
}

func (s *session) importApplyConfig(ctx context.Context, c *applyConfigCall, id string) error {
	address, machine, err := s.importedMachine(id)
	if err != nil {
		return err
	}

	active, err := ask(ctx, machine, importLimit, (*node.Client).ActiveConfig)
	if err != nil {
		return err
	}

	config, err := machineconfig.Parse(active)
	if err != nil {
		return err
	}

	// The config itself is not stored: the HCL may mean to keep it out of state.
	c.Next.nodeAddress, c.Next.ID = address, address.Node
	s.describeConfig(c, config)

	nodeID, err := ask(ctx, machine, importLimit, (*node.Client).Identity)
	c.Next.NodeID.Set(nodeID)

	return err
}
