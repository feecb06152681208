package compatibility_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/acctest"
	"terraform-provider-talos/talos/talostest"
)

// talosVersion is what the nodes ran when the state was stored.
const talosVersion = "v1.13.9"

// restore gives a stack the release's HCL and state, and starts the cluster that they speak of.
func restore(t *testing.T, s *acctest.Stack) map[string]*talostest.Node {
	t.Helper()

	values := clusterSecrets(t)
	values.issueClients(t)

	// The configs hold no address, so they can be read before the nodes have one.
	template := recorded(t, "state.template.json")
	s.Write("terraform.tfstate", values.fill(template))
	own := s.MapAttr("talos_gen_config.nodes", "node_configs")

	network := talostest.NewNetwork(t)
	nodes, addresses := map[string]*talostest.Node{}, map[string]string{}

	for name, config := range map[string]string{
		"block_control_plane": own["@@block_control_plane@@"],
		"block_worker":        own["@@block_worker@@"],
		"control_plane":       s.Attr("talos_gen_config.plain", "control_plane_config"),
		"patched_worker":      s.Attr("data.talos_machineconfig_patch.worker", "patched_config"),
		"write_only_worker":   s.Attr("talos_gen_config.plain", "worker_config"),
	} {
		require.NotEmpty(t, config, name)

		nodes[name] = network.Add(talostest.NodeOptions{Version: talosVersion, Config: config})
		values[name], addresses[name] = nodes[name].Address(), nodes[name].Address()
	}

	require.NoError(t, network.Settle())
	require.NoError(t, nodes["control_plane"].Bootstrap())
	require.NoError(t, network.Settle())
	network.ResetCounters()

	state := values.fill(template)
	require.NotContains(t, state, "@@")
	s.Write("terraform.tfstate", state)
	writeHCL(t, s, addresses)

	return nodes
}

func writeHCL(t *testing.T, s *acctest.Stack, addresses map[string]string) {
	t.Helper()

	variables, err := json.Marshal(map[string]any{"nodes": addresses})
	require.NoError(t, err)

	s.Write("terraform.tfvars.json", string(variables))
	s.Write("main.tf", recorded(t, "stack/main.tf"))
	s.Write("patch.yaml", recorded(t, "stack/patch.yaml"))

	// The stored paths are relative to the stack, so the provider must run there.
	s.AsProcess()
}
