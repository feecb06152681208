package rollout_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/talostest"
)

func (f *fixture) disruption(n *talostest.Node) rollout.Disruption {
	return rollout.Disruption{
		Member: f.member(n), Timeout: patience,
		Start: func(ctx context.Context, c *node.Client) error { return c.Reboot(ctx) },
	}
}

func (f *fixture) disrupt(d rollout.Disruption) error {
	_, err := f.Disrupt(f.t.Context(), d)

	return err
}

func TestDisruptionsAndChangesShareTheLock(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 3, 2)

	var results []<-chan error
	for _, n := range f.all() {
		results = append(results, background(func() error { return f.disrupt(f.disruption(n)) }))
	}

	f.mustApply(f.changes(rebootPatch, f.all()...)...)

	for _, result := range results {
		require.NoError(t, <-result)
	}

	assert.Equal(t, 10, reboots(f.all()...))
	assert.Equal(t, 1, f.MaxControlPlanesDown())
	assert.Equal(t, 1, f.MaxWorkersDown())
}

func TestADisruptionsStepsRunInOrder(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 0)
	n := f.controlPlanes[0]

	var steps []string

	d, needed, errWrong := f.disruption(n), false, errors.New("wrong version")
	d.Needed = func(context.Context, *node.Client) (bool, error) { return needed, nil }
	d.Prepare = func(context.Context, *node.Client) error { steps = append(steps, "prepare"); return nil }
	d.Finish = func(context.Context) error { steps = append(steps, "finish"); return nil }
	d.Verify = func(context.Context, *node.Client) error {
		steps = append(steps, "verify")
		assert.Equal(t, 1, n.Reboots())

		return errWrong
	}

	require.NoError(t, f.disrupt(d))
	assert.Empty(t, steps)

	needed = true

	require.ErrorIs(t, f.disrupt(d), errWrong)
	assert.Equal(t, []string{"prepare", "verify", "finish"}, slices.Compact(steps))
	require.ErrorContains(t, f.disrupt(d), "failed first")
}

func TestTheGateIsPassedAgainAfterSlowPreparation(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 3, 0)
	finished := false

	d := f.disruption(f.controlPlanes[0])
	d.Timeout = shortWait
	d.Prepare = func(context.Context, *node.Client) error { f.controlPlanes[2].PowerOff(); return nil }
	d.Finish = func(context.Context) error { finished = true; return nil }

	require.ErrorContains(t, f.disrupt(d), "would lose quorum")
	assert.Zero(t, f.controlPlanes[0].Reboots())
	assert.True(t, finished)
}
