package talos

import (
	"github.com/hashicorp/go-cty/cty"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"

	"terraform-provider-talos/talos/internal/node"
)

// bootstrapTypeV0 is the state of tensor5/talos v0.1 to v0.3. It must never change.
func bootstrapTypeV0() cty.Type {
	return cty.Object(map[string]cty.Type{
		"id": cty.String, "endpoint": cty.String, "machine_ca": cty.String, "machine_crt": cty.String, "machine_key": cty.String,
		"raw": cty.String, "client_certificate": cty.String, "client_key": cty.String, "cluster_ca_certificate": cty.String,
	})
}

func bootstrapUpgraders() []schema.StateUpgrader {
	return []schema.StateUpgrader{upgrader(0, bootstrapTypeV0(), upgradeBootstrapV0)}
}

func upgradeBootstrapV0(state object) {
	if !state.isSet("id") {
		state.setStr("id", kubeconfigID(state.str("raw")))
	}

	state.setFlag("store_kubeconfig", true)

	if kubeconfig, err := node.ParseKubeconfig(state.str("raw")); err == nil {
		state.setStr("host", kubeconfig.Host)
	}
}
