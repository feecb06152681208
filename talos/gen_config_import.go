package talos

import (
	"context"
	"fmt"
	"time"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
)

// importLimit is how long an import waits for its node.
const importLimit = 30 * time.Second

// adoptGenConfig rebuilds state from one control plane. The role configs are generated, not copied:
// the node's own holds its hostname and addresses, which no other node may get.
func adoptGenConfig(ctx context.Context, call *call, id string) error {
	member, err := call.adoptNode(id)
	if err != nil {
		return err
	}

	active, err := ask(ctx, member, importLimit, (*node.Client).ActiveConfig)
	if err != nil {
		return err
	}

	c := newCluster(call)

	secrets, err := machineconfig.ParseSecrets(active)
	if err != nil {
		return fmt.Errorf("node %s: import from a control plane: %w", member.Target, err)
	}

	live, err := c.parse(active)
	if err != nil {
		return fmt.Errorf("node %s: %w", member.Target, err)
	}

	setGenerationArguments(c.next, live.Options())
	c.useSecrets(secrets)

	if err := c.render(); err != nil {
		return err
	}

	c.next.setStrs("inherited", append(offDefaultArguments(c.next), inheritedByImport))

	generated := c.parsed[c.next.str("control_plane_config")]
	if paths := live.ChangedPaths(generated); len(paths) > 0 {
		c.warnf("node %s: its config holds more than the imported arguments give\n"+
			"Make sure that your patches bring these back before you apply a config to it:\n\n%s",
			member.Target, describeChanges(paths, live, generated))
	}

	return c.issueAdmin(time.Now())
}

func setGenerationArguments(o object, options machineconfig.Options) {
	o.setStr("cluster_name", options.ClusterName)
	o.setStr("cluster_endpoint", options.ClusterEndpoint)
	o.setStr("config_format", options.Format.String())
	o.setStr("kubernetes_version", options.KubernetesVersion)
	o.setStr("install_disk", options.InstallDisk)
	o.setStr("install_image", options.InstallImage)
	o.setStr("dns_domain", options.DNSDomain)
	o.setStrs("additional_sans", options.AdditionalSANs)
	o.setStrMap("registry_mirrors", options.RegistryMirrors)
	o.setFlag("with_cluster_discovery", options.ClusterDiscovery)
	o.setFlag("with_kubespan", options.KubeSpan)
}

// offDefaultArguments lists the arguments whose value would change if the HCL left them out.
func offDefaultArguments(o object) []string {
	var names []string

	arguments := genConfigArguments()

	for _, name := range []string{"dns_domain", "install_disk", "persist", "with_cluster_discovery", "with_kubespan"} {
		if !equivalent(o[name], defaultOf(arguments[name])) {
			names = append(names, name)
		}
	}

	return names
}
