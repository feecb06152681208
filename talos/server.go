// Package talos serves the Talos provider to Terraform and OpenTofu.
package talos

import (
	"github.com/hashicorp/terraform-plugin-go/tfprotov5"
	"github.com/hashicorp/terraform-plugin-go/tfprotov5/tf5server"

	"terraform-provider-talos/talos/internal/provider"
)

// NewServer makes one instance of the provider, with a rollout lock of its own.
func NewServer(version string) (tfprotov5.ProviderServer, error) {
	return provider.NewServer(provider.Options{Version: version})
}

// Serve answers Terraform until it hangs up.
func Serve(version string, options ...tf5server.ServeOpt) error {
	return provider.Serve(Address, provider.Options{Version: version}.StartedByCLI(), options...)
}
