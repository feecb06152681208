package rollout_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/plan"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/talostest"
)

func TestAnUpgradePullsItsImagesBeforeAnyNodeChanges(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 1)
	f.kubernetes = nextKubernetes
	f.workers[0].Inject(talostest.PullFails)

	_, err := f.applyWhole(patience, f.changes("", f.all()...)...)
	require.ErrorContains(t, err, "node "+f.workers[0].Address()+": cannot pull ghcr.io/siderolabs/kubelet:v"+nextKubernetes)
	assert.Equal(t, 4, calls("ImagePull", f.controlPlanes...))

	f.nextRun()
	require.ErrorContains(t, errors.Join(f.applyEach(t.Context(), patience, f.changes("", f.workers...)...)...), "cannot pull")
	assert.Zero(t, calls("ApplyConfiguration", f.all()...))

	const mirror = "machine: {registries: {mirrors: {ghcr.io: {endpoints: ['https://localhost']}}}}"

	// The old config's mirrors say nothing of the new one's.
	f.nextRun()
	f.mustApply(f.changes(mirror, f.all()...)...)
	f.assertHave(mirror, f.all()...)
}

func TestThePlanRefusesARemovedFlagWithoutAskingTheNode(t *testing.T) {
	t.Parallel()

	const patch = "machine: {kubelet: {extraArgs: {pod-infra-container-image: pause}}}"

	f := newFixture(t).boot(1, 0)
	_, err := f.preview(f.changes(patch, f.controlPlanes...))
	require.NoError(t, err)

	f.controlPlanes[0].PowerOff()
	f.kubernetes = nextKubernetes
	_, err = f.preview(f.changes(patch, f.controlPlanes...))
	require.ErrorContains(t, err, "machine.kubelet.extraArgs has the flag pod-infra-container-image, which Kubernetes 1.35 removed")
}

func TestThePlanGoesByAPlannedTalosAndTheApplyByTheLiveOne(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	f.talos = "v1.11.5"
	f.start(1, 0).kubernetes = nextKubernetes
	changes := f.changes("", f.controlPlanes...)

	planWith := func(upgrades ...node.Version) error {
		f.nextRun()

		for _, version := range upgrades {
			f.planner.Upgrade(changes[0].Machine, version)
		}

		_, _, err := f.Plan(t.Context(), plan.Intent{Wanted: []plan.Wanted{{Change: changes[0], Pending: true}}})

		return err
	}

	require.ErrorContains(t, planWith(), "add depends_on = [the node's talos_upgrade]")
	require.ErrorContains(t, planWith("v1.11.6"), "too new to be used with Talos 1.11.6")
	require.NoError(t, planWith(""))
	require.NoError(t, planWith("v1.12.6"))

	_, err := f.applyWhole(patience, changes...)
	require.ErrorContains(t, err, "add depends_on = [the node's talos_upgrade]")
	assert.Zero(t, calls("ApplyConfiguration", f.controlPlanes...))
}

func TestStagedIfRebootStagesOnlyWhatNeedsAReboot(t *testing.T) {
	t.Parallel()

	for _, talos := range []string{"v1.9.5", "v1.13.9"} {
		f := newFixture(t)
		f.talos, f.kubernetes = talos, "1.32.3"
		n := f.start(1, 0).controlPlanes[0]

		apply := func(patch string) string {
			change := f.change(n, patch, rollout.ModeStagedIfReboot)
			warnings, err := f.preview([]rollout.Change{change})
			require.NoError(t, err)
			assert.Equal(t, outcomes(rollout.Done), f.mustApply(change).Outcomes)

			return strings.Join(warnings, "\n")
		}

		assert.Empty(t, apply(livePatch))
		f.assertHave(livePatch, n)

		assert.Contains(t, apply(rebootPatch), "will only be staged")
		f.assertHave(livePatch, n)
		assert.True(t, strings.Contains(n.StagedConfig(), "HTTP_PASSWORD"), talos)

		apply(livePatch)
		assert.False(t, strings.Contains(n.StagedConfig(), "HTTP_PASSWORD"), "a revert takes the staged config back on %s", talos)
		assert.Zero(t, n.Reboots())
	}
}
