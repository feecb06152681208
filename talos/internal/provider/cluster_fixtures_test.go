package provider_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/talostest"
)

// runningCluster is a bootstrapped cluster that was made outside Terraform.
type runningCluster struct {
	existingCluster

	network                *talostest.Network
	controlPlanes, workers []*talostest.Node
}

// newRunningCluster starts its nodes on a version of Talos, with a Kubernetes that all the tested ones support.
func newRunningCluster(t *testing.T, version string, controlPlanes, workers int, options ...talostest.NetworkOption) *runningCluster {
	t.Helper()

	network := talostest.NewNetwork(t, options...)
	c := &runningCluster{existingCluster: newExistingCluster(t, network.KubernetesEndpoint()), network: network}

	older := strings.NewReplacer(":v"+machineconfig.DefaultKubernetesVersion, ":v1.34.3")
	c.controlPlane, c.worker = older.Replace(c.controlPlane), older.Replace(c.worker)

	for range controlPlanes {
		c.controlPlanes = append(c.controlPlanes, network.Add(talostest.NodeOptions{Version: version, Config: c.controlPlane}))
	}

	for range workers {
		c.workers = append(c.workers, network.Add(talostest.NodeOptions{Version: version, Config: c.worker}))
	}

	require.NoError(t, c.controlPlanes[0].Bootstrap())
	require.NoError(t, network.Settle())
	network.ResetCounters()

	return c
}

// provider is a provider block with the cluster's admin credentials.
func (c *runningCluster) provider() string {
	return fmt.Sprintf("provider \"talos\" {\n  talos_config = %s\n}\n", acctest.Quote(c.talosconfig))
}

// resourceOn is a resource named this that is about one node, with more lines in its body.
func resourceOn(typeName string, n *talostest.Node, body ...string) string {
	return fmt.Sprintf("resource %q \"this\" {\n  node = %q\n%s\n}\n", typeName, n.Address(), strings.Join(body, "\n"))
}

// forEachNode is resourceOn for many nodes.
func forEachNode(typeName string, nodes []*talostest.Node, body ...string) string {
	var addresses strings.Builder
	for _, n := range nodes {
		fmt.Fprintf(&addresses, "%q, ", n.Address())
	}

	return fmt.Sprintf("resource %q \"this\" {\n  for_each = toset([%s])\n  node = each.key\n%s\n}\n", typeName, &addresses, strings.Join(body, "\n"))
}

func rebootsOf(nodes ...*talostest.Node) []int {
	reboots := make([]int, len(nodes))
	for i, n := range nodes {
		reboots[i] = n.Reboots()
	}

	return reboots
}
