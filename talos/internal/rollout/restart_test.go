package rollout_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/talostest"
)

const (
	apiServerPatch = "cluster: {apiServer: {extraArgs: {harmful: 'true'}}}"
	kubeletPatch   = "machine: {kubelet: {extraArgs: {harmful: 'true'}}}"
)

func harmful(config string) bool { return strings.Contains(config, "harmful") }

// newSlowCluster has pods that take a second to follow a change, and half as long to start.
func newSlowCluster(t *testing.T, controlPlanes, workers int) *fixture {
	t.Helper()

	f := newFixture(t)

	for i := range controlPlanes + workers {
		role := machineconfig.Worker
		if i < controlPlanes {
			role = machineconfig.ControlPlane
		}

		f.add(role, talostest.NodeOptions{Config: f.config(role, ""), PodDelay: time.Second, RebootTime: 1500 * time.Millisecond, CrashTime: 300 * time.Millisecond})
	}

	return f.start(0, 0)
}

func TestATrialLastsUntilWhatItRestartsIsBack(t *testing.T) {
	t.Parallel()

	for patch, harm := range map[string]func(*talostest.Node, func(string) bool){
		apiServerPatch: (*talostest.Node).APIServerFailsWhen,
		kubeletPatch:   (*talostest.Node).KubeletFailsWhen,
	} {
		t.Run(patch, func(t *testing.T) {
			t.Parallel()

			f := newSlowCluster(t, 1, 0)
			n := f.controlPlanes[0]
			harm(n, harmful)

			_, err := f.applyWhole(16*time.Second, f.change(n, patch, rollout.ModeTry))
			require.ErrorContains(t, err, "failed the trial")
			f.assertHave("", n)
			assert.Zero(t, n.Calls("ApplyConfiguration/no-reboot"))

			n.Heal()
			require.NoError(t, f.Settle())
			f.nextRun()
			f.mustApply(f.change(n, patch, rollout.ModeTry))
			f.assertHave(patch, n)
		})
	}
}

func TestWhateverRewritesTheAPIServerReachesOneAtATime(t *testing.T) {
	t.Parallel()

	for _, patch := range []string{
		"cluster: {controlPlane: {endpoint: 'https://127.0.0.1:1'}, apiServer: {extraArgs: {service-account-issuer: 'https://127.0.0.1:1'}}}",
		"cluster: {controlPlane: {localAPIServerPort: 7443}}",
		"cluster: {network: {serviceSubnets: [10.97.0.0/16]}}",
		"cluster: {externalCloudProvider: {enabled: true}}",
		"cluster: {clusterName: other}",
	} {
		t.Run(patch, func(t *testing.T) {
			t.Parallel()

			f := newSlowCluster(t, 3, 0)
			f.mustApply(f.changes(patch, f.controlPlanes...)...)
			require.NoError(t, f.Settle())
			assert.Equal(t, 1, f.MaxAPIServersDown())
		})
	}
}

func TestAnAPIServerInACrashLoopIsNeitherASuccessNorBack(t *testing.T) {
	t.Parallel()

	// Between two crashes the pod is ready, and only Talos's own status still lags.
	const podDown = "API server|staticPods"

	f := newSlowCluster(t, 3, 0)
	for _, n := range f.controlPlanes {
		n.APIServerCrashLoopsWhen(harmful)
	}

	wait := max(8*time.Second, 2*shortWait)
	changes := f.changes(apiServerPatch, f.controlPlanes...)
	_, err := f.applyWhole(wait, changes...)
	require.Error(t, err)
	require.Regexp(t, podDown, err.Error())

	changes[0].Unconfirmed = true

	f.nextRun()

	_, err = f.applyWhole(wait, changes...)
	require.Error(t, err)
	require.Regexp(t, podDown, err.Error())
	f.assertHave("", f.controlPlanes[1:]...)
}

func TestWorkersRestartTheirKubeletsOneAtATime(t *testing.T) {
	t.Parallel()

	f := newSlowCluster(t, 1, 3)
	f.mustApply(f.changes(kubeletPatch, f.workers...)...)
	require.NoError(t, f.Settle())
	assert.Equal(t, 1, f.MaxWorkersDisrupted())
}
