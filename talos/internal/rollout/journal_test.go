package rollout_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/plan"
	"terraform-provider-talos/talos/internal/rollout"
)

func TestAliasesSeeEachOthersPlansWithinOneCommand(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 1)
	keep := plan.Intent{Resource: "kept", Wanted: []plan.Wanted{{Change: f.changes("", f.workers...)[0], Role: machineconfig.Worker}}}
	wipe := plan.Intent{Resource: "gone", Releases: f.removals(f.workers...), KeyPlan: destroys}
	ownWipe := wipe
	ownWipe.Resource = keep.Resource

	for name, test := range map[string]struct {
		first, second plan.Intent
		secondRun     string
		applied       bool
		refused       bool
	}{
		"a keep, then a wipe":      {first: keep, second: wipe, refused: true},
		"a wipe, then a keep":      {first: wipe, second: keep, refused: true},
		"the two plans of destroy": {first: keep, second: ownWipe},
		"another command":          {first: keep, second: wipe, secondRun: "2"},
		"after an apply":           {first: wipe, second: keep, applied: true},
	} {
		folder := t.TempDir()
		alias := func(name string) *run {
			c := newRunWith(t, rollout.Options{Run: "1" + name})
			c.ShareFolder(folder)

			return c
		}

		_, _, err := alias("").Plan(t.Context(), test.first)
		require.NoError(t, err, name)

		if test.applied {
			alias("").Roster.EndPlan()
		}

		_, _, err = alias(test.secondRun).Plan(t.Context(), test.second)
		if test.refused {
			assert.ErrorContains(t, err, "would wipe a machine that it also keeps", name)
		} else {
			assert.NoError(t, err, name)
		}
	}
}

func TestAnAliasKeepsTheLastCopyOfEtcdInEitherOrder(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 0)

	for _, wipeFirst := range []bool{true, false} {
		folder := t.TempDir()
		wiping, keeping := newRunWith(t, rollout.Options{Run: "1"}), newRunWith(t, rollout.Options{Run: "1"})
		wiping.ShareFolder(folder)
		keeping.ShareFolder(folder)

		steps := []func() error{
			func() error {
				return keeping.planner.KeepCluster(t.Context(), plan.KeptBootstrap{Machine: f.machine(f.controlPlanes[0])})
			},
			func() error {
				_, _, err := wiping.Plan(t.Context(), plan.Intent{Releases: f.removals(f.controlPlanes...), KeyPlan: destroys})

				return err
			},
		}
		if wipeFirst {
			slices.Reverse(steps)
		}

		require.NoError(t, steps[0]())
		assert.ErrorContains(t, steps[1](), "etcd's last copy")
	}
}

func TestWithoutAJournalAPlanKeepsButDoesNotWipe(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 1)
	f.ShareFolder("")

	_, _, err := f.Plan(t.Context(), plan.Intent{Wanted: []plan.Wanted{{Change: f.changes("", f.controlPlanes...)[0]}}})
	require.NoError(t, err)

	_, _, err = f.Plan(t.Context(), plan.Intent{Releases: f.removals(f.workers...), KeyPlan: destroys})
	require.ErrorContains(t, err, "set TMPDIR")
}
