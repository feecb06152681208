package rollout_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/plan"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/talostest"
)

func TestThePlanOfANodeThatIsNewToState(t *testing.T) {
	t.Parallel()

	const overwritten = ": whatever it runs will be overwritten"

	f := newCluster(t, 1, 2)
	running, off, blank := f.workers[0], f.workers[1], f.blank(machineconfig.Worker)
	off.PowerOff()

	asItIs := func(*plan.Wanted) {}
	noCredentials := func(k *plan.Wanted) { k.Credentials = node.Credentials{} }
	nothingKnown := func(k *plan.Wanted) { k.Credentials, k.Config = node.Credentials{}, "" }
	deferred := func(k *plan.Wanted) { k.Pending = false }

	for name, test := range map[string]struct {
		node  *talostest.Node
		patch string
		mode  rollout.Mode
		edit  func(*plan.Wanted)
		want  string
	}{
		"silent":                   {off, livePatch, rollout.ModeAuto, asItIs, overwritten + ", and it may reboot; it could not be asked"},
		"silent, without a reboot": {off, livePatch, rollout.ModeNoReboot, asItIs, overwritten + "; it could not be asked"},
		"no credentials":           {running, livePatch, rollout.ModeStaged, noCredentials, overwritten + "; the plan does not know enough"},
		"nothing known, running":   {running, livePatch, rollout.ModeAuto, nothingKnown, overwritten + ", and it may reboot"},
		"nothing known, blank":     {blank, livePatch, rollout.ModeAuto, nothingKnown, ""},
		"nothing known, silent":    {off, livePatch, rollout.ModeAuto, nothingKnown, ""},
		"deferred, the same":       {running, "", rollout.ModeAuto, deferred, ""},
		"deferred, another": {
			running, livePatch, rollout.ModeAuto, deferred,
			": runs another config; this apply leaves it alone, and the next will change these paths: machine.nodeLabels",
		},
	} {
		keep := plan.Wanted{Change: f.change(test.node, test.patch, test.mode), Pending: true}
		keep.New = true
		test.edit(&keep)

		t.Run(name, func(t *testing.T) {
			t.Parallel()

			_, warnings, err := newRun(t, 1).Plan(t.Context(), plan.Intent{Wanted: []plan.Wanted{keep}})
			require.NoError(t, err)
			assert.Zero(t, test.node.Calls("ApplyConfiguration"))

			if test.want == "" {
				assert.Empty(t, warnings)

				return
			}

			require.Len(t, warnings, 1)
			assert.Contains(t, warnings[0], test.node.Address()+test.want)
		})
	}
}
