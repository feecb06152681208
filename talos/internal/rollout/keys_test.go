package rollout_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/plan"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/internal/roster"
)

// Resources are refreshed and planned side by side, so a node may be planned between the two steps of a holder.
func TestRefreshedKeysAreLostOnlyToACreate(t *testing.T) {
	t.Parallel()

	f := newFixture(t).boot(1, 0)
	cas := f.secrets.Trust().EachTalosCA()
	refreshed := roster.Keys{Holder: "the holder", Stored: cas}

	var (
		stays        = plan.Intent{KeyPlan: roster.KeyPlan{Keys: roster.Keys{Holder: refreshed.Holder, Stored: cas, Planned: cas}}}
		staysUnknown = plan.Intent{KeyPlan: roster.KeyPlan{Keys: refreshed}}
		newHolder    = plan.Intent{KeyPlan: roster.KeyPlan{Keys: roster.Keys{Holder: "a new holder"}, Creates: true}}
		newCopy      = plan.Intent{KeyPlan: roster.KeyPlan{Keys: roster.Keys{Holder: "a new holder", Planned: cas}, Creates: true}}
		newNode      = plan.Intent{KeyPlan: roster.KeyPlan{Creates: true}}
		removed      = plan.Intent{KeyPlan: roster.KeyPlan{Keys: refreshed, Destroys: true}}
	)

	for name, test := range map[string]struct {
		before []plan.Intent
		lost   bool
	}{
		"not planned yet":                      {},
		"not planned yet, beside a new node":   {before: []plan.Intent{newNode}},
		"planned before a new holder":          {before: []plan.Intent{stays, newHolder}},
		"planned after a new holder":           {before: []plan.Intent{newHolder, stays}},
		"planned after it, with unknown input": {before: []plan.Intent{newHolder, staysUnknown}},
		"tainted, and given the same keys":     {before: []plan.Intent{newCopy}},
		"tainted":                              {before: []plan.Intent{newHolder}, lost: true},
		"removed":                              {before: []plan.Intent{removed}, lost: true},
	} {
		t.Run(name, func(t *testing.T) {
			c := newRun(t, 1)
			c.Roster.FoundKeys(refreshed)

			for _, intent := range test.before {
				_, _, err := c.Plan(t.Context(), intent)
				require.NoError(t, err)
			}

			unknownConfig := plan.Wanted{Change: rollout.Change{Machine: f.machine(f.controlPlanes[0])}, Pending: true}

			_, _, err := c.Plan(t.Context(), plan.Intent{Wanted: []plan.Wanted{unknownConfig}})
			if test.lost {
				assert.ErrorContains(t, err, "would lose the keys of its running cluster, which are held by the holder")
			} else {
				assert.NoError(t, err)
			}
		})
	}
}
