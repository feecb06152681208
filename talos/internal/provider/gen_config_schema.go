package provider

import (
	"terraform-provider-talos/talos/internal/genconfig"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/sdkserver"
)

// genConfigInputs is the schema of genconfig.Inputs, but for crt_ttl.
func genConfigInputs() sdkserver.Schema {
	defaults := genconfig.Defaults()

	return sdkserver.Schema{
		"cluster_name":     requiredString("Name of the cluster."),
		"cluster_endpoint": requiredString("URL of the Kubernetes API, such as `https://k8s.example.com:6443`."),
		"kubernetes_version": filledIn(optionalString("Kubernetes version. Changing it upgrades the nodes. Defaults to " +
			machineconfig.DefaultKubernetesVersion + " at create, and is then kept.")),
		"talos_version": optionalString("Talos version whose config format to write, such as `v1.12`. " +
			"Unset means v1.11, the last format that is one YAML document. It upgrades no node."),
		"install_disk": withDefault(optionalString("Disk to install to. Defaults to `/dev/sda`."), defaults.InstallDisk.Value),
		"install_image": filledIn(optionalString(
			"Installer image. Defaults to `" + machineconfig.DefaultInstallImage + "` at create, and is then kept.")),
		"additional_sans":  optionalList("More names and addresses for the certificates of the Talos and Kubernetes APIs."),
		"dns_domain":       withDefault(optionalString("DNS domain of the cluster. Defaults to `cluster.local`."), defaults.DNSDomain.Value),
		"registry_mirrors": optionalMap("Registry host to mirror URL."),

		"with_cluster_discovery": withDefault(optionalBool("Turn on cluster discovery. Defaults to true."), defaults.WithClusterDiscovery.Value),
		"with_kubespan":          withDefault(optionalBool("Turn on KubeSpan. Defaults to false."), defaults.WithKubeSpan.Value),
		"with_docs":              withDefault(optionalBool("Write each field's documentation as a comment. Defaults to false."), defaults.WithDocs.Value),
		"with_examples":          withDefault(optionalBool("Write examples as comments. Defaults to false."), defaults.WithExamples.Value),
		"with_secrets": secret(optionalString("Text or `@file` of a `secrets.yaml` or of a control plane config to take the secrets from. " +
			"It cannot swap the CAs or encryption keys of an existing cluster: see `rotate_ca`.")),

		"config_patch":               patchesAttribute("Patches for all nodes, applied first."),
		"config_patch_control_plane": patchesAttribute("Patches for control planes, applied second."),
		"config_patch_worker":        patchesAttribute("Patches for workers, applied second."),
		"allow_unknown_kinds":        unknownKindsAttribute(),
	}
}

// genConfigOutputs is the schema of genconfig.Outputs.
func genConfigOutputs() sdkserver.Schema {
	return sdkserver.Schema{
		"control_plane_config": secret(outputString("Machine config for control planes.")),
		"worker_config":        secret(outputString("Machine config for workers.")),
		"talos_config": secret(outputString(
			"Admin talosconfig. Its endpoints are the control planes of the `node` blocks, or else 127.0.0.1.")),
		"machine_ca":  outputString("CA certificate of the Talos API, as PEM. During a rotation it is followed by the other CA."),
		"machine_crt": outputString("Admin certificate, as PEM."),
		"machine_key": secret(outputString("Key of the admin certificate, as PEM.")),
	}
}

func genConfigSchema() sdkserver.Schema {
	return genConfigInputs().With(renewalSchema(), genConfigOutputs(), sdkserver.Schema{
		"persist": withDefault(optionalBool("Only `true` works, as Talos always persists its config. "+
			"`false` is a warning at create and an error in an edit."), genconfig.Defaults().Persist.Value),
		"sync_manifests": syncManifestsAttribute(),
		"rotate_ca":      rotateCABlock(optionalString(givenCAsDescription + " By default they are made.")),
		"node": optionalBlocks("A node to keep configured. Create sends a first config only to `insecure` nodes; "+
			"the others boot from user data.", nodeSchema().With(sdkserver.Schema{
			"address":  requiredString("Address of the node, and its key in `node_configs`."),
			"role":     requiredString("`controlplane` or `worker`."),
			"endpoint": optionalString("Address to connect to, which forwards to the node. Defaults to `address`."),
		})),

		"node_configs": secret(output(optionalMap("Each node's own config, by address."))),
		"secrets":      secret(outputString("The secrets, as `talosctl gen secrets` writes them. During a rotation they hold the other CAs too.")),
		"summary": output(optionalMap("Each role's config as a map from path to value, plus the paths where a node differs from its role. " +
			"It makes a plan readable. Values that could be secret are keyed digests.")),
		"applied":           output(optionalMap("By address: " + appliedDescription)),
		"node_ids":          output(optionalMap("By address: " + nodeIDDescription)),
		"pending_reboot":    output(optionalList("Addresses of the nodes with " + pendingRebootDescription)),
		"pending_removals":  pendingRemovalsAttribute(),
		"config_format":     outputString("The Talos version whose format the configs are in."),
		"manifests_version": outputString(manifestsVersionDescription),
		"patch_files":       output(optionalMap("Keyed digest of each `@file` patch, so that a changed file is planned.")),
		"inherited": output(optionalList("Configs and argument values that were taken over, from `tensor5/talos` or by import, " +
			"and stay as they are until they are edited.")),
	})
}
