package talos

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-go/tfprotov5"
	"github.com/hashicorp/terraform-plugin-go/tfprotov5/tf5server"
	"github.com/hashicorp/terraform-plugin-mux/tf5muxserver"
)

// NewServer makes one instance of the provider, with a rollout lock of its own.
func NewServer(version string) (tfprotov5.ProviderServer, error) {
	types, dataSources := resourceTypes(), dataSourceTypes()
	sdk := newProvider(types, dataSources)

	mux, err := tf5muxserver.NewMuxServer(context.Background(),
		func() tfprotov5.ProviderServer { return newProtocolServer(sdk, types, dataSources) },
		providerserver.NewProtocol5(ephemeralProvider{sdk: sdk, version: version}),
	)
	if err != nil {
		return nil, err
	}

	return mux.ProviderServer(), nil
}

// Serve answers Terraform until it hangs up.
func Serve(version string, options ...tf5server.ServeOpt) error {
	server, err := NewServer(version)
	if err != nil {
		return err
	}

	return tf5server.Serve(Address, func() tfprotov5.ProviderServer { return server }, options...)
}
