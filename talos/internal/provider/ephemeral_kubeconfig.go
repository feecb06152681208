package provider

import (
	"context"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/problem"
	"terraform-provider-talos/talos/internal/sdkserver"
)

type ephemeralKubeconfigModel struct {
	readConnection
	kubeconfigUser
	kubeconfigOutputs

	After attr.String `attr:"after"`
}

func (s *session) kubeconfigEphemeral() sdkserver.DataSource[ephemeralKubeconfigModel] {
	source := s.kubeconfigDataSource()

	return sdkserver.DataSource[ephemeralKubeconfigModel]{
		Description: "Fetches an admin kubeconfig from a control plane, as `talosctl kubeconfig` does, or with `user` a narrow one, and keeps it out of " +
			"state and plans. It is opened in every plan and apply in which its arguments are known.",
		Schema: source.Schema.With(sdkserver.Schema{
			"after": optionalString("Any value that is unknown until the cluster exists, such as the `id` of " +
				"`talos_bootstrap`. It keeps the first plan from connecting, which `depends_on` does not do in every CLI."),
		}),
		Timeouts: source.Timeouts,
		Read:     s.openKubeconfig,
	}
}

func (s *session) openKubeconfig(ctx context.Context, c *sdkserver.Call[ephemeralKubeconfigModel]) (err error) {
	c.Next.kubeconfigOutputs, err = s.kubeconfigOf(ctx, c.Config.kubeconfigUser, c.Config.full(), c.Timeout())
	if node.Is(err, node.Unreachable, node.Maintenance, node.EndpointMaintenance) && !c.Config.After.IsSet() {
		c.Warn(problem.New("after", "is unset, so this is opened even before the cluster exists; set it to the id of talos_bootstrap"))
	}

	return err
}
