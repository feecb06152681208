package provider_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

// These tests make a bad change, and retry it.

const heldBack = "held back"

func harmful(config string) bool { return strings.Contains(config, "harmful") }

// retry runs a failed apply again, in another order and with less known of the nodes.
func (f *fleet) retry() {
	f.t.Helper()
	assert.Contains(f.t, f.fails("apply", "-parallelism=2", "-refresh=false"), heldBack)
}

func TestAMistypedAPIServerImageBreaksOneHoweverOftenItIsRetried(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newHurriedFleet(t, s, form, 3, 0)
		f.edit(func(m *machine) { m.Inject(talostest.APIServerFails) })

		image := func(name string) {
			f.patches = []string{fmt.Sprintf(`{ cluster = { apiServer = { image = "registry.k8s.io/%s:v1.34.3" } } }`, name)}
		}

		image("harmful")
		assert.Contains(t, f.fails("apply"), "without a ready API server")
		f.retry()
		assert.Equal(t, 1, f.running("harmful"))

		_, err := f.Kubernetes().KubeProxyImage()
		require.NoError(t, err)

		f.edit(func(m *machine) { m.Heal() })
		f.timeout = "2m"
		image("corrected")
		f.up()
		assert.Equal(t, 3, f.running("corrected"))
		f.PlanEmpty()
	})
}

func TestARebootThatWorkersDoNotSurviveKillsOneHoweverOftenItIsRetried(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newHurriedFleet(t, s, form, 1, 3)

		// Each gets a value of its own, so no two changes are quite the same.
		f.edit(func(m *machine) {
			if m.role == workerRole {
				m.UnreachableWhen(harmful)
				m.patch = envPatch("harmful-" + m.key)
			}
		})
		f.fails("apply")
		f.retry()
		assert.Equal(t, 1, f.running("harmful"))

		// Once the victim is back, the same change goes on.
		f.edit(func(m *machine) { m.Heal() })
		f.timeout = "2m"
		f.up()
		assert.Equal(t, 3, f.running("harmful"))
		f.PlanEmpty()
	})
}

func TestNetworkAndKubeletChangesReachOneWorkerFirst(t *testing.T) {
	for name, patch := range map[string]string{
		"network": `{ machine = { network = { extraHostEntries = [{ ip = "127.0.0.9", aliases = ["harmful"] }] } } }`,
		"kubelet": `{ machine = { kubelet = { image = "ghcr.io/siderolabs/harmful:v1.34.3" } } }`,
	} {
		t.Run(name, func(t *testing.T) {
			eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
				f := newHurriedFleet(t, s, form, 1, 3)
				f.provider = "max_unavailable = 2"

				f.edit(func(m *machine) {
					if m.role == workerRole {
						m.UnreachableWhen(harmful)
						m.patch = patch
					}
				})
				f.fails("apply")
				f.fails("apply")
				assert.Equal(t, 1, f.running("harmful"))
			})
		})
	}
}

func TestAVictimTakesItsCorrectionBeforeTheOthersChange(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newHurriedFleet(t, s, form, 1, 3)
		victim := &f.machines[1]
		victim.KubeletFailsWhen(harmful)
		victim.patch = `{ machine = { kubelet = { extraArgs = { harmful = "true" } } } }`
		f.fails("apply")

		f.timeout = "2m"
		f.machines[2].patch, f.machines[3].patch, victim.patch = envPatch("wanted"), envPatch("wanted"), envPatch("corrected")
		f.write()
		f.Apply()
		assert.Equal(t, 2, f.running("wanted"))
		assert.Equal(t, 1, f.running("corrected"))
		assert.Equal(t, 1, f.MaxWorkersDisrupted())
	})
}

func TestABadUpgradeKillsOneWorkerHoweverOftenItIsRetried(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		c := newRunningCluster(t, "v1.13.8", 1, 3)
		configure := func(version string) {
			s.Config(c.provider() + forEachNode("talos_upgrade", c.workers, `image = "ghcr.io/siderolabs/installer:`+version+`"`,
				"drain = false", timeoutsHCL(timeoutOfAtLeast(10), "create", "update")))
		}
		victims := func() int {
			reboots := rebootsOf(c.workers...)

			return reboots[0] + reboots[1] + reboots[2]
		}

		for _, n := range c.workers {
			n.Inject(talostest.NeverReturns)
		}

		configure("v1.13.9")
		s.Fails("apply")
		assert.Contains(t, s.Fails("apply"), heldBack)
		assert.Equal(t, 1, victims())

		for _, n := range c.workers {
			n.Heal()
		}

		require.NoError(t, c.network.Settle())
		s.Apply()
		c.network.ResetCounters()

		for _, n := range c.workers {
			n.Inject(talostest.NeverReturns)
		}

		configure("v1.13.10")
		s.Fails("apply")
		assert.Contains(t, s.Fails("apply"), heldBack)
		assert.Equal(t, 1, victims())
	})
}

func TestARebootThatAWorkerDoesNotSurviveIsHeldBackFromTheRest(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		c := newRunningCluster(t, talostest.DefaultVersion, 1, 2)
		configure := func(round string) {
			s.Config(c.provider() + forEachNode("talos_reboot", c.workers, "triggers = { round = \""+round+"-${each.key}\" }", timeoutsHCL(timeoutOfAtLeast(10), "update")))
		}

		configure("one")
		s.Apply()

		for _, n := range c.workers {
			n.Inject(talostest.NeverReturns)
		}

		configure("two")
		s.Fails("apply")
		assert.Contains(t, s.Fails("apply"), heldBack)
		assert.ElementsMatch(t, []int{1, 2}, rebootsOf(c.workers...))
	})
}

func TestControlPlanesOfSeparateAliasesRollOneAtATime(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		c := newRunningCluster(t, talostest.DefaultVersion, 3, 0)
		s.AsProcess().Write("config.yaml", c.controlPlane)

		var hcl string

		for i, n := range c.controlPlanes {
			hcl += fmt.Sprintf(`provider "talos" {
				alias = "n%[1]d"
				talos_config = %[2]s
				}
				resource "talos_apply_config" "n%[1]d" {
				provider = talos.n%[1]d
				node = %[3]q
				config = file("config.yaml")
				config_patch = [yamlencode(%[4]s)]
				}
				`, i, acctest.Quote(c.talosconfig), n.Address(), envPatch("two"))
		}

		s.Config(hcl)
		s.Apply()
		assert.Equal(t, []int{1, 1, 1}, rebootsOf(c.controlPlanes...))
		assert.Equal(t, 1, c.network.MaxControlPlanesDown())
	})
}
