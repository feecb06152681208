package talos

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"

	"terraform-provider-talos/talos/internal/machineconfig"
)

func genConfigResource() resourceType {
	return resourceType{
		description: "Makes a cluster's secrets once and its machine configs from them, as `talosctl gen config` does. " +
			"With `node` blocks it also applies them, and re-applies them when they change. No argument replaces it.",
		attributes:     genConfigArguments().with(renewalAttributes(), genConfigOutputs()),
		timeouts:       []string{schema.TimeoutCreate, schema.TimeoutUpdate, schema.TimeoutDelete},
		defaultTimeout: 10 * time.Minute,
		plan:           planGenConfig,
		planDestroy:    planDestroyGenConfig,
		create:         createGenConfig,
		read:           readGenConfig,
		update:         updateGenConfig,
		destroy:        destroyGenConfig,
		adopt:          adoptGenConfig,
		upgraders:      genConfigUpgraders(),
	}
}

func genConfigArguments() attributes {
	return attributes{
		"cluster_name":     requiredString("Name of the cluster."),
		"cluster_endpoint": requiredString("URL of the Kubernetes API, such as `https://k8s.example.com:6443`."),
		"kubernetes_version": filledIn(optionalString("Kubernetes version. Changing it upgrades the nodes. Defaults to " +
			machineconfig.DefaultKubernetesVersion + " at create, and is then kept.")),
		"talos_version": optionalString("Talos version whose config format to write, such as `v1.12`. " +
			"Unset means v1.11, the last format that is one YAML document. It upgrades no node."),
		"install_disk": withDefault(optionalString("Disk to install to. Defaults to `/dev/sda`."), "/dev/sda"),
		"install_image": filledIn(optionalString(
			"Installer image. Defaults to `" + machineconfig.DefaultInstallImage + "` at create, and is then kept.")),
		"additional_sans":  optionalList("More names and addresses for the certificates of the Talos and Kubernetes APIs."),
		"dns_domain":       withDefault(optionalString("DNS domain of the cluster. Defaults to `cluster.local`."), "cluster.local"),
		"registry_mirrors": optionalMap("Registry host to mirror URL."),
		"persist":          withDefault(optionalBool("Has no effect: Talos always persists its config."), true),

		"with_cluster_discovery": withDefault(optionalBool("Turn on cluster discovery. Defaults to true."), true),
		"with_kubespan":          withDefault(optionalBool("Turn on KubeSpan. Defaults to false."), false),
		"with_docs":              withDefault(optionalBool("Write each field's documentation as a comment. Defaults to false."), false),
		"with_examples":          withDefault(optionalBool("Write examples as comments. Defaults to false."), false),
		"with_secrets": secret(optionalString("Text of a `secrets.yaml` or of a control plane config to take the secrets from. " +
			"It cannot swap the CAs or encryption keys of an existing cluster.")),

		"config_patch":               patchesAttribute("Patches for all nodes, applied first."),
		"config_patch_control_plane": patchesAttribute("Patches for control planes, applied second."),
		"config_patch_worker":        patchesAttribute("Patches for workers, applied second."),
		"allow_unknown_kinds":        unknownKindsAttribute(),

		"node": {
			Type: schema.TypeList, Optional: true,
			Description: "A node to keep configured. Create sends a first config only to `insecure` nodes; " +
				"the others boot from user data.",
			Elem: &schema.Resource{Schema: nodeAttributes().with(attributes{
				"address":  requiredString("Address of the node, and its key in `node_configs`."),
				"role":     requiredString("`controlplane` or `worker`."),
				"endpoint": optionalString("Address that is dialled to reach the node. Defaults to `address`."),
			})},
		},
	}
}

func genConfigOutputs() attributes {
	return attributes{
		"control_plane_config": secret(outputString("Machine config for control planes.")),
		"worker_config":        secret(outputString("Machine config for workers.")),
		"node_configs":         secret(output(optionalMap("Each node's own config, by address."))),
		"secrets":              secret(outputString("The secrets, as `talosctl gen secrets` writes them.")),
		"talos_config": secret(outputString(
			"Admin talosconfig. Its endpoints are the control planes of the `node` blocks, or else 127.0.0.1.")),
		"machine_ca":  outputString("CA certificate of the Talos API, as PEM."),
		"machine_crt": outputString("Admin certificate, as PEM."),
		"machine_key": secret(outputString("Key of the admin certificate, as PEM.")),

		"summary": output(optionalMap("Each role's config, and what each node's differs in, as path to value. " +
			"It makes a plan readable. Values that could be secret are keyed digests.")),
		"applied":           output(optionalMap("By address: " + appliedDescription)),
		"node_ids":          output(optionalMap("By address: " + nodeIDDescription)),
		"config_format":     outputString("The Talos version whose format the configs are in."),
		"manifests_version": outputString(manifestsVersionDescription),
		"patch_files":       output(optionalMap("Keyed digest of each `@file` patch, so that a changed file is planned.")),
		"inherited": output(optionalList("Configs and argument values that were taken over, from `tensor5/talos` or by import, " +
			"and stay as they are until they are edited.")),
	}
}

const (
	appliedDescription = "a keyed digest of the config that the node holds, or `" + appliedNothing + "`, `" +
		appliedUnverified + "`, `" + appliedUnreadable + "` or `" + appliedReplaced + "` (another machine answers)."
	nodeIDDescription           = "the Talos node ID of the machine, which lasts until it is wiped. Empty until the machine has answered."
	manifestsVersionDescription = "The Kubernetes version that Talos's own manifests are synced to. " +
		"It lags while an upgrade is unfinished."
)

// createGenConfig fails only before any node is contacted. After that an error would taint the
// resource, and the next apply would make new secrets.
func createGenConfig(ctx context.Context, c *call) error {
	secrets, err := initialSecrets(c)
	if err != nil {
		return err
	}

	cluster := newCluster(c)
	cluster.useSecrets(secrets)

	if err := errors.Join(cluster.render(), cluster.fillCredentials(time.Now())); err != nil {
		return err
	}

	c.warnings = nil // the plan has shown these
	c.next.setStr("id", newID())

	if _, err := cluster.configureNodes(ctx); err != nil {
		for _, trouble := range split(err) {
			c.warnf("%w\nThe secrets and configs are stored. The next apply tries this node again.", trouble)
		}
	}

	return nil
}

func initialSecrets(c *call) (*machineconfig.Secrets, error) {
	if c.next.isSet("with_secrets") {
		secrets, err := machineconfig.ParseSecrets(c.next.str("with_secrets"))

		return secrets, blame("with_secrets", err)
	}

	format, err := machineconfig.ParseFormat(c.next.str("config_format"))
	if err != nil {
		return nil, err
	}

	return machineconfig.NewSecrets(format)
}

func readGenConfig(ctx context.Context, c *call) error {
	if c.prior.str("secrets") == "" {
		return nil // the plan says how to recover
	}

	cluster := newCluster(c)
	c.warn(cluster.renewIfDue(time.Now()))
	c.warn(cluster.observeNodes(ctx))

	return nil
}

// updateGenConfig takes the configs from the plan, which Terraform has just made again with every
// input known.
func updateGenConfig(ctx context.Context, c *call) error {
	cluster := newCluster(c)
	if err := cluster.fillCredentials(time.Now()); err != nil {
		return err
	}

	c.keepProgress = true

	absent, err := cluster.configureNodes(ctx)

	return cluster.removeNodes(ctx, absent, err)
}

func destroyGenConfig(ctx context.Context, c *call) error {
	cluster := newCluster(c)
	_, err := cluster.resetNodes(ctx, cluster.nodesOf(c.prior), nil)

	return err
}
