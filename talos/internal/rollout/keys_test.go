package rollout_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/rollout"
)

// Resources are refreshed and planned side by side, so a node may be planned between the two steps of a holder.
func TestRefreshedKeysAreLostOnlyToACreate(t *testing.T) {
	t.Parallel()

	f := newFixture(t).boot(1, 0)
	cas := f.secrets.Trust().EachTalosCA()
	refreshed := rollout.Keys{Holder: "the holder", Stored: cas}

	var (
		stays        = rollout.Intent{Keys: rollout.Keys{Holder: refreshed.Holder, Stored: cas, Planned: cas}}
		staysUnknown = rollout.Intent{Keys: refreshed}
		newHolder    = rollout.Intent{Keys: rollout.Keys{Holder: "a new holder"}, Creates: true}
		newCopy      = rollout.Intent{Keys: rollout.Keys{Holder: "a new holder", Planned: cas}, Creates: true}
		newNode      = rollout.Intent{Creates: true}
		removed      = rollout.Intent{Keys: refreshed, Destroys: true}
	)

	for name, test := range map[string]struct {
		before []rollout.Intent
		lost   bool
	}{
		"not planned yet":                      {},
		"not planned yet, beside a new node":   {before: []rollout.Intent{newNode}},
		"planned before a new holder":          {before: []rollout.Intent{stays, newHolder}},
		"planned after a new holder":           {before: []rollout.Intent{newHolder, stays}},
		"planned after it, with unknown input": {before: []rollout.Intent{newHolder, staysUnknown}},
		"tainted, and given the same keys":     {before: []rollout.Intent{newCopy}},
		"tainted":                              {before: []rollout.Intent{newHolder}, lost: true},
		"removed":                              {before: []rollout.Intent{removed}, lost: true},
	} {
		t.Run(name, func(t *testing.T) {
			c := rollout.NewQuickCoordinator(t, 1)
			c.FoundKeys(refreshed)

			for _, intent := range test.before {
				_, _, err := c.Plan(t.Context(), intent)
				require.NoError(t, err)
			}

			unknownConfig := rollout.Keep{Change: rollout.Change{Member: f.member(f.controlPlanes[0])}, Pending: true}

			_, _, err := c.Plan(t.Context(), rollout.Intent{Keeps: []rollout.Keep{unknownConfig}})
			if test.lost {
				assert.ErrorContains(t, err, "would lose the keys of its running cluster, which are held by the holder")
			} else {
				assert.NoError(t, err)
			}
		})
	}
}
