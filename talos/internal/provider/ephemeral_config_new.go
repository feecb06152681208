package provider

import (
	"context"
	"time"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/genconfig"
	"terraform-provider-talos/talos/internal/sdkserver"
)

type ephemeralConfigNewModel struct {
	clientConfig

	CrtTTL attr.String `attr:"crt_ttl"`
}

func configNewEphemeral() sdkserver.DataSource[ephemeralConfigNewModel] {
	return sdkserver.DataSource[ephemeralConfigNewModel]{
		Description: "Makes a talosconfig with the given roles, as `talosctl config new` does, but offline from the cluster's secrets, " +
			"and stores nothing. Each opening makes a new certificate, which Talos cannot revoke.",
		Schema: clientConfigSchema().With(sdkserver.Schema{"crt_ttl": optionalString("Lifetime of the certificate. Defaults to `8760h`.")}),
		Read:   openConfigNew,
	}
}

func openConfigNew(_ context.Context, c *sdkserver.Call[ephemeralConfigNewModel]) error {
	m := configNewModel{Renewal: genconfig.Renewal{CrtTTL: c.Next.CrtTTL}, clientConfig: c.Next.clientConfig}
	if err := m.check(); err != nil {
		return err
	}

	err := m.renew(time.Now())
	c.Next.clientConfig = m.clientConfig

	return err
}
