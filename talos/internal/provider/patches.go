package provider

import (
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/genconfig"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/problem"
	"terraform-provider-talos/talos/internal/sdkserver"
)

// patchesAttribute is sensitive because patches hold passwords and keys; `summary` shows their effect.
func patchesAttribute(purpose string) *schema.Schema {
	return secret(optionalList(purpose + " Each is a strategic merge or JSON6902 patch, inline or as `@file`."))
}

func unknownKindsAttribute() *schema.Schema {
	return optionalList("Kinds of documents from a Talos after 1.14. An unknown kind passes unchecked, and a known one keeps its unknown keys.")
}

// patchArguments are those of a type that patches a given config.
type patchArguments struct {
	Patches           attr.List `attr:"config_patch"`
	AllowUnknownKinds attr.List `attr:"allow_unknown_kinds"`
}

// apply patches a config. The accepted patches are those that passed earlier and are unedited.
func (p patchArguments) apply(config string, options machineconfig.PatchOptions, accepted []string) (machineconfig.Result, error) {
	patches, err := genconfig.ReadPatches("config_patch", p.Patches.Value)
	if err != nil {
		return machineconfig.Result{}, err
	}

	for i, text := range p.Patches.Value {
		patches[i].Tolerant = slices.Contains(accepted, text)
	}

	options.AllowUnknownKinds = attr.NonEmpty(p.AllowUnknownKinds)

	return machineconfig.ApplyPatches(config, patches, options)
}

// patch applies the patches, and then names the image in the config.
func (m applyConfigModel) patch(config string, options machineconfig.PatchOptions, accepted []string) (machineconfig.Result, error) {
	result, err := m.apply(config, options, accepted)
	if err != nil || !m.Image.IsSet() {
		return result, err
	}

	patched, err := machineconfig.Parse(result.Config)
	if err == nil {
		result.Config, err = patched.WithInstallImage(m.Image.Value)
	}

	return result, problem.Blame("image", err)
}

// patchForNode gives the config of a talos_apply_config. A mistake in an input that is unedited stays a warning.
func patchForNode(c *applyConfigCall, argument, config string) (machineconfig.Result, error) {
	options := machineconfig.PatchOptions{ConfigArgument: argument, Previous: c.Prior.Config.Value}

	result, err := c.Config.patch(config, options, nil)
	if err == nil || c.Creating() {
		return result, err
	}

	// State holds neither files nor a write-only config, so its digest has to tell whether they were edited.
	givesStored := func(m applyConfigModel, config string) bool {
		result, _ := m.patch(config, machineconfig.PatchOptions{Previous: c.Prior.Config.Value, Tolerant: true}, nil)
		patched, err := machineconfig.Parse(result.Config)

		return err == nil && patched.Fingerprint() == c.Prior.ConfigDigest.Value
	}

	accepted := c.Prior.Patches.Value

	switch {
	case givesStored(c.Config, config):
		options.Previous, options.Tolerant, accepted = config, true, c.Config.Patches.Value
	case !givesStored(c.Prior, c.Prior.Config.Value):
		accepted = slices.DeleteFunc(slices.Clone(accepted), func(text string) bool { return strings.HasPrefix(strings.TrimSpace(text), "@") })
	}

	return c.Config.patch(config, options, accepted)
}

// adviseOfConfig warns of a config that is about to be sent, or repeats the mistakes of one that the node has.
func adviseOfConfig(c *applyConfigCall, patched machineconfig.Result, config *machineconfig.Config, pending bool) {
	argument := "config"
	if c.Config.ConfigWO.IsSet() {
		argument = "config_wo"
	}

	if !pending {
		warnProblems(c.Operation, config.Mistakes(argument))

		return
	}

	warnProblems(c.Operation, patched.Warnings)

	// A running node may have long outgrown its installer, which is not worth a warning at every edit.
	for path, value := range c.Next.Summary.Value {
		if strings.HasSuffix(path, ".image") && value != c.Prior.Summary.Value[path] {
			warnProblems(c.Operation, config.Advise(argument))

			return
		}
	}
}

func warnProblems(op *sdkserver.Operation, problems []problem.Problem) {
	for _, one := range problems {
		op.Warn(one)
	}
}
