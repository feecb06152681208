package rollout_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/health"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/parallel"
	"terraform-provider-talos/talos/internal/preflight"
	"terraform-provider-talos/talos/internal/progress"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/talostest"
)

func (f *fixture) reboot(n *talostest.Node, timeout time.Duration) error {
	_, err := f.Reboot(f.t.Context(), rollout.RebootRequest{Machine: f.machine(n), Timeout: timeout})

	return err
}

func TestDisruptionsAndChangesShareTheLock(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 3, 2)

	var results []<-chan error
	for _, n := range f.all() {
		results = append(results, background(func() error { return f.reboot(n, patience) }))
	}

	f.mustApply(f.changes(rebootPatch, f.all()...)...)

	for _, result := range results {
		require.NoError(t, <-result)
	}

	assert.Equal(t, 10, reboots(f.all()...))
	assert.Equal(t, 1, f.MaxControlPlanesDown())
	assert.Equal(t, 1, f.MaxWorkersDown())
}

func TestAnOperationsStepsRunInOrder(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 1)
	n := f.workers[0]

	var (
		mu    sync.Mutex
		steps []string
	)

	n.OnCall(func(method string) {
		if cordoned, _ := f.Kubernetes().Cordoned(n); method == "Pull" || method == "Upgrade" || method == "Reboot" {
			mu.Lock()
			defer mu.Unlock()

			steps = append(steps, fmt.Sprint(method, " cordoned=", cordoned))
		}
	})

	require.NoError(t, f.upgradeDrained(n, talostest.DefaultVersion, patience))
	assert.Empty(t, steps, "a node that is there needs nothing")

	n.Inject(talostest.RollsBack)
	require.ErrorContains(t, f.upgradeDrained(n, "v1.13.10", patience), "rolled back")
	assert.Equal(t, []string{"Pull cordoned=false", "Upgrade cordoned=true", "Reboot cordoned=true"}, steps)
	f.assertSchedulable(n)
	require.ErrorContains(t, f.reboot(n, patience), "failed first")
}

func (f *fixture) upgradeDrained(n *talostest.Node, version string, timeout time.Duration) error {
	image, err := node.ParseImage("ghcr.io/siderolabs/installer:" + version)
	require.NoError(f.t, err)

	_, _, err = f.Upgrade(f.t.Context(), rollout.UpgradeRequest{Upgrade: preflight.Upgrade{Machine: f.running(n, image)}, Drain: true, Timeout: timeout})

	return err
}

func (f *fixture) assertSchedulable(n *talostest.Node) {
	cordoned, err := f.Kubernetes().Cordoned(n)
	require.NoError(f.t, err)
	assert.False(f.t, cordoned)
}

func TestTheRulesAreAskedAgainAfterSlowPreparation(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 3, 0)
	n := f.controlPlanes[0]
	n.OnCall(func(method string) {
		if method == "Upgrade" {
			f.controlPlanes[2].PowerOff()
		}
	})

	require.ErrorContains(t, f.upgradeDrained(n, "v1.13.10", shortWait), "would lose quorum")
	assert.Zero(t, n.Reboots())
	f.assertSchedulable(n)
}

func TestAChangeGoesToOneWorkerFirst(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 4)
	f.run = newRun(t, 4)

	for _, n := range f.workers {
		n.KubeletFailsWhen(harmful)
	}

	_, err := f.applyWhole(2*shortWait, f.changes(kubeletPatch, f.workers...)...)
	require.ErrorContains(t, err, "without a healthy kubelet")
	assert.Equal(t, 1, calls("ApplyConfiguration", f.workers...))
}

func TestAWorkerThatIsDownAndOneThatIsDrainingBothCount(t *testing.T) {
	t.Parallel()

	f, folder := newCluster(t, 1, 4), t.TempDir()
	f.workers[3].PowerOff()

	// Each is a process of its own, and a reset is no change to be tried first.
	require.NoError(t, errors.Join(parallel.Map(f.removals(f.workers[:3]...), func(removal rollout.Removal) error {
		run := newRun(t, 2)
		run.ShareFolder(folder)
		removal.Drain = true

		_, err := run.Reset(t.Context(), rollout.ResetRequest{Removals: []rollout.Removal{removal}, Timeout: patience})

		return err
	})...))
	assert.Equal(t, 2, f.MaxWorkersDown())
}

func TestARepairThatTheCLIHasNotStartedIsNotWaitedFor(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 3, 0)
	broken := f.controlPlanes[2]
	broken.APIServerFailsWhen(harmful)
	require.NoError(t, broken.SetConfig(f.config(machineconfig.ControlPlane, apiServerPatch)))
	require.NoError(t, f.Settle())

	err := f.applyEach(t.Context(), forever, f.changes(sysctlPatch, f.controlPlanes[0])...)[0]
	require.ErrorContains(t, err, described(broken)+" is without a ready API server")
	require.ErrorContains(t, err, "-target")

	require.NoError(t, errors.Join(f.applyEach(t.Context(), patience, f.changes(sysctlPatch, f.controlPlanes...)...)...))
	f.assertHave(sysctlPatch, f.controlPlanes...)
}

func TestARetriedResetDeletesTheNodeThatTheFirstLeft(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 2)
	f.workers[0].Wipe()
	require.NoError(t, f.Settle())
	require.ErrorContains(t, f.reboot(f.workers[1], shortWait), "max_unavailable")

	f.nextRun()
	_, err := f.Reset(t.Context(), rollout.ResetRequest{Removals: f.removals(f.workers[0]), Endpoints: f.addresses(f.controlPlanes...)})
	require.NoError(t, err)

	f.nextRun()
	require.NoError(t, f.reboot(f.workers[1], patience))
}

func TestTheWaitForHealthIsLogged(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 0)

	var lines []string

	ctx := progress.With(f.within(patience), func(message string) { lines = append(lines, message) })
	require.NoError(t, f.wait(ctx, health.Request{Machine: f.machine(f.controlPlanes[0]), WaitFor: health.ReadyHealthy}))
	assert.Contains(t, strings.Join(lines, "\n"), "health check: waiting for etcd to be healthy")
}

func TestARetryIsNotGreenBecauseItsLastLookWasCutShort(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 1)
	worker := f.workers[0]
	worker.KubeletFailsWhen(harmful)
	require.NoError(t, worker.SetConfig(f.config(machineconfig.Worker, kubeletPatch)))
	require.NoError(t, f.Settle())
	f.controlPlanes[0].Inject(talostest.Hang)

	// One is the retry of a create, and the other of an update.
	for _, isNew := range []bool{true, false} {
		change := f.change(worker, kubeletPatch, rollout.ModeAuto)
		change.New, change.Unconfirmed = isNew, !isNew

		report, err := f.applyWhole(3*time.Second, change)
		require.Error(t, err)
		assert.NotEqual(t, outcomes(rollout.Done), report.Outcomes)
	}
}
