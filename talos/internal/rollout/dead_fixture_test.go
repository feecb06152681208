package rollout_test

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/talostest"
)

// listDead starts a run whose dead_nodes are these.
func (f *fixture) listDead(nodes ...*talostest.Node) (addresses []node.Address) {
	for _, n := range nodes {
		addresses = append(addresses, f.machine(n).Target.Node)
	}

	f.nextRun()
	f.DeadNodes = addresses

	return addresses
}

// kill powers machines off, and lists them.
func (f *fixture) kill(nodes ...*talostest.Node) []node.Address {
	for _, n := range nodes {
		n.PowerOff()
	}

	require.NoError(f.t, f.Settle())

	return f.listDead(nodes...)
}

func (f *fixture) keptOf(nodes ...*talostest.Node) (kept []rollout.Staying) {
	for _, n := range nodes {
		kept = append(kept, rollout.Staying{Machine: f.machine(n), Role: f.roles[n]})
	}

	return kept
}

func (f *fixture) assertMembers(nodes ...*talostest.Node) {
	f.t.Helper()
	require.NoError(f.t, f.Settle())

	var addresses []string
	for _, n := range nodes {
		addresses = append(addresses, n.Address())
	}

	assert.ElementsMatch(f.t, addresses, f.EtcdMembers())
}

// assertNodeObjects checks that Kubernetes has a Node for each of these, and no other.
func (f *fixture) assertNodeObjects(nodes ...*talostest.Node) {
	f.t.Helper()
	require.NoError(f.t, f.Settle())

	var (
		list struct {
			Items []struct{ Metadata struct{ Name string } }
		}
		want, have []string
	)

	require.NoError(f.t, f.Kubernetes().Get("/api/v1/nodes", &list))

	for _, item := range list.Items {
		have = append(have, item.Metadata.Name)
	}

	for _, n := range nodes {
		want = append(want, n.Hostname())
	}

	assert.ElementsMatch(f.t, want, have)
}
