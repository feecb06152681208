package talos

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/rollout"
)

func applyConfigResource() resourceType {
	return resourceType{
		description: "Keeps one node on a machine config, as `talosctl apply-config` does. A node that already has it is left alone. " +
			"Control planes of one cluster change one at a time, however the HCL is written. With another `node`, the apply finds out " +
			"whether that is another machine, and only then treats the old one as removed.",
		attributes: managedConnectionAttributes().with(nodeAttributes(), attributes{
			"config":              secret(optionalString("The machine config. Set this or `config_wo`.")),
			"config_wo":           writeOnly(optionalString("Like `config`, but never stored. A change is seen by its digest.")),
			"allow_unknown_kinds": unknownKindsAttribute(),
			"role":                filledIn(optionalString("`controlplane` or `worker`. It follows the config; if set, it must agree.")),

			"summary": output(optionalMap(
				"The patched config as path to value. It makes a plan readable. Values that could be secret are keyed digests.")),
			"config_digest":     outputString("A keyed digest of what the patched config means."),
			"applied":           outputString("What the last refresh or apply found: " + appliedDescription),
			"node_id":           outputString("What the last refresh or apply found: " + nodeIDDescription),
			"manifests_version": outputString(manifestsVersionDescription),
		}),
		timeouts:       []string{schema.TimeoutCreate, schema.TimeoutUpdate, schema.TimeoutDelete},
		defaultTimeout: 10 * time.Minute,
		plan:           planApplyConfig,
		planDestroy:    planDestroyApplyConfig,
		create:         applyConfig,
		read:           readApplyConfig,
		update:         applyConfig,
		destroy:        destroyApplyConfig,
		adopt:          adoptApplyConfig,
	}
}

// applyConfig stores nothing when a create fails: a tainted resource would be reset before the retry. Nor does a
// change of address until the old machine is dealt with, so that the retry knows both.
func applyConfig(ctx context.Context, c *call) error {
	spec, specErr := decodeNode(c.next, "node")
	patched, config, configErr := wantedConfig(c)

	if err := errors.Join(specErr, configErr); err != nil {
		return err
	}

	upgrading := c.prior.isSet("manifests_version") && c.changed("manifests_version")
	if !owesConfig(c, spec, config) && !upgrading {
		return nil
	}

	if config.Fingerprint() != c.next.str("config_digest") {
		return problemf("config_patch", "a file changed after the plan was made; plan again")
	}

	credentials, err := c.credentialsOf(c.config)
	if err != nil {
		return err
	}

	spec.role = config.Role()
	state := c.nodeState()
	change := spec.change(credentials, patched.Config, state)
	change.From = c.movedFrom(spec)

	for _, address := range c.talosconfigEndpoints() {
		change.Signers = append(change.Signers, rollout.Member{Target: node.Direct(address), Credentials: credentials})
	}

	request := rollout.Request{Changes: []rollout.Change{change}, Timeout: c.timeout(c.operation())}
	if upgrading {
		request.SyncManifests = &change.Member
	}

	report, err := c.coordinator.Apply(ctx, request)
	c.record(report)

	state = state.after(report.Outcomes[0], report.Machines[0], c.next.str("config_digest"))
	c.next.setStr("applied", state.applied)
	c.next.setStr("node_id", state.nodeID)

	switch {
	case c.creating():
		c.next.setStr("id", spec.address)
	case c.movedToAnotherNode() && err == nil:
		err = resetLeftBehind(ctx, c, rollout.Kept{Member: spec.member(credentials, state), Role: config.Role()})
	case !c.movedToAnotherNode() && err != nil:
		c.keepProgress = true
		c.next["manifests_version"] = c.prior["manifests_version"]
	}

	return err
}

func resetLeftBehind(ctx context.Context, c *call, successor rollout.Kept) error {
	removal := c.leftBehind()
	if removal.Wipe == "" || removal.NodeID != "" && removal.NodeID == successor.NodeID {
		return nil
	}

	// Terraform destroys a machine that it replaces before it updates what refers to it.
	if c.notes.Answered && removal.Role == machineconfig.Worker {
		if seen := rollout.Observe(ctx, []rollout.Member{removal.Member})[0]; node.Is(seen.Err, node.Unreachable) {
			c.warnf("node %s: was not reset, because it has stopped answering since the plan; it is assumed to be destroyed", removal.Target)

			return nil
		}
	}

	report, err := c.coordinator.Reset(ctx, rollout.ResetRequest{
		Removals: []rollout.Removal{removal}, Kept: []rollout.Kept{successor}, Swap: true, Timeout: c.timeout(schema.TimeoutDelete),
	})
	c.warnAll(report.Warnings)

	return err
}

func readApplyConfig(ctx context.Context, c *call) error {
	spec, specErr := decodeNode(c.prior, "node")
	credentials, err := c.credentialsOf(c.prior)
	state := c.storedNodeState()
	member := spec.member(credentials, state)

	c.coordinator.Refreshed([]rollout.Removal{spec.removal(credentials, state)})

	var seen rollout.Observation

	if seen.Err = errors.Join(specErr, err); seen.Err == nil {
		seen = rollout.Observe(ctx, []rollout.Member{member})[0]
	}

	state, _ = c.refreshNode(ctx, spec, member, state, seen, c.prior.str("config_digest"))
	c.next.setStr("applied", state.applied)
	c.next.setStr("node_id", state.nodeID)
	c.notes.setFailure("", state.failure)
	c.notes.Answered = seen.Err == nil

	// The summary follows what the node holds, so that the plan shows the way back from a hand edit.
	for _, candidate := range []string{seen.Active, seen.Staged} {
		config, err := machineconfig.Parse(candidate)
		if candidate != "" && err == nil && (config.Fingerprint() == state.applied || state.applied == appliedReplaced) {
			c.next.setStrMap("summary", config.Summary())
		}
	}

	return nil
}

func destroyApplyConfig(ctx context.Context, c *call) error {
	if !c.prior.flag("reset_on_destroy") {
		return nil
	}

	spec, specErr := decodeNode(c.prior, "node")
	credentials, err := c.credentialsOf(c.prior)

	if err := errors.Join(specErr, err); err != nil {
		return errors.Join(err, problemf("reset_on_destroy", "node %s was not reset; to skip the reset, apply reset_on_destroy = false", spec.address))
	}

	report, err := c.coordinator.Reset(ctx, rollout.ResetRequest{
		Removals: []rollout.Removal{spec.removal(credentials, c.storedNodeState())}, Replaced: c.notes.Created,
		Timeout: c.timeout(schema.TimeoutDelete),
	})
	c.warnAll(report.Warnings)

	return err
}

func adoptApplyConfig(ctx context.Context, c *call, id string) error {
	member, err := c.adoptNode(id)
	if err != nil {
		return err
	}

	active, err := ask(ctx, member, importLimit, (*node.Client).ActiveConfig)
	if err != nil {
		return err
	}

	config, err := machineconfig.Parse(active)
	if err != nil {
		return err
	}

	// The config itself is not stored: the HCL may mean to keep it out of state.
	c.next.setStr("id", c.next.str("node"))
	describeConfig(c.next, config)

	nodeID, err := ask(ctx, member, importLimit, (*node.Client).Identity)
	c.next.setStr("node_id", nodeID)

	return err
}
