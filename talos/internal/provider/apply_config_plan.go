package provider

import (
	"context"
	"errors"
	"maps"
	"slices"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/genconfig"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/plan"
	"terraform-provider-talos/talos/internal/problem"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/internal/roster"
)

const applyConfigName = "a talos_apply_config"

func (s *session) planApplyConfig(ctx context.Context, c *applyConfigCall) error {
	spec, err := c.Config.spec()
	if err := errors.Join(err, s.checkConnection(c.Prior.connection, c.Config.connection)); err != nil {
		return err
	}

	if c.Config.TalosConfigWO.IsSet() && !s.hasCredentials() {
		c.Warn(problem.New("talos_config_wo", "is gone after the apply; give the provider credentials too, for drift detection and reset_on_destroy"))
	}

	s.offer(c.Next.ownCredentials)

	c.Next.pendingRemovals, c.Next.DisplacedNode = pendingRemovals{}, c.Prior.DisplacedNode

	state, credentials := s.currentNodeState(c), s.plannedCredentials(c.Prior.ownCredentials, c.Config.ownCredentials)
	if state.takesAnyMachine() {
		c.Next.NodeID.SetUnknown()
	}

	switch {
	case moved(c) && spec.address == "":
		c.Next.ID.SetUnknown()
	case moved(c):
		c.Next.ID.Set(spec.address)
	}

	if !attr.Known(c.Config.Config, c.Config.ConfigWO, c.Config.Image) || !attr.FieldsKnown(c.Config.patchArguments) {
		attr.SetUnknown(&c.Next.Summary, &c.Next.ConfigDigest, &c.Next.Applied, &c.Next.ManifestsVersion)

		if c.Config.Role.IsNull() && (state.applied == "" || state.applied == appliedNothing) {
			c.Next.Role.SetUnknown()
		}

		spec.role = machineconfig.Role(c.Next.Role.Value)

		return errors.Join(genconfig.CheckPatches("config_patch", c.Config.Patches, c.Prior.Patches, c.Config.AllowUnknownKinds),
			s.planNode(ctx, c, spec.wanted(credentials, "", "", state)))
	}

	patched, config, err := s.planConfig(c, state)
	if err != nil {
		return err
	}

	spec.role = config.Role()
	wanted := spec.wanted(credentials, patched.Config, c.Next.ConfigDigest.Value, state)
	wanted.From, wanted.Pending, wanted.CAs = s.possibleMove(c, spec), s.configPending(c, spec, config), config.Trust().EachTalosCA()

	adviseOfConfig(c, patched, config, wanted.Pending)

	if wanted.Pending && credentials.Cluster() == "" {
		wanted.Credentials = s.borrowCredentials(patched.Config, config)
	}

	return s.planNode(ctx, c, wanted)
}

// currentNodeState is zero where the address is new, or may be.
func (s *session) currentNodeState(c *applyConfigCall) nodeState {
	if c.Creating() || moved(c) {
		return nodeState{}
	}

	return s.storedNodeState(c)
}

func (s *session) storedNodeState(c *applyConfigCall) nodeState {
	spec, _ := c.Prior.spec()

	return nodeState{
		applied: c.Prior.Applied.Value, nodeID: c.Prior.NodeID.Value, mode: rollout.Mode(c.Prior.Mode.Value),
		hardware: s.hardwareOf(hardware.Get(c.Operation)[onlyNode], spec), changed: changed.Get(c.Operation)[onlyNode],
		pendingReboot: c.Prior.PendingReboot.Value, installation: installations.Get(c.Operation)[onlyNode],
	}
}

// storedRemoval is the machine in state. Credentials that cannot be read yet are the apply's to report.
func (s *session) storedRemoval(c *applyConfigCall) rollout.Removal {
	spec, _ := c.Prior.spec()

	credentials, err := s.storedCredentials(c)
	if err != nil {
		credentials, _ = s.credentials(c.Config.ownCredentials)
	}

	return spec.removal(credentials, s.storedNodeState(c))
}

func (s *session) planNode(ctx context.Context, c *applyConfigCall, wanted plan.Wanted) error {
	wanted.New, wanted.SyncUserManifests = c.Creating(), c.Next.SyncManifests.Value
	wanted.Installed = moved(c) && installedAt.Get(c.Operation) == c.Next.spelled()
	// A create fails unless a control plane answers, so one from before node IDs has been seen too.
	wanted.WasConfigured = !s.currentNodeState(c).takesAnyMachine()
	intent := plan.Intent{Name: applyConfigName, Wanted: []plan.Wanted{wanted}}

	spec, _ := c.Config.spec()
	earlier, _ := c.Prior.spec()
	intent.Wanted[0].UserDisks = spec.editedDisks(earlier)

	if c.Creating() || moved(c) || !c.Config.Mode.IsKnown() || spec.mayChangePendingReboot(wanted.Pending, s.currentNodeState(c)) {
		c.Next.PendingReboot.SetUnknown()
	}

	if c.Prior.PendingReboot.Value {
		warnOfPendingReboot(c.Operation, earlier.address)
	}

	if !c.Creating() {
		intent.Holds = []rollout.Removal{s.storedRemoval(c)}
	}

	if moved(c) {
		intent.Releases, intent.Swaps = []rollout.Removal{s.leftBehind(c)}, true
	}

	err := s.planIntent(ctx, c.Operation, intent)
	if moved(c) && s.planner.MayReset(rosterTicket.Get(c.Operation)) {
		c.Next.DisplacedNode.SetUnknown()
	}

	return err
}

func (s *session) planDestroyApplyConfig(ctx context.Context, c *applyConfigCall) error {
	if spec, _ := c.Prior.spec(); s.leavesCluster(spec) {
		if err := s.awaitCredentials(ctx, c); err != nil {
			return err
		}
	}

	holds := []rollout.Removal{s.storedRemoval(c)}

	return s.planIntent(ctx, c.Operation, plan.Intent{Name: applyConfigName, Releases: holds, Holds: holds, KeyPlan: roster.KeyPlan{Destroys: true}})
}

// wantedConfig patches and validates the config, which write-only HCL gives at plan and apply alone.
func wantedConfig(c *applyConfigCall) (machineconfig.Result, *machineconfig.Config, error) {
	argument, text := "config", c.Config.Config
	if c.Config.ConfigWO.IsSet() {
		argument, text = "config_wo", c.Config.ConfigWO
	}

	if c.Config.Config.IsSet() == c.Config.ConfigWO.IsSet() {
		return machineconfig.Result{}, nil, problem.New(argument, "set exactly one of config and config_wo")
	}

	patched, err := patchForNode(c, argument, text.Value)
	if err != nil {
		return patched, nil, err
	}

	config, err := machineconfig.Parse(patched.Config)

	return patched, config, problem.Blame(argument, err)
}

func (s *session) planConfig(c *applyConfigCall, state nodeState) (machineconfig.Result, *machineconfig.Config, error) {
	patched, config, err := wantedConfig(c)
	if err != nil {
		return patched, nil, err
	}

	if role := c.Config.Role.Value; role != "" && role != string(config.Role()) {
		return patched, nil, problem.New("role", "is %s, but the config is that of a %s; give the config of the right role", role, config.Role())
	}

	if !config.HoldsSecret() && c.Config.ConfigWO.IsSet() {
		c.Warn(problem.New("config_wo", "holds no secret of a cluster to key its digests, so a change to a hidden value is not seen; use config"))
	}

	if !config.HoldsSecret() && keepsOldDigests(c) {
		return patched, config, nil
	}

	s.describeConfig(c, config)

	if c.Next.ConfigDigest.Equal(c.Prior.ConfigDigest) && c.Next.Applied.Equal(c.Prior.Applied) {
		c.Next.Summary = c.Prior.Summary
	}

	if state.applied == "" {
		return patched, config, nil
	}

	return patched, config, checkRoleKept("config", machineconfig.Role(c.Prior.Role.Value), config.Role(), state.applied)
}

func configEdited(c *applyConfigCall) bool {
	return !c.Next.Config.Equal(c.Prior.Config) || !c.Next.Patches.Equal(c.Prior.Patches)
}

// keepsOldDigests holds for the unkeyed digests that 0.4.0 stored, until the config is edited.
func keepsOldDigests(c *applyConfigCall) bool {
	unkeyed := slices.ContainsFunc(slices.Collect(maps.Values(c.Prior.Summary.Value)), machineconfig.IsDigest)

	return unkeyed && c.Prior.Config.IsSet() && !configEdited(c) && attr.FieldsEqual(c.Next.nodeAddress, c.Prior.nodeAddress) &&
		c.Prior.Applied.Equal(c.Prior.ConfigDigest)
}

// describeConfig sets the outputs of a node that holds the config.
func (s *session) describeConfig(c *applyConfigCall, config *machineconfig.Config) {
	m, version := &c.Next, ""
	if config.Role() == machineconfig.ControlPlane {
		version, _ = config.KubernetesVersions()
	}

	m.Role.Set(string(config.Role()))
	m.ConfigDigest.Set(config.Fingerprint())
	m.Applied.Set(config.Fingerprint())
	m.ManifestsVersion.Set(version)
	m.Summary.Set(config.Summarise(machineconfig.View{Visibility: s.visibility, Stored: c.Prior.Summary.Value}))
}

// configPending also goes by the arguments for a config whose digest leaves out the hidden values.
func (s *session) configPending(c *applyConfigCall, spec nodeSpec, config *machineconfig.Config) bool {
	return spec.pending(c.Next.ConfigDigest.Value, s.currentNodeState(c)) || !config.HoldsSecret() && configEdited(c)
}
