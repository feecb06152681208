package talos

import "context"

func machineconfigPatchDataSource() resourceType {
	return resourceType{
		description: "Patches and validates a machine config, as `talosctl machineconfig patch` does. It needs no node.",
		attributes: attributes{
			"config":              secret(requiredString("The machine config to patch.")),
			"config_patch":        patchesAttribute("Patches, applied in order."),
			"allow_unknown_kinds": unknownKindsAttribute(),
			"patched_config":      secret(outputString("The patched config.")),
		},
		read: readMachineconfigPatch,
	}
}

func readMachineconfigPatch(_ context.Context, c *call) error {
	result, err := patchedConfig(c.config, "config", "")
	if err != nil {
		return err
	}

	c.warnProblems(result.Warnings)
	c.next.setStr("id", "machineconfig_patch")
	c.next.setStr("patched_config", result.Config)

	return nil
}
