package talos

import (
	"errors"
	"maps"
	"slices"

	"terraform-provider-talos/talos/internal/machineconfig"
)

// render fills in the configs and what follows from them. Each config is made again only when one
// of its own inputs changed, so a new release of the provider changes none.
func (c *cluster) render() error {
	var errs []error
	for _, spec := range roleSpecs {
		errs = append(errs, c.renderRole(spec))
	}

	if err := errors.Join(errs...); err != nil {
		return err
	}

	if err := errors.Join(c.renderNodes(), c.planManifestsVersion()); err != nil {
		return err
	}

	if !c.next.known("control_plane_config", "worker_config", "node_configs") {
		c.next.setUnknown("summary", "applied", "patch_files", "inherited")

		return nil
	}

	c.next.setStrMap("patch_files", c.files)
	c.planInherited()

	if !c.changed("control_plane_config", "worker_config", "node_configs", "applied") && c.prior.isSet("summary") {
		c.next["summary"] = c.prior["summary"]

		return nil
	}

	return c.summarise()
}

func (c *cluster) renderRole(spec roleSpec) error {
	inputs := append([]string{spec.patches}, generationArguments...)
	owner := string(spec.role)

	if !c.next.known(inputs...) || !c.creating() && !c.next.known("secrets") {
		c.next.setUnknown(spec.output)

		return nil
	}

	filesChanged, err := c.keepFileDigests(owner, map[string][]string{
		"config_patch": c.next.strs("config_patch"), spec.patches: c.next.strs(spec.patches),
	})
	if err != nil {
		return err
	}

	if c.prior.isSet(spec.output) && !filesChanged && !c.changed(append(inputs, "secrets")...) {
		c.next[spec.output] = c.prior[spec.output]
		c.warnOfInheritedInputs(spec)

		return nil
	}

	result, err := c.generate(c.next, spec, c.files)
	if err != nil {
		return err
	}

	c.warnProblems(result.Warnings)
	c.next.setStr(spec.output, result.Config)

	if !filesChanged {
		c.warnOfSideEffects(spec)
	}

	return nil
}

// generate makes a role's config from the inputs in o, and notes the files that it read.
func (c *cluster) generate(o object, spec roleSpec, files map[string]string) (machineconfig.Result, error) {
	options, optionsErr := storedOptions(o)
	shared, sharedErr := c.patchesOf(string(spec.role), "config_patch", o.strs("config_patch"), files)
	own, ownErr := c.patchesOf(string(spec.role), spec.patches, o.strs(spec.patches), files)
	secrets, secretsErr := c.secrets()

	if err := errors.Join(optionsErr, sharedErr, ownErr, secretsErr); err != nil {
		return machineconfig.Result{}, err
	}

	return machineconfig.Generate(options, secrets, spec.role, append(shared, own...), patchOptions(o, c.prior.str(spec.output)))
}

func patchOptions(o object, previous string) machineconfig.PatchOptions {
	return machineconfig.PatchOptions{
		AllowUnknownKinds: o.nonEmptyStrs("allow_unknown_kinds"), Previous: previous,
		Docs: o.flag("with_docs"), Examples: o.flag("with_examples"),
	}
}

// patchesOf reads one argument's patches. One that state holds unedited was accepted then, perhaps
// by the laxer tensor5/talos, and is not refused now.
func (c *cluster) patchesOf(owner, argument string, texts []string, files map[string]string) ([]machineconfig.Patch, error) {
	patches, err := readPatches(argument, texts)
	if err != nil {
		return nil, err
	}

	accepted := c.prior.strs(argument)

	for i, patch := range patches {
		patches[i].Tolerant = slices.Contains(accepted, texts[i])

		if path, content := patch.File(); path != "" {
			secrets, err := c.secrets()
			if err != nil {
				return nil, err
			}

			key := owner + "/" + texts[i]
			files[key] = secrets.Digest(content)

			if stored, tracked := c.storedFiles[key]; tracked && stored != files[key] {
				patches[i].Tolerant = false
			}
		}
	}

	return patches, nil
}

// keepFileDigests reads again the files that state has a digest of, and reports whether one changed.
// An inherited config has none: its files may be long gone.
func (c *cluster) keepFileDigests(owner string, arguments map[string][]string) (bool, error) {
	current := map[string]string{}

	for _, argument := range slices.Sorted(maps.Keys(arguments)) {
		tracked := slices.Clone(arguments[argument])
		for i, patchText := range tracked {
			if _, ok := c.storedFiles[owner+"/"+patchText]; !ok {
				tracked[i] = ""
			}
		}

		if _, err := c.patchesOf(owner, argument, tracked, current); err != nil {
			return false, err
		}
	}

	changed := false

	for key, digest := range current {
		c.files[key] = digest
		changed = changed || digest != c.storedFiles[key]
	}

	return changed, nil
}

func (c *cluster) renderNodes() error {
	if !present(c.next["node"]) && !c.next.known("node") {
		c.next.setUnknown("node_configs")

		return nil
	}

	var errs []error

	configs, applied := map[string]string{}, map[string]string{}
	earlier, stored := byAddress(c.nodesOf(c.prior)), c.prior.strMap("node_configs")
	blocks, complete := c.next.blocks("node"), true

	for i, n := range c.nodesOf(c.next) {
		if blocks[i] == nil || !blocks[i].known("role", "config_patch") || !c.next.known(specOf(n.role).output) {
			complete = false

			continue
		}

		complete = complete && blocks[i].known("address")

		config, err := c.renderNode(n, nodeLabel(i, blocks[i].str("address")), earlier[n.address], stored[n.address])
		if err == nil {
			configs[n.address] = config
			applied[n.address], err = c.fingerprint(config)
		}

		errs = append(errs, err)
	}

	c.rendered = configs
	c.next.setStrMap("node_configs", configs)
	c.next.setStrMap("applied", applied)

	if !complete {
		c.next.setUnknown("node_configs")
	}

	return errors.Join(errs...)
}

func (c *cluster) renderNode(n nodeSpec, label string, earlier nodeSpec, stored string) (string, error) {
	owner, argument, output := summarySection(n.address), label+".config_patch", specOf(n.role).output

	filesChanged, err := c.keepFileDigests(owner, map[string][]string{argument: n.patches})
	if err != nil {
		return "", err
	}

	if stored != "" && !filesChanged && !c.changed(output, "allow_unknown_kinds") &&
		earlier.role == n.role && slices.Equal(earlier.patches, n.patches) {
		return stored, nil
	}

	base := c.next.str(output)
	if len(n.patches) == 0 {
		return base, nil
	}

	patches, err := c.patchesOf(owner, argument, n.patches, c.files)
	if err != nil {
		return "", err
	}

	// The role's config has passed, so whatever fault it has is an inherited one.
	options := patchOptions(c.next, base)
	options.ConfigArgument = label
	result, err := machineconfig.ApplyPatches(base, patches, options)
	c.warnProblems(result.Warnings)

	return result.Config, err
}

func (c *cluster) fingerprint(config string) (string, error) {
	parsed, err := c.parse(config)
	if err != nil {
		return "", err
	}

	return parsed.Fingerprint(), nil
}

func (c *cluster) planManifestsVersion() error {
	if !c.next.known("control_plane_config") {
		c.next.setUnknown("manifests_version")

		return nil
	}

	// Only a rollout can leave it behind, so without nodes an unchanged config need not be parsed.
	if !c.changed("control_plane_config") && !c.next.isSet("node") {
		return nil
	}

	config, err := c.parse(c.next.str("control_plane_config"))
	if err == nil {
		version, _ := config.KubernetesVersions()
		c.next.setStr("manifests_version", version)
	}

	return err
}
