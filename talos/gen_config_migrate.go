package talos

import (
	"strings"

	"github.com/hashicorp/go-cty/cty"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"

	"terraform-provider-talos/talos/internal/machineconfig"
)

// genConfigTypeV0 is the state of tensor5/talos v0.2 and v0.3. It must never change.
func genConfigTypeV0() cty.Type {
	list := cty.List(cty.String)

	return cty.Object(map[string]cty.Type{
		"id": cty.String, "cluster_name": cty.String, "cluster_endpoint": cty.String, "kubernetes_version": cty.String,
		"talos_version": cty.String, "install_disk": cty.String, "install_image": cty.String, "additional_sans": list,
		"dns_domain": cty.String, "persist": cty.Bool, "with_cluster_discovery": cty.Bool, "with_kubespan": cty.Bool,
		"registry_mirrors": cty.Map(cty.String), "config_patch": list, "config_patch_control_plane": list,
		"config_patch_worker": list, "control_plane_config": cty.String, "worker_config": cty.String, "talos_config": cty.String,
	})
}

func genConfigUpgraders() []schema.StateUpgrader {
	return []schema.StateUpgrader{upgrader(0, genConfigTypeV0(), upgradeGenConfigV0)}
}

// upgradeGenConfigV0 only adds what can be read out of the stored configs. It cannot fail: whatever
// it cannot read stays empty, and the plan says so when it is needed.
func upgradeGenConfigV0(state object) {
	for name, attribute := range genConfigArguments() {
		if attribute.Default != nil && state.isNull(name) {
			state[name] = defaultOf(attribute)
		}
	}

	inherited := []string{string(machineconfig.ControlPlane), string(machineconfig.Worker)}

	// v0.3.0, which has no id, kept an argument's value after it was removed from the HCL.
	if !state.isSet("id") {
		inherited = append(inherited, offDefaultArguments(state)...)
		state.setStr("id", state.str("cluster_name"))
	}

	state.setStrs("inherited", inherited)
	state.setStr("config_format", guessLegacyFormat(state).String())

	for _, name := range []string{"node_configs", "applied", "patch_files", "summary"} {
		state.setStrMap(name, nil)
	}

	if admin, err := machineconfig.ParseTalosconfig(state.str("talos_config"), ""); err == nil {
		setPEMs(state, admin)
	}

	if state.isSet("control_plane_config") {
		readLegacyConfigs(state)
	}
}

func readLegacyConfigs(state object) {
	c := newCluster(&call{next: state})

	if secrets, err := machineconfig.RecoverSecrets(state.str("control_plane_config")); err == nil {
		c.useSecrets(secrets)
	}

	if config, err := c.parse(state.str("control_plane_config")); err == nil && c.summarise() == nil {
		version, _ := config.KubernetesVersions()
		state.setStr("manifests_version", version)
		state.setStr("config_format", config.LegacyFormat(state.str("talos_version")).String())
	}
}

// guessLegacyFormat serves state whose configs are gone. v0.2.0's default installer, which v0.3.0
// kept in state, is the one sign left of which release generated them.
func guessLegacyFormat(state object) machineconfig.Format {
	newest := machineconfig.Format{Major: 1, Minor: 2}
	if strings.HasSuffix(state.str("install_image"), "siderolabs/installer:v1.1.2") {
		newest.Minor = 1
	}

	asked, err := machineconfig.ParseFormat(state.str("talos_version"))
	if err == nil && (asked.Major < newest.Major || asked.Minor < newest.Minor) {
		return asked
	}

	return newest
}
