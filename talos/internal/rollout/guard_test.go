package rollout_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/rollout"
)

func TestRunsOnOneMachineShareTheLock(t *testing.T) {
	t.Parallel()

	f, folder := newCluster(t, 3, 2), t.TempDir()

	var runs []<-chan error

	for _, change := range f.changes(rebootPatch, f.all()...) {
		run := rollout.NewQuickCoordinator(t, 1)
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
	change.NodeID = rollout.Observe(t.Context(), f.members(f.workers[1]))[0].NodeID

	_, err := f.applyWhole(patience, change)
	require.ErrorContains(t, err, "another machine")
	assert.Zero(t, calls("ApplyConfiguration", f.workers...))
}
