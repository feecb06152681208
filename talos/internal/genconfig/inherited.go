package genconfig

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/problem"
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
func (g *Generator) recoveredConfig() *machineconfig.Config {
	text, _, _ := machineconfig.Dereference(g.Next.WithSecrets.Value) // Reading the secrets has had its error.
	config, err := g.Parse(text)
	if g.creating || err != nil || config.MachineCA() == "" {
		return nil
	}

	return config
}

// offDefaultArguments lists the arguments whose value would change if the HCL left them out.
func (s *State) offDefaultArguments() []string {
	var names []string

	fields, defaults := attr.Fields(s), attr.Fields(new(Defaults()))

	for _, name := range slices.Sorted(maps.Keys(defaults)) {
		if !defaults[name].IsNull() && !fields[name].Same(defaults[name]) {
			names = append(names, name)
		}
	}

	return names
}

// planInherited drops what is no longer inherited. That alone is never worth an update.
func (g *Generator) planInherited() {
	inherited := slices.Clone(g.Prior.Inherited.Value)

	if g.optionsChanged() || g.roleConfigsChanged() || !g.Next.Nodes.Equal(g.Prior.Nodes) || !g.Next.Persist.Equal(g.Prior.Persist) {
		written := attr.Fields(&g.written)

		inherited = slices.DeleteFunc(inherited, func(name string) bool {
			if role := machineconfig.Role(name); slices.Contains(roles, role) {
				return g.configChanged(role)
			}

			return name == inheritedByImport || written[name] != nil && !written[name].IsNull()
		})
	}

	g.Next.Inherited.Set(inherited)
}

// warnOfKeptConfig tells of the old inputs that today's rules would refuse.
func (g *Generator) warnOfKeptConfig(role machineconfig.Role) {
	if kept := g.Next.of(role); !slices.Contains(g.Prior.Inherited.Value, string(role)) {
		g.warnOfMistakes(kept.configName, kept.config.Value, "")

		return
	}

	result, err := g.generate(g.Next.State, role, map[string]string{})
	g.warnProblems(result.Warnings)

	for _, fault := range problem.Split(err) {
		g.warnf("%w\nThe stored configs are kept as they are. Fix this before the next edit.", fault)
	}
}

// storedConfig is nil where state has no readable config of the role, and with_secrets brings none back.
func (g *Generator) storedConfig(role machineconfig.Role) *machineconfig.Config {
	switch stored := g.Prior.of(role).config; {
	case stored.IsSet():
		config, _ := g.Parse(stored.Value)

		return config
	case role == machineconfig.ControlPlane:
		return g.recoveredConfig()
	default:
		return nil
	}
}

// warnOfSideEffects lists what regenerating changes besides the edit: where the stored config
// differs from what its own stored inputs give today.
func (g *Generator) warnOfSideEffects(role machineconfig.Role) {
	stored := g.storedConfig(role)
	if stored == nil {
		return
	}

	planned, err := g.Parse(g.Next.of(role).config.Value)
	if err != nil {
		return
	}

	paths := stored.ChangedPaths(planned)

	rotating := g.rotates() || g.secrets.Phase() != machineconfig.NoPhase
	if rotating {
		paths = slices.DeleteFunc(paths, caPaths.MatchString)
	}

	// When the stored inputs no longer generate, every change is listed.
	if result, err := g.generate(g.Prior.State, role, map[string]string{}); err == nil && (rotating || g.Next.Secrets.Equal(g.Prior.Secrets)) {
		if unedited, err := g.Parse(result.Config); err == nil {
			unasked := stored.ChangedPaths(unedited)
			paths = slices.DeleteFunc(paths, func(path string) bool { return !slices.Contains(unasked, path) })
		}
	}

	if len(paths) > 0 {
		g.warnf("%s: generating it again changes more than this edit\n"+
			"The stored config was made by an earlier generator, or never followed an earlier edit. This changes too:\n\n%s",
			g.Next.of(role).configName, describeChanges(paths, stored, planned))
	}
}

func describeChanges(paths []string, from, to *machineconfig.Config) string {
	before, after := from.Summary(), to.Summary()
	lines := make([]string, len(paths))

	for i, path := range paths {
		lines[i] = fmt.Sprintf("  %s: %s -> %s", path, cmp.Or(before[path], machineconfig.Absent), cmp.Or(after[path], machineconfig.Absent))
	}

	return strings.Join(lines, "\n")
}
