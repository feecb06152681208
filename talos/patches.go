package talos

import (
	"errors"

	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"

	"terraform-provider-talos/talos/internal/machineconfig"
)

// patchesAttribute is sensitive because patches hold passwords and keys; `summary` shows their effect.
func patchesAttribute(purpose string) *schema.Schema {
	return secret(optionalList(purpose + " Each is a strategic merge or JSON6902 patch, inline or as `@file`."))
}

func unknownKindsAttribute() *schema.Schema {
	return optionalList("Kinds of documents from a newer Talos to let through unchecked.")
}

func readPatches(argument string, texts []string) ([]machineconfig.Patch, error) {
	patches := make([]machineconfig.Patch, len(texts))
	errs := make([]error, len(texts))

	for i, patchText := range texts {
		patches[i], errs[i] = machineconfig.ReadPatch(indexed(argument, i), patchText)
	}

	return patches, errors.Join(errs...)
}

// patchedConfig applies an object's config_patch to the config in the named argument.
func patchedConfig(o object, configArgument, previous string) (machineconfig.Result, error) {
	patches, err := readPatches("config_patch", o.strs("config_patch"))
	if err != nil {
		return machineconfig.Result{}, err
	}

	return machineconfig.ApplyPatches(o.str(configArgument), patches, machineconfig.PatchOptions{
		AllowUnknownKinds: o.nonEmptyStrs("allow_unknown_kinds"), ConfigArgument: configArgument, Previous: previous,
	})
}
