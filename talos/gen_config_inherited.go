package talos

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"terraform-provider-talos/talos/internal/machineconfig"
)

// inheritedByImport stands in `inherited` from an import until the first apply that follows it.
const inheritedByImport = "import"

var errSecretsLost = errors.New(`this talos_gen_config has lost its configs and secrets: tensor5/talos v0.3.0 erased them on an update
New secrets would lock you out of the running cluster, so none are made. Get the old control plane config in one of these ways:

  from a root output:  terraform output -raw control_plane_config > controlplane.yaml
  from an older state: terraform output -state=terraform.tfstate.backup -raw control_plane_config > controlplane.yaml
  from a node:         talosctl -n NODE get machineconfig v1alpha1 -o jsonpath='{.spec}' > controlplane.yaml

Without such an output, copy the attribute control_plane_config out of the older state.
Then add with_secrets = file("controlplane.yaml") to the resource, and apply`)

// recoveredConfig is the control plane config that with_secrets brings back to wiped state, if it is one.
func (c *cluster) recoveredConfig() *machineconfig.Config {
	config, err := c.parse(c.next.str("with_secrets"))
	if c.creating() || err != nil || config.MachineCA() == "" {
		return nil
	}

	return config
}

// planInherited drops what is no longer inherited. That alone is never worth an update.
func (c *cluster) planInherited() {
	inherited := c.prior.strs("inherited")

	if c.changed(generationArguments...) || c.changed("control_plane_config", "worker_config", "node", "persist") {
		inherited = slices.DeleteFunc(inherited, func(name string) bool {
			for _, spec := range roleSpecs {
				if name == string(spec.role) {
					return c.changed(spec.output)
				}
			}

			return name == inheritedByImport || !c.config.isNull(name)
		})
	}

	c.next.setStrs("inherited", inherited)
}

// warnOfInheritedInputs tells of the old inputs that today's rules would refuse.
func (c *cluster) warnOfInheritedInputs(spec roleSpec) {
	if !slices.Contains(c.prior.strs("inherited"), string(spec.role)) {
		return
	}

	result, err := c.generate(c.next, spec, map[string]string{})
	c.warnProblems(result.Warnings)

	for _, problem := range split(err) {
		c.warnf("%w\nThe stored configs are kept as they are. Mend this before the next edit.", problem)
	}
}

// warnOfSideEffects lists what regenerating changes besides the edit: where the stored config
// differs from what its own stored inputs give today.
func (c *cluster) warnOfSideEffects(spec roleSpec) {
	stored, err := c.parse(c.prior.str(spec.output))
	if !c.prior.isSet(spec.output) && spec == controlPlaneSpec {
		stored, err = c.recoveredConfig(), nil
	}

	if stored == nil || err != nil || c.creating() || !c.prior.isSet(spec.output) && spec != controlPlaneSpec {
		return
	}

	planned, err := c.parse(c.next.str(spec.output))
	if err != nil {
		return
	}

	paths := stored.ChangedPaths(planned)

	// When the stored inputs no longer generate, every change is listed.
	if result, err := c.generate(c.prior, spec, map[string]string{}); err == nil && !c.changed("secrets") {
		if unedited, err := c.parse(result.Config); err == nil {
			unasked := stored.ChangedPaths(unedited)
			paths = slices.DeleteFunc(paths, func(path string) bool { return !slices.Contains(unasked, path) })
		}
	}

	if len(paths) > 0 {
		c.warnf("%s: generating it again changes more than this edit\n"+
			"The stored config was made by an earlier generator, or never followed an earlier edit. This changes too:\n\n%s",
			spec.output, describeChanges(paths, stored, planned))
	}
}

func describeChanges(paths []string, from, to *machineconfig.Config) string {
	before, after := from.Summary(), to.Summary()
	lines := make([]string, len(paths))

	for i, path := range paths {
		lines[i] = fmt.Sprintf("  %s: %s -> %s", path, cmp.Or(before[path], absent), cmp.Or(after[path], absent))
	}

	return strings.Join(lines, "\n")
}
