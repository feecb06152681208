package genconfig

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/problem"
)

// render fills in the configs and what follows from them. Each config is made again only when one
// of its own inputs changed, so a new release of the provider changes none.
func (g *Generator) render() error {
	prior, next := g.Prior, g.Next

	if err := errors.Join(g.renderRole(machineconfig.ControlPlane), g.renderRole(machineconfig.Worker)); err != nil {
		return err
	}

	if err := errors.Join(g.renderNodes(), g.planManifestsVersion()); err != nil {
		return err
	}

	if !attr.Known(next.ControlPlaneConfig, next.WorkerConfig, next.NodeConfigs) {
		attr.SetUnknown(&next.Summary, &next.Applied, &next.PatchFiles, &next.Inherited)

		return nil
	}

	next.PatchFiles.Set(g.files)
	g.planInherited()

	if !g.roleConfigsChanged() && next.NodeConfigs.Equal(prior.NodeConfigs) && next.Applied.Equal(prior.Applied) && prior.Summary.IsSet() {
		next.Summary = prior.Summary

		return nil
	}

	return g.Summarise()
}

func (g *Generator) optionsChanged() bool {
	return !attr.FieldsEqual(g.Next.Options, g.Prior.Options) || !g.Next.ConfigFormat.Equal(g.Prior.ConfigFormat)
}

func (g *Generator) configChanged(role machineconfig.Role) bool {
	return !g.Next.of(role).config.Equal(*g.Prior.of(role).config)
}

func (g *Generator) roleConfigsChanged() bool { return slices.ContainsFunc(roles, g.configChanged) }

func (g *Generator) renderRole(role machineconfig.Role) error {
	prior, next := g.Prior.of(role), g.Next.of(role)

	hasSecrets := g.Next.Secrets.IsKnown() || g.creating || g.drafting
	if !attr.FieldsKnown(g.Next.Options) || !attr.Known(next.patches, g.Next.ConfigFormat) || !hasSecrets {
		next.config.SetUnknown()

		return errors.Join(CheckPatches("config_patch", g.Next.Patches, g.Prior.Patches, g.Next.AllowUnknownKinds),
			CheckPatches(next.patchesName, next.patches, prior.patches, g.Next.AllowUnknownKinds))
	}

	filesChanged, err := g.keepFileDigests(string(role), g.rolePatches(g.Next.State, role)...)
	if err != nil {
		return err
	}

	edited := g.optionsChanged() || !next.patches.Equal(prior.patches) || !g.Next.Secrets.Equal(g.Prior.Secrets)
	if prior.config.IsSet() && !filesChanged && !edited {
		*next.config = *prior.config
		g.warnOfKeptConfig(role)

		return nil
	}

	result, err := g.generate(g.Next.State, role, g.files)
	if err != nil {
		return err
	}

	g.warnProblems(result.Warnings)
	next.config.Set(result.Config)

	if !filesChanged {
		g.warnOfSideEffects(role)
	}

	return nil
}

// generate makes a role's config from the inputs in s, and notes the files that it read.
func (g *Generator) generate(s *State, role machineconfig.Role, files map[string]string) (machineconfig.Result, error) {
	options, optionsErr := s.generatorOptions()
	patches, patchesErr := g.readPatches(string(role), files, g.rolePatches(s, role)...)
	secrets, secretsErr := g.loadSecrets()

	if err := errors.Join(optionsErr, patchesErr, secretsErr); err != nil {
		return machineconfig.Result{}, err
	}

	patchOptions := s.forPatches(g.Prior.of(role).config.Value)
	patchOptions.Tolerant = g.stateless

	return machineconfig.Generate(options, secrets, role, patches, patchOptions)
}

func (g *Generator) renderNodes() error {
	if g.Next.nodesUnknown() {
		g.Next.NodeConfigs.SetUnknown()

		return nil
	}

	var errs []error

	configs, applied, earlier, complete := map[string]string{}, map[string]string{}, map[string]Node{}, true

	for _, n := range g.Prior.Nodes.Value {
		earlier[n.Address.Value] = n
	}

	for i, n := range g.Next.Nodes.Value {
		address := n.Address.Value
		if !attr.Known(n.Role, n.Patches, n.Image, g.Next.of(n.role()).config) {
			complete = false
			errs = append(errs, CheckPatches(NodeLabel(i, address)+".config_patch", n.Patches, earlier[address].Patches, g.Next.AllowUnknownKinds))

			continue
		}

		complete = complete && n.Address.IsKnown()

		config, err := g.renderNode(n, NodeLabel(i, address), earlier[address])
		if err == nil {
			configs[address] = config
			applied[address], err = g.Fingerprint(config)
		}

		errs = append(errs, err)
	}

	g.drafts = configs
	g.Next.NodeConfigs.Set(configs)
	g.Next.Applied.Set(applied)

	if !complete {
		g.Next.NodeConfigs.SetUnknown()
	}

	return errors.Join(errs...)
}

func (g *Generator) renderNode(n Node, label string, earlier Node) (string, error) {
	owner, list := summarySection(n.Address.Value), patchList{label + ".config_patch", n.Patches.Value, earlier.Patches.Value}

	filesChanged, err := g.keepFileDigests(owner, list)
	if err != nil {
		return "", err
	}

	edited := !n.Role.Equal(earlier.Role) || !n.Patches.Equal(earlier.Patches) || !n.Image.Equal(earlier.Image) ||
		!g.Next.AllowUnknownKinds.Equal(g.Prior.AllowUnknownKinds)
	if stored := g.Prior.NodeConfigs.Value[n.Address.Value]; stored != "" && !filesChanged && !edited && !g.configChanged(n.role()) {
		g.warnOfMistakes(list.argument, stored, g.Next.of(n.role()).config.Value)

		return stored, nil
	}

	config, err := g.patchNode(n, label, owner, list)
	if err != nil || !n.Image.IsSet() {
		return config, err
	}

	parsed, err := g.Parse(config)
	if err == nil {
		config, err = parsed.WithInstallImage(n.Image.Value)
	}

	return config, problem.Blame(label+".image", err)
}

func (g *Generator) patchNode(n Node, label, owner string, list patchList) (string, error) {
	base := g.Next.of(n.role()).config.Value
	if !n.Patches.IsSet() {
		return base, nil
	}

	patches, patchesErr := g.readPatches(owner, g.files, list)
	parsed, err := g.Parse(base)

	if err := errors.Join(patchesErr, problem.Blame(label, err)); err != nil {
		return "", err
	}

	// The role's config has passed, so whatever fault it has is an inherited one.
	options := g.Next.forPatches(base)
	options.ConfigArgument, options.Checked = label, true
	result, err := parsed.Patch(patches, options)
	g.warnProblems(result.Warnings)

	return result.Config, err
}

// NodeLabel names a block in messages by its address, which is easier to find than its position.
func NodeLabel(index int, address string) string {
	if strings.TrimSpace(address) == "" {
		return problem.Index("node", index)
	}

	return fmt.Sprintf("node[%q]", address)
}

func (g *Generator) planManifestsVersion() error {
	next := g.Next
	if !next.ControlPlaneConfig.IsKnown() {
		next.ManifestsVersion.SetUnknown()

		return nil
	}

	// Only a rollout can leave it behind, so without nodes an unchanged config need not be parsed.
	if !g.configChanged(machineconfig.ControlPlane) && !next.Nodes.IsSet() {
		return nil
	}

	config, err := g.Parse(next.ControlPlaneConfig.Value)
	if err == nil {
		version, _ := config.KubernetesVersions()
		next.ManifestsVersion.Set(version)
	}

	return err
}
