package provider

import (
	"context"
	"errors"
	"slices"
	"time"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/genconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/problem"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/internal/sdkserver"
)

type genConfigModel struct {
	genconfig.State
	pendingRemovals

	ID      attr.String          `attr:"id"`
	Nodes   attr.Of[[]nodeBlock] `attr:"node"`
	NodeIDs attr.Map             `attr:"node_ids"`

	PendingReboot attr.List `attr:"pending_reboot"`

	SyncManifests attr.Bool `attr:"sync_manifests"`
}

type nodeBlock struct {
	genconfig.Node
	nodeOptions
}

func (m genConfigModel) allPatches() (texts []string, key string) {
	texts = slices.Concat(m.Patches.Value, m.ControlPlanePatches.Value, m.WorkerPatches.Value)
	for _, block := range m.Nodes.Value {
		texts = append(texts, block.Patches.Value...)
	}

	return texts, m.Secrets.Value
}

type genConfigCall = sdkserver.Call[genConfigModel]

func (s *session) genConfigResource() sdkserver.Resource[genConfigModel] {
	return onRoster(s, watchPatchFiles(sdkserver.Resource[genConfigModel]{
		Description: "Makes a cluster's secrets once and its machine configs from them, as `talosctl gen config` does. " +
			"With `node` blocks it also applies them, and re-applies them when they change. No argument replaces it.",
		Schema:      genConfigSchema(),
		Timeouts:    sdkserver.Timeouts{Create: true, Update: true, Delete: true, Default: 10 * time.Minute},
		Plan:        s.onCluster((*cluster).plan),
		PlanDestroy: s.onCluster((*cluster).planDestroy),
		Create:      s.onCluster((*cluster).create),
		Read:        s.onCluster((*cluster).read),
		Update:      s.onCluster((*cluster).update),
		Delete:      s.onCluster((*cluster).destroy),
		Import: func(ctx context.Context, call *genConfigCall, id string) error {
			return s.onCluster(func(c *cluster, ctx context.Context) error { return c.importState(ctx, id) })(ctx, call)
		},
		Upgraders: []sdkserver.Upgrader[genConfigModel]{{Stored: genConfigTypeV0(), Upgrade: upgradeGenConfigV0}},
	}))
}

func (c *cluster) plan(ctx context.Context) error {
	if err := c.checkNodes(); err != nil {
		return err
	}

	if err := c.generator.Plan(c.Config.State); err != nil {
		return err
	}

	prior, next := c.Prior, &c.Next

	if c.Creating() && next.Nodes.IsSet() {
		next.Applied.SetUnknown()
	}

	switch {
	case c.Replacing() && !next.WithSecrets.IsSet():
		c.Warnf("talos_gen_config: a replacement makes new secrets, and discards those of cluster %q\n%s", next.ClusterName.Value, noRotation)
	case !next.WithSecrets.IsKnown() && prior.Secrets.IsSet():
		c.Warn(problem.New("with_secrets", "is known only after apply, which fails if it holds other CAs or keys, as that of a replaced "+
			"talos_gen_secrets does\n%s", noRotation))
	case !c.Creating() && next.ClusterEndpoint.IsKnown() && !next.ClusterEndpoint.Equal(prior.ClusterEndpoint):
		c.Warn(problem.New("cluster_endpoint", "changes; %s", rollout.StaleKubeconfig))
	}

	if c.Creating() && !next.WithSecrets.IsSet() {
		c.findKeyCopies(c.Operation)
	}

	c.Next.pendingRemovals = pendingRemovals{}
	if next.SyncManifests.Value && next.Nodes.IsKnown() && !next.Nodes.IsSet() {
		c.Warn(problem.New("sync_manifests", "does nothing without node blocks; set it on the control planes' talos_apply_config"))
	}

	if err := errors.Join(c.lendCredentials(), c.planRotation(ctx)); err != nil {
		return err
	}

	c.planNodeIDs()

	return c.planNodes(ctx)
}

// create fails for a node only where no secret is new and no control plane awaits its bootstrap: it would store nothing.
func (c *cluster) create(ctx context.Context) error {
	if err := c.generator.Create(c.now()); err != nil {
		return err
	}

	c.generator.Warnings = nil         // The plan has shown these.
	c.Warn(c.generator.EmptySecrets()) // The plan may not have known this one.

	defer c.copyKeys(ctx, c.Operation, c.Next.Secrets.Value, !c.Next.WithSecrets.IsSet())()

	_, err := c.configureNodes(ctx, nil)
	if err == nil || c.Next.WithSecrets.IsSet() && !c.Next.RotateCA.IsSet() && !slices.ContainsFunc(c.after, nodeSpec.isControlPlane) {
		return err
	}

	c.noteUninstalled(err)
	for _, trouble := range problem.Split(err) {
		c.Warnf("%w\nThe secrets and configs are stored. The next apply tries this node again.", trouble)
	}

	return nil
}

func (c *cluster) read(ctx context.Context) error {
	if !c.Prior.Secrets.IsSet() {
		return nil // The plan says how to recover.
	}

	// A file that with_secrets reads is the user's.
	if !c.Prior.WithSecrets.IsSet() {
		c.copies.remove(c.Prior.Secrets)
	}

	c.Warn(c.generator.RenewIfDue(c.now()))
	c.offers.add(c.Next.Certificate())
	c.Warn(c.observeNodes(ctx))
	c.generator.Respell()
	c.coordinator.Roster.FoundKeys(c.keys()) // Last, as its plan is to follow at once.

	return nil
}

// update takes the configs from the plan, which Terraform has just made again with every input known.
// Only the first phase of a rotation leaves them to it.
func (c *cluster) update(ctx context.Context) error {
	if err := c.generator.Update(c.Config.State, c.now()); err != nil {
		return err
	}

	if err := c.removePendingDead(ctx); err != nil {
		return err
	}

	c.KeepProgress = true
	c.noteUninstalled(nil) // An update reports them itself.

	moves := c.possibleMoves(c.Next.NodeConfigs.Value)
	absent, err := c.configureNodes(ctx, moves)

	return c.removeNodes(ctx, moves, absent, err)
}

func (c *cluster) destroy(ctx context.Context) error {
	_, err := c.resetNodes(ctx, c.before, nil)

	return err
}

func (c *cluster) importState(ctx context.Context, id string) error {
	_, machine, err := c.importedMachine(id)
	if err != nil {
		return err
	}

	active, err := ask(ctx, machine, importLimit, (*node.Client).ActiveConfig)
	if err != nil {
		return err
	}

	return c.generator.Import(machine.Target, active, c.now())
}
