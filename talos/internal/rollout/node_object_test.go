package rollout_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/health"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/talostest"
)

func TestAResetDeletesItsOwnNodeObjectOnly(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 3, 2)

	report, err := f.reset(patience, f.removals(f.controlPlanes[2], f.workers[1])...)
	require.NoError(t, err)
	assert.Empty(t, report.Warnings)
	f.assertNodeObjects(f.controlPlanes[0], f.controlPlanes[1], f.workers[0])
	require.NoError(t, f.waitReady(patience, health.Request{WaitFor: health.ReadyHealthy}))

	// Its successor has registered under the same name.
	name := f.workers[0].Hostname()
	successor := f.add(machineconfig.Worker, talostest.NodeOptions{Config: f.config(machineconfig.Worker, ""), Hostname: name})
	require.NoError(t, f.Settle())

	_, err = f.reset(patience, f.removals(f.workers[0])...)
	require.NoError(t, err)
	f.assertNodeObjects(f.controlPlanes[0], f.controlPlanes[1], successor)
}

func TestAResetWarnsOfANodeObjectThatItCannotDelete(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 1)
	name := f.workers[0].Hostname()
	f.run = newRunWith(t, rollout.Options{KubernetesEndpoint: "https://" + f.ReserveAddress() + ":6443"})
	f.ShareFolder(t.TempDir())

	report, err := f.reset(patience, f.removals(f.workers...)...)
	require.NoError(t, err)
	assertReset(t, f.workers...)
	require.Len(t, report.Warnings, 1)
	assert.Contains(t, report.Warnings[0], "kubectl delete node "+name)
}

func TestANewHostnameWarnsOfTheNodeThatItLeaves(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 1)
	n := f.workers[0]

	warnings, err := f.preview(f.changes("machine: {network: {hostname: renamed}}", n))
	require.NoError(t, err)
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0], "kubectl delete node "+n.Hostname())

	warnings, err = f.preview(f.changes("machine: {network: {hostname: "+n.Hostname()+".example.com}}", n))
	require.NoError(t, err)
	assert.Empty(t, warnings)
}
