package rollout_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/talostest"
)

const cancelledApply talostest.Fault = "cancelled apply"

// scenario is one rollout with one fault, drawn from a seed.
type scenario struct {
	talos, patch  string
	mode          rollout.Mode
	fault         talostest.Fault
	victim        int   // among the control planes, then the worker
	afterCalls    int32 // when the apply is cancelled
	whole, routed bool
	order         []int
}

func drawScenario(seed uint64) scenario {
	random := rand.New(rand.NewPCG(seed, 0))
	s := scenario{
		talos:  []string{"v1.2.3", "v1.9.5", "v1.12.6", "v1.13.9", "v1.14.0"}[random.IntN(5)],
		patch:  []string{rebootPatch, rebootPatch, networkPatch}[random.IntN(3)],
		mode:   []rollout.Mode{rollout.ModeAuto, rollout.ModeReboot}[random.IntN(2)],
		fault:  []talostest.Fault{talostest.NeverReturns, talostest.DropApplyReply, talostest.UnhealthyEtcd, cancelledApply}[seed%4],
		victim: random.IntN(4), afterCalls: 1 + random.Int32N(160),
		whole: random.IntN(2) == 0, routed: random.IntN(3) == 0,
		order: random.Perm(4),
	}

	if s.fault == talostest.UnhealthyEtcd {
		s.victim %= 3
	}

	return s
}

func (s scenario) run(t *testing.T) {
	f := newFixture(t)
	f.talos = s.talos
	nodes := slices.Concat(f.start(3, 1).controlPlanes, f.workers)
	secrets := f.secrets.YAML()

	var changes []rollout.Change

	for _, i := range s.order {
		change := f.change(nodes[i], s.patch, s.mode)
		if s.routed {
			change.Machine = f.via(nodes[0].Endpoint(), nodes[i].Address())
		}

		changes = append(changes, change)
	}

	apply := func(ctx context.Context, timeout time.Duration) error {
		f.nextRun()

		if !s.whole {
			return errors.Join(f.applyEach(ctx, timeout, changes...)...)
		}

		_, err := f.Apply(ctx, rollout.Request{Changes: changes, Timeout: timeout, Whole: true})

		return err
	}

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()

	switch s.fault {
	case cancelledApply:
		var seen atomic.Int32

		for _, n := range nodes {
			n.OnCall(func(string) {
				if seen.Add(1) == s.afterCalls {
					cancel()
				}
			})
		}

		_ = apply(ctx, patience) // It may have finished first.
	case talostest.DropApplyReply:
		nodes[s.victim].Inject(s.fault)
		require.NoError(t, apply(ctx, patience))
	default:
		nodes[s.victim].Inject(s.fault)

		// A second run while the fault lasts knows nothing of the first.
		for range 2 {
			if err := apply(ctx, shortWait/2); err == nil {
				f.assertHave(s.patch, nodes...)
			}
		}
	}

	nodes[s.victim].Heal()
	require.NoError(t, apply(t.Context(), patience))
	f.assertHave(s.patch, nodes...)
	assert.LessOrEqual(t, f.MaxControlPlanesDown(), 1)
	assert.Len(t, f.EtcdMembers(), 3)

	for _, n := range f.controlPlanes {
		held, err := machineconfig.ParseSecrets(n.Config())
		require.NoError(t, err)
		assert.True(t, held.YAML() == secrets, "the secrets of %s changed", n.Address())
		assert.LessOrEqual(t, n.Reboots(), 1)
	}
}

// It is not parallel: its load would make the short timeouts of other tests run out before their first answer.
func TestSeededRolloutsWithFaults(t *testing.T) {
	// They mostly wait, so more run at once than t.Parallel would allow.
	var group errgroup.Group

	group.SetLimit(40)

	seeds, err := strconv.ParseUint(cmp.Or(os.Getenv("SEEDS"), "12"), 10, 64)
	require.NoError(t, err)

	for seed := range seeds {
		group.Go(func() error {
			t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
				s := drawScenario(seed)
				t.Logf("%+v", s)
				s.run(t)
			})

			return nil
		})
	}

	require.NoError(t, group.Wait())
}
