package provider_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

func TestARebootIsPendingUntilANightlyJobMakesIt(t *testing.T) {
	t.Parallel()

	for name, test := range map[string]struct {
		form                      layout
		version, kubernetes, mode string
	}{
		"staged":                     {asNodeBlocks, newTalos, "1.34.3", "staged-if-reboot"},
		"staged where none shows it": {asForEach, "v1.9.6", "1.32.3", "staged-if-reboot"},
		"read only at boot":          {asForEach, "v1.14.0", "1.34.3", "no-reboot"},
	} {
		t.Run(name, func(t *testing.T) {
			acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
				options := talostest.NodeOptions{Version: test.version}
				f := newFleet(t, s, test.form, 0, 0).with(test.form, controlPlaneRole, 1, options).with(test.form, workerRole, 1, options)
				worker := &f.machines[1]

				f.mode, f.kubernetes = test.mode, test.kubernetes
				f.more = "output \"pending\" {\nvalue = " + f.instance(*worker) + ".pending_reboot\n}"
				if test.form == asNodeBlocks {
					f.more = "output \"pending\" {\nvalue = join(\"\", talos_gen_config.this.pending_reboot) == \"" + worker.Address() + "\"\n}"
				}

				f.up()
				assert.Equal(t, "false", f.Output("pending"))

				worker.patch = envPatch("night")
				f.up()
				assert.Equal(t, "true", f.Output("pending"))

				f.patches = []string{`{ machine = { nodeLabels = { later = "true" } } }`}
				f.up()
				assert.Contains(t, acctest.OneLine(f.PlanEmpty()), "node "+worker.Address()+": a reboot is pending")

				// The job has a state of its own.
				job := acctest.New(t, s.CLI)
				for _, night := range []string{"1", "2"} {
					job.Config(forEachNode("talos_reboot", f.started, "talos_config = "+acctest.Quote(f.Attr(genConfig, "talos_config")),
						"only_if_pending = true", `mode = "powercycle"`, triggersArgument(night)))
					assert.Equal(t, night == "1", strings.Contains(job.Apply(), "will reboot"))
					assert.Equal(t, []int{0, 1}, rebootsOf(f.started...))
				}

				require.NoError(t, f.Settle())
				assert.Equal(t, 1, f.running("night"))
				assert.Equal(t, 1, worker.Calls("powercycle"))
				assert.NotContains(t, f.Apply(), "is pending")
				assert.Equal(t, "false", f.Output("pending"))
				f.PlanEmpty()
			})
		})
	}
}
