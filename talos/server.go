package talos

import (
	"github.com/hashicorp/terraform-plugin-go/tfprotov5"
	"github.com/hashicorp/terraform-plugin-go/tfprotov5/tf5server"
)

// NewServer makes one instance of the provider, with a rollout lock of its own.
func NewServer(_ string) (tfprotov5.ProviderServer, error) {
	types := resourceTypes()

	return newProtocolServer(newProvider(types), types), nil
}

// Serve answers Terraform until it hangs up.
func Serve(version string, options ...tf5server.ServeOpt) error {
	server, err := NewServer(version)
	if err != nil {
		return err
	}

	return tf5server.Serve(Address, func() tfprotov5.ProviderServer { return server }, options...)
}
