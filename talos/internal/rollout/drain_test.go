package rollout_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/talostest"
)

func TestADrainHonoursBudgetsAndLiftsItsCordon(t *testing.T) {
	t.Parallel()

	for name, disrupt := range map[string]func(*fixture, *talostest.Node, time.Duration) (rollout.Report, error){
		"changed": func(f *fixture, n *talostest.Node, timeout time.Duration) (rollout.Report, error) {
			change := f.change(n, rebootPatch, rollout.ModeAuto)
			change.Drain = true

			return f.applyWhole(timeout, change)
		},
		"reset": func(f *fixture, n *talostest.Node, timeout time.Duration) (rollout.Report, error) {
			return f.Reset(f.t.Context(), rollout.ResetRequest{
				Removals: []rollout.Removal{{Machine: f.machine(n), Wipe: rollout.WipeState, Drain: true}}, Timeout: timeout,
			})
		},
		"rebooted": func(f *fixture, n *talostest.Node, timeout time.Duration) (rollout.Report, error) {
			return f.Reboot(f.t.Context(), rollout.RebootRequest{Machine: f.machine(n), Drain: true, Timeout: timeout})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()

			f := newCluster(t, 1, 1)
			n, kubernetes := f.workers[0], f.Kubernetes()
			require.NoError(t, kubernetes.AddPod(n, "guarded"))
			require.NoError(t, kubernetes.BlockEviction("guarded"))

			assertLeft := func(want ...string) {
				pods, err := kubernetes.Pods(n)
				require.NoError(t, err)
				assert.Equal(t, want, pods)

				if !n.InMaintenance() {
					cordoned, err := kubernetes.Cordoned(n)
					require.NoError(t, err)
					assert.False(t, cordoned)
				}
			}

			_, err := disrupt(f, n, shortWait)
			require.ErrorContains(t, err, "pod default/guarded cannot be evicted")
			require.ErrorContains(t, err, "it was not "+name)
			assert.Zero(t, n.Reboots())
			assertLeft("guarded")

			f.nextRun()
			require.NoError(t, kubernetes.AllowEviction("guarded"))

			_, err = disrupt(f, n, patience)
			require.NoError(t, err)
			assert.Equal(t, 1, n.Reboots())
			assertLeft()
		})
	}
}

func TestOnlyARebootIsDrainedFor(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 1)
	n := f.workers[0]
	require.NoError(t, f.Kubernetes().AddPod(n, "app"))

	change := f.change(n, livePatch, rollout.ModeAuto)
	change.Drain = true
	report := f.mustApply(change)

	pods, err := f.Kubernetes().Pods(n)
	require.NoError(t, err)
	assert.Equal(t, []string{"app"}, pods)

	// This is what a run that was killed after its reboot leaves.
	require.NoError(t, f.Kubernetes().Patch("/api/v1/nodes/"+n.Hostname(), map[string]any{
		"metadata": map[string]any{"annotations": map[string]string{"terraform-provider-talos/cordoned": "true"}},
		"spec":     map[string]bool{"unschedulable": true},
	}))

	change.NodeID, change.Expected = report.Findings[0].NodeID, "an earlier config"
	f.mustApply(change)

	cordoned, err := f.Kubernetes().Cordoned(n)
	require.NoError(t, err)
	assert.False(t, cordoned)
}
