// Command terraform-provider-talos serves the Talos provider to Terraform and OpenTofu.
package main

import (
	"log"

	"terraform-provider-talos/talos"
	_ "terraform-provider-talos/talos/startup"
)

// version is set by the release build.
var version = "dev"

func main() {
	if err := talos.Serve(version); err != nil {
		log.Fatal(err)
	}
}
