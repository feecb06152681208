package provider_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

// These tests make a bad change and retry it, each time on a runner that knows nothing but state.

const (
	badSysctl    = `{ machine = { sysctls = { "net.ipv4.conf.all.harmful" = "1" } } }`
	badAPIServer = `{ cluster = { apiServer = { extraArgs = { harmful = "true" } } } }`
)

// newHurriedFleet is up, on fresh runners, with timeouts that are meant to run out.
func newHurriedFleet(t *testing.T, s *acctest.Stack, form layout, controlPlanes, workers int) *fleet {
	t.Helper()

	f := newFleet(t, s, form, controlPlanes, workers).up()
	f.timeout = timeoutOfAtLeast(8)

	return f
}

func (f *fleet) patchRole(role, patch string) {
	f.edit(func(m *machine) {
		if m.role == role {
			m.patch = patch
		}
	})
}

// victim is the one machine that runs a harmful config.
func (f *fleet) victim() machine {
	f.t.Helper()
	require.Equal(f.t, 1, f.running("harmful"), "nodes with the bad change")

	return f.machines[slices.IndexFunc(f.machines, func(m machine) bool { return harmful(m.Config()) })]
}

// described is how a verdict names a machine.
func described(n *talostest.Node) string { return fmt.Sprintf("%s (%s)", n.Hostname(), n.Address()) }

// killOnceHarmed ends an apply, as the death of its runner would, when a node has taken the bad change.
func (f *fleet) killOnceHarmed() {
	f.t.Helper()
	f.AsProcess()
	f.write()

	command := f.Stack.Start("apply")
	require.Eventually(f.t, func() bool { return f.running("harmful") > 0 }, patience, time.Millisecond)
	command.Kill()
	require.NoError(f.t, f.Settle())
}

func TestAccidentABadFlagForTheControllerManager(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newHurriedFleet(t, s, form, 3, 0)
		f.edit(func(m *machine) { m.ControllerManagerFailsWhen(harmful) })
		f.patches = []string{`{ cluster = { controllerManager = { extraArgs = { harmful = "true" } } } }`}

		assert.Contains(t, f.fails("apply"), "without a ready controller manager")
		assert.Contains(t, f.fails("apply"), described(f.victim().Node))
		f.victim()

		f.patches, f.timeout = []string{`{ cluster = { controllerManager = { extraArgs = { corrected = "true" } } } }`}, "2m"
		assert.Equal(t, 3, f.up().running("corrected"))
		f.PlanEmpty()
	})
}

func TestAccidentASysctlCutsAControlPlaneOffAndIsRetried(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newHurriedFleet(t, s, form, 3, 0)
		f.edit(func(m *machine) { m.UnreachableWhen(harmful) })
		f.patches = []string{badSysctl}

		f.fails("apply")
		f.fails("apply")
		f.victim()
		assert.Equal(t, 1, f.MaxControlPlanesDown())
	})
}

func TestAccidentASysctlCutsAWorkerOffAndIsRetried(t *testing.T) {
	for _, budget := range []int{1, 3} {
		t.Run(fmt.Sprint("max_unavailable=", budget), func(t *testing.T) {
			eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
				f := newHurriedFleet(t, s, form, 1, 3)
				f.edit(func(m *machine) { m.UnreachableWhen(harmful) })
				f.provider = fmt.Sprint("max_unavailable = ", budget)
				f.patchRole(workerRole, badSysctl)

				f.fails("apply")
				assert.Contains(t, f.fails("apply"), described(f.victim().Node))
				f.victim()
			})
		})
	}
}

func TestABadChangeStopsAtOneWorkerWhoseResourceTheCLIStartsLast(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newHurriedFleet(t, s, asForEach, 1, 2)
		f.provider, f.timeout = "max_unavailable = 2", timeoutOfAtLeast(5)
		f.edit(func(m *machine) { m.KubeletFailsWhen(harmful) })
		f.patchRole(workerRole, `{ machine = { kubelet = { extraArgs = { harmful = "true" } } } }`)
		f.fails("apply")
		assert.Contains(t, f.fails("plan"), described(f.victim().Node)+" is without a healthy kubelet")

		f.patchRole(workerRole, `{ machine = { kubelet = { extraArgs = { corrected = "true" } } } }`)
		f.timeout = "2m"
		assert.Equal(t, 2, f.up("-parallelism=1").running("corrected"))
	})
}

func TestAccidentABadPatchStaysWhileALabelIsEdited(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newHurriedFleet(t, s, form, 3, 0)
		f.edit(func(m *machine) { m.APIServerFailsWhen(harmful) })

		for round := range 2 {
			f.patches = []string{badAPIServer, fmt.Sprintf(`{ machine = { nodeLabels = { stage = "s%d" } } }`, round)}
			assert.Contains(t, f.fails("apply"), "without a ready API server")
			f.victim()
		}

		f.patches, f.timeout = f.patches[1:], "2m"
		assert.Zero(t, f.up().running("harmful"))
	})
}

func TestAccidentAFirstUpgradeFailsAndIsRetriedOnAFreshRunner(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		c := newRunningCluster(t, "v1.13.8", 1, 3)
		for _, n := range c.workers {
			n.Inject(talostest.NeverReturns)
		}

		s.Config(c.provider() + forEachNode("talos_upgrade", c.workers, `image = "ghcr.io/siderolabs/installer:v1.13.9"`,
			"drain = false", timeoutsHCL(timeoutOfAtLeast(8), "create")))
		s.Fails("apply")
		retried := s.Fails("apply")

		reboots := rebootsOf(c.workers...)
		require.ElementsMatch(t, []int{0, 0, 1}, reboots)
		assert.Contains(t, retried, described(c.workers[slices.Index(reboots, 1)]))
	})
}

func TestAccidentAnApplyWithAPatchForEachNodeIsKilledAndRunAgain(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newHurriedFleet(t, s, form, 1, 3)
		f.edit(func(m *machine) {
			if m.role == workerRole {
				m.UnreachableWhen(harmful)
				m.patch = envPatch("harmful-" + m.key)
			}
		})

		f.killOnceHarmed()
		assert.Contains(t, f.fails("apply"), "dead_nodes")
		f.victim()
	})
}

func TestAccidentABadFlagGoesToTheLastAPIServerThatServes(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newHurriedFleet(t, s, form, 3, 0)
		f.edit(func(m *machine) { m.APIServerFailsWhen(harmful) })

		serving := f.machines[0]
		for _, m := range f.machines[1:] {
			require.NoError(t, m.SetConfig(strings.Replace(m.Config(), "kube-apiserver:", "harmful:", 1)))
		}

		require.NoError(t, f.Settle())

		f.patches = []string{badAPIServer}
		f.fails("apply")
		assert.Zero(t, serving.Calls("ApplyConfiguration"))
		assert.Equal(t, 2, f.MaxAPIServersDown())

		// The healthy one is the first in the HCL, and still the last to change.
		f.patches, f.timeout = []string{`{ cluster = { apiServer = { extraArgs = { corrected = "true" } } } }`}, "2m"
		f.write()
		f.Apply()
		assert.Equal(t, 3, f.running("corrected"))
		assert.Equal(t, 2, f.MaxAPIServersDown())
	})
}

func TestAccidentAShortTimeoutAndAnAPIServerThatCrashesLate(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s, asForEach, 0, 0)
		for range 3 {
			m := f.blank(controlPlaneRole, false, talostest.NodeOptions{CrashTime: 12 * time.Second})
			m.APIServerCrashLoopsWhen(harmful)
			f.machines = append(f.machines, m)
		}

		f.up().RealPace()
		f.patches, f.timeout = []string{badAPIServer}, "15s"
		assert.Contains(t, f.fails("apply"), "raise the timeout")
		assert.Zero(t, f.running("harmful"))

		f.timeout = "1m"
		assert.Regexp(t, "API server|staticPods", f.fails("apply"))
		f.victim()
	})
}

func TestAccidentAnApplyIsKilledWhileTheOnlyAPIServerFails(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newHurriedFleet(t, s, form, 1, 0)
		f.machines[0].APIServerFailsWhen(harmful)
		f.patches = []string{badAPIServer}
		f.killOnceHarmed()

		for range 2 {
			assert.Contains(t, f.fails("apply"), "node "+f.machines[0].Address()+": still without a ready API server")
		}

		f.patches, f.timeout = nil, "2m"
		f.up().PlanEmpty()
	})
}

func TestAccidentAWorkersEndpointDiesWhileTheWorkerReboots(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		c := newRunningCluster(t, talostest.DefaultVersion, 3, 0)
		// Only a control plane can reach it.
		worker := c.network.Add(talostest.NodeOptions{Config: c.worker, Listen: "127.0.0.1:0", RebootTime: time.Second})
		require.NoError(t, c.network.Settle())

		endpoint := c.controlPlanes[0]
		s.Config(c.provider() + resourceOn("talos_reboot", worker, fmt.Sprintf("endpoint = %q", endpoint.Address()), timeoutsHCL("30s", "create")))

		apply := s.Start("apply")
		require.Eventually(t, func() bool { return !worker.Up() }, patience, tick)
		endpoint.PowerOff()

		output, err := apply.Wait()
		require.NoError(t, err, output)
		assert.Equal(t, 1, worker.Reboots())
	})
}
