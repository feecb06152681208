package rollout_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/talostest"
)

func TestRunsOnOneMachineShareTheLock(t *testing.T) {
	t.Parallel()

	f, folder := newCluster(t, 3, 2), t.TempDir()

	var runs []<-chan error

	for _, change := range f.changes(rebootPatch, f.all()...) {
		run := newRun(t, 1)
		run.ShareFolder(folder)

		runs = append(runs, background(func() error {
			_, err := run.Apply(t.Context(), rollout.Request{Changes: []rollout.Change{change}, Timeout: patience})

			return err
		}))
	}

	for _, run := range runs {
		require.NoError(t, <-run)
	}

	assert.Equal(t, 1, f.MaxControlPlanesDown())
	assert.Equal(t, 1, f.MaxWorkersDown())
}

func TestWithoutAWritableFolderARolloutWarnsAndGoesOn(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 3, 0)
	f.ShareFolder("")

	report := f.mustApply(f.changes(rebootPatch, f.controlPlanes...)...)
	require.NotEmpty(t, report.Warnings)
	assert.Contains(t, report.Warnings[0], "no temporary or cache folder is writable")
	assert.Equal(t, 1, f.MaxControlPlanesDown())
	f.assertHave(rebootPatch, f.controlPlanes...)
}

func TestAConfigIsNotSentToAnotherMachineThanStateKnows(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 2)
	change := f.change(f.workers[0], livePatch, rollout.ModeAuto)
	change.NodeID = observe.Observe(t.Context(), f.machine(f.workers[1])).NodeID

	_, err := f.applyWhole(patience, change)
	require.ErrorContains(t, err, "another machine")
	assert.Zero(t, calls("ApplyConfiguration", f.workers...))
}

func TestABootstrapWaitsForTheTalosconfigsEndpointsUnlessTheyCannotHaveData(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	virtual, silent := f.ReserveAddress(), f.ReserveAddress()
	patch := "machine: {network: {interfaces: [{interface: eth0, dhcp: true, vip: {ip: " + virtual + "}}]}}"
	n := f.add(machineconfig.ControlPlane, talostest.NodeOptions{Config: f.config(machineconfig.ControlPlane, patch)})
	worker := f.boot(0, 1).workers[0]

	bootstrap := func(timeout time.Duration, endpoints ...string) error {
		request := rollout.BootstrapRequest{Machine: f.machine(n), Timeout: timeout}
		for _, endpoint := range endpoints {
			request.Endpoints = append(request.Endpoints, node.Address{Host: endpoint})
		}

		_, err := f.Bootstrap(t.Context(), request)

		return err
	}

	require.ErrorContains(t, bootstrap(shortWait, silent), "control plane "+silent+" may have etcd data")
	require.NoError(t, bootstrap(patience, virtual, worker.Address(), n.Address()))
	assert.Equal(t, 1, f.EtcdClusters())
}

func TestACorrectionGetsPastAVictimThatStaysDown(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 3, 1)
	victim := f.controlPlanes[0]
	victim.PowerOff()

	changes := f.changes(livePatch, slices.Concat(f.controlPlanes, f.workers)...)
	changes[0].Unconfirmed = true

	report, err := f.applyWhole(shortWait, changes...)
	require.ErrorContains(t, err, "node "+victim.Address()+": still unreachable")
	assert.Equal(t, outcomes(rollout.Untouched, rollout.Done, rollout.Done, rollout.Done), report.Outcomes)
}
