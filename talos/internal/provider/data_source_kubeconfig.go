package provider

import (
	"context"
	"time"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/sdkserver"
)

type kubeconfigModel struct {
	readConnection
	kubeconfigUser
	kubeconfigOutputs

	ID attr.String `attr:"id"`
}

func (s *session) kubeconfigDataSource() sdkserver.DataSource[kubeconfigModel] {
	return sdkserver.DataSource[kubeconfigModel]{
		Description: "Fetches an admin kubeconfig from a control plane, as `talosctl kubeconfig` does, or with `user` a narrow one. " +
			"The certificate is new at every read. The node answers before bootstrap too. For a stable kubeconfig, use that of `talos_bootstrap`.",
		Schema:   readConnectionSchema().With(kubeconfigUserSchema(), kubeconfigSchema()),
		Timeouts: sdkserver.Timeouts{Read: true, Default: time.Minute},
		Read:     s.readKubeconfig,
	}
}

func (s *session) readKubeconfig(ctx context.Context, c *sdkserver.Call[kubeconfigModel]) (err error) {
	c.Next.kubeconfigOutputs, err = s.kubeconfigOf(ctx, c.Config.kubeconfigUser, c.Config.full(), c.Timeout())
	c.Next.ID.Set(c.Next.id())

	return err
}
