package compatibility_test

import (
	"encoding/json"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

// talosVersion is what the nodes ran when the state was stored.
const talosVersion = "v1.13.9"

// restore gives a stack the release's HCL and state, and starts the cluster that they speak of.
func restore(t *testing.T, s *acctest.Stack, r record) map[string]*talostest.Node {
	t.Helper()

	values := clusterSecrets(t)
	values.issueClients(t, r)
	values["factory"] = strings.TrimPrefix(talostest.NewFactory(t, talostest.FactoryOptions{}).URL(), "http://")

	// The configs hold no address, so they can be read before the nodes have one.
	template := r.template(t)
	s.Write("terraform.tfstate", values.fill(template))
	own := s.MapAttr("talos_gen_config.nodes", "node_configs")

	network := talostest.NewNetwork(t)
	nodes, addresses := map[string]*talostest.Node{}, map[string]string{}

	for _, name := range []string{"dead", "block_worker_maintenance", "patched_worker_maintenance"} {
		addresses[name] = network.ReserveAddress()
	}

	for name, config := range map[string]string{
		"block_control_plane": own["@@block_control_plane@@"],
		"block_worker":        own["@@block_worker@@"],
		"control_plane":       s.Attr("talos_gen_config.plain", "control_plane_config"),
		"patched_worker":      s.Attr("data.talos_machineconfig_patch.worker", "patched_config"),
		"write_only_worker":   s.Attr("talos_gen_config.plain", "worker_config"),
	} {
		require.NotEmpty(t, config, name)

		options := talostest.NodeOptions{Version: talosVersion, Config: config}
		if name == "patched_worker" && s.Has("talos_image.this") {
			options.Schematic = s.Attr("talos_image.this", "schematic_id")
		}

		nodes[name] = network.Add(options)
		addresses[name] = nodes[name].Address()
	}

	require.NoError(t, network.Settle())
	require.NoError(t, nodes["control_plane"].Bootstrap())
	require.NoError(t, network.Settle())
	maps.Copy(values, addresses)

	for name, n := range nodes {
		if strings.Contains(template, "@@"+name+"_id@@") {
			values[name+"_id"] = strings.TrimSpace(acctest.Talosctl(t, s.Attr("talos_gen_config.plain", "talos_config"), n.Address(),
				"get", "identity", "--output=jsonpath={.spec.nodeId}"))
		}
	}

	network.ResetCounters()

	state := values.fill(template)
	require.NotContains(t, state, "@@")
	s.Write("terraform.tfstate", state)
	writeHCL(t, s, r, values, addresses)

	return nodes
}

func writeHCL(t *testing.T, s *acctest.Stack, r record, values placeholders, addresses map[string]string) {
	t.Helper()

	variables, err := json.Marshal(map[string]any{"nodes": addresses})
	require.NoError(t, err)

	s.Write("terraform.tfvars.json", string(variables))
	s.Write("main.tf", recorded(t, r.release, "stack/main.tf"))
	s.Write("patch.yaml", recorded(t, r.release, "stack/patch.yaml"))

	// Unlike a file, the environment may set a variable that an older stack lacks.
	s.Setenv("TF_VAR_factory", values["factory"])
	s.Setenv("TF_VAR_new_cas", values.fill(recorded(t, "authorities", "new.template.yaml")))

	if r.phase != "" {
		s.Setenv("TF_VAR_phase", r.phase)
	}

	// The stored paths are relative to the stack, so the provider must run there.
	s.AsProcess()
}
