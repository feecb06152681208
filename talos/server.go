// Package talos serves the Talos provider to Terraform and OpenTofu.
package talos

import (
	"github.com/hashicorp/terraform-plugin-go/tfprotov5/tf5server"

	"terraform-provider-talos/talos/internal/provider"
)

// Serve answers Terraform until it hangs up.
func Serve(version string, options ...tf5server.ServeOpt) error {
	return provider.Serve(Address, provider.Options{Version: version}.StartedByCLI(), options...)
}
