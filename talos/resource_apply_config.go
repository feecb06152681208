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
			"Control planes of one cluster change one at a time, however the HCL is written. Another `node` replaces the resource.",
		attributes: managedConnectionAttributes().with(nodeAttributes(), attributes{
			"config":              secret(optionalString("The machine config. Set this or `config_wo`.")),
			"config_wo":           writeOnly(optionalString("Like `config`, but never stored. A change is seen by its digest.")),
			"allow_unknown_kinds": unknownKindsAttribute(),
			"role":                filledIn(optionalString("`controlplane` or `worker`. It follows the config; if set, it must agree.")),

			"summary": output(optionalMap(
				"The patched config as path to value. It makes a plan readable. Values that could be secret are keyed digests.")),
			"config_digest":     outputString("A keyed digest of what the patched config means."),
			"applied":           outputString("What the last refresh or apply found: " + appliedDescription),
			"manifests_version": outputString(manifestsVersionDescription),
		}),
		timeouts:       []string{schema.TimeoutCreate, schema.TimeoutUpdate, schema.TimeoutDelete},
		defaultTimeout: 10 * time.Minute,
		plan:           planApplyConfig,
		create:         applyConfig,
		read:           readApplyConfig,
		update:         applyConfig,
		destroy:        destroyApplyConfig,
		adopt:          adoptApplyConfig,
	}
}

// applyConfig stores nothing when a create fails: a tainted resource would be reset before the retry.
func applyConfig(ctx context.Context, c *call) error {
	spec, err := decodeNode(c.next, "node")
	if err != nil {
		return err
	}

	upgrading := c.prior.isSet("manifests_version") && c.changed("manifests_version")
	if !owesConfig(c, spec) && !upgrading {
		return nil
	}

	change, err := plannedChange(c, spec)
	if err != nil {
		return err
	}

	request := rollout.Request{Changes: []rollout.Change{change}, Timeout: c.timeout(c.operation())}
	if upgrading {
		request.SyncManifests = &change.Member
	}

	report, err := c.coordinator.Apply(ctx, request)
	c.warnAll(report.Warnings)

	if c.creating() {
		c.next.setStr("id", spec.address)
	} else if err != nil && len(report.Outcomes) > 0 {
		c.keepProgress = true
		c.next.setStr("applied", appliedAfter(report.Outcomes[0], c.prior.str("applied"), c.next.str("config_digest")))
		c.next["manifests_version"] = c.prior["manifests_version"]
	}

	return err
}

func readApplyConfig(ctx context.Context, c *call) error {
	spec, specErr := decodeNode(c.prior, "node")
	credentials, err := c.credentialsOf(c.prior)

	var seen rollout.Observation
	if seen.Err = errors.Join(specErr, err); seen.Err == nil {
		seen = rollout.Observe(ctx, []rollout.Member{spec.member(credentials)})[0]
	}

	if seen.Err != nil {
		c.warnUnrefreshed(seen.Err)

		return nil //nolint:nilerr // Unreachable is not deleted.
	}

	if seen.Maintenance {
		c.warnInMaintenance(spec)
	}

	held, _ := spec.held(seen, c.prior.str("config_digest"), c.prior.str("applied"))
	c.next.setStr("applied", held)

	// The summary follows what the node holds, so that the plan shows the way back from a hand edit.
	for _, candidate := range []string{seen.Active, seen.Staged} {
		if config, err := machineconfig.Parse(candidate); candidate != "" && err == nil && config.Fingerprint() == held {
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

	report, err := c.coordinator.Reset(ctx, []rollout.Removal{spec.removal(credentials)}, nil, c.timeout(schema.TimeoutDelete))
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

	return nil
}
