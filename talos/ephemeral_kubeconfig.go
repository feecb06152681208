package talos

import (
	"context"

	"terraform-provider-talos/talos/internal/node"
)

func kubeconfigEphemeral() resourceType {
	kubeconfig := kubeconfigDataSource()
	kubeconfig.description = "Fetches an admin kubeconfig from a control plane, as `talosctl kubeconfig` does, and keeps it out of " +
		"state and plans. It is opened in every plan and apply in which its arguments are known."
	kubeconfig.attributes["after"] = optionalString("Any value that is unknown until the cluster exists, such as the `id` of " +
		"`talos_bootstrap`. It keeps the first plan from dialling, which `depends_on` does not do in every CLI.")
	kubeconfig.read = openKubeconfig

	return kubeconfig
}

func openKubeconfig(ctx context.Context, c *call) error {
	err := readKubeconfig(ctx, c)
	if node.Is(err, node.Unreachable, node.Maintenance, node.EndpointMaintenance) && !c.config.isSet("after") {
		c.warn(problemf("after", "is unset, so this is opened even before the cluster exists; set it to the id of talos_bootstrap"))
	}

	return err
}
