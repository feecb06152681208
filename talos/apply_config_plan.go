package talos

import (
	"context"
	"errors"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/rollout"
)

var configInputs = []string{"config", "config_wo", "config_patch", "allow_unknown_kinds"}

func planApplyConfig(ctx context.Context, c *call) error {
	spec, err := decodeNode(c.config, "node")
	if err := errors.Join(err, c.checkConnection()); err != nil {
		return err
	}

	if c.config.isSet("talos_config_wo") && !c.hasCredentials() {
		c.warn(problemf("talos_config_wo", "is gone after the apply; give the provider credentials too, for drift detection and reset_on_destroy"))
	}

	if c.movedToAnotherNode() {
		return planReplacement(c)
	}

	if !c.config.known(configInputs...) {
		c.next.setUnknown("summary", "config_digest", "applied", "manifests_version")

		if c.config.isNull("role") && (c.creating() || c.prior.str("applied") == appliedNothing) {
			c.next.setUnknown("role")
		}

		return nil
	}

	patched, err := planConfig(c)
	if err != nil || !owesConfig(c, spec) {
		return err
	}

	c.warnProblems(patched.Warnings)

	return previewConfig(ctx, c, spec, patched.Config)
}

// planReplacement has no more to do: Terraform plans the new resource by itself.
func planReplacement(c *call) error {
	c.replacedBy = addressArguments

	if earlier, err := decodeNode(c.prior, "node"); err == nil && earlier.reset {
		c.warnf("node %s: is replaced by another node, so it will be reset, which wipes it (%s)", earlier.address, earlier.wipe)
	}

	return nil
}

// wantedConfig patches and validates the config, which write-only HCL gives at plan and apply alone.
func wantedConfig(c *call) (machineconfig.Result, *machineconfig.Config, error) {
	argument := "config"
	if c.config.isSet("config_wo") {
		argument = "config_wo"
	}

	if c.config.isSet("config") == c.config.isSet("config_wo") {
		return machineconfig.Result{}, nil, problemf(argument, "set exactly one of config and config_wo")
	}

	patched, err := patchedConfig(c.config, argument, c.prior.str("config"))
	if err != nil {
		return patched, nil, err
	}

	config, err := machineconfig.Parse(patched.Config)

	return patched, config, blame(argument, err)
}

func planConfig(c *call) (machineconfig.Result, error) {
	patched, config, err := wantedConfig(c)
	if err != nil {
		return patched, err
	}

	if role := c.config.str("role"); role != "" && role != string(config.Role()) {
		return patched, problemf("role", "is %s, but the config is that of a %s; give the config of the right role", role, config.Role())
	}

	describeConfig(c.next, config)

	if !c.changed("config_digest", "applied") {
		c.next["summary"] = c.prior["summary"]
	}

	return patched, checkRoleKept("config", machineconfig.Role(c.prior.str("role")), config.Role(), c.prior.str("applied"))
}

// describeConfig sets the outputs of a node that holds the config.
func describeConfig(o object, config *machineconfig.Config) {
	version := ""
	if config.Role() == machineconfig.ControlPlane {
		version, _ = config.KubernetesVersions()
	}

	o.setStr("role", string(config.Role()))
	o.setStr("config_digest", config.Fingerprint())
	o.setStr("applied", config.Fingerprint())
	o.setStr("manifests_version", version)
	o.setStrMap("summary", config.Summary())
}

func owesConfig(c *call, spec nodeSpec) bool {
	return spec.owes(c.next.str("config_digest"), c.prior.str("applied"), rollout.Mode(c.prior.str("mode")))
}

// previewConfig dials only when all is known. Credentials that cannot be read yet are the apply's to report.
func previewConfig(ctx context.Context, c *call, spec nodeSpec, config string) error {
	credentials, err := c.credentialsOf(c.config)
	if reachable := err == nil && c.connectionKnown() && c.config.known("mode", "insecure", "cert_fingerprint"); !reachable {
		return nil
	}

	change := spec.change(credentials, config, c.prior.str("applied"))
	change.MayBeAbsent = c.creating()

	warnings, err := rollout.Preview(ctx, []rollout.Change{change})
	c.warnAll(warnings)

	return err
}

// plannedChange makes the config again, and holds it to what the plan showed.
func plannedChange(c *call, spec nodeSpec) (rollout.Change, error) {
	patched, config, configErr := wantedConfig(c)
	credentials, err := c.credentialsOf(c.config)

	if err := errors.Join(configErr, err); err != nil {
		return rollout.Change{}, err
	}

	if config.Fingerprint() != c.next.str("config_digest") {
		return rollout.Change{}, problemf("config_patch", "a file changed after the plan was made; plan again")
	}

	return spec.change(credentials, patched.Config, c.prior.str("applied")), nil
}
