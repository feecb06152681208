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

// These tests ask for the proof of a wipe where no file of the plan reaches the apply, or the plan sees only some nodes.

func TestAccidentUnknownAddressesTradeMachines(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s, asCount, 1, 2)
		f.edit(func(m *machine) { m.fromVM = true })
		f.up().OnFreshRunners()

		f.edit(func(m *machine) { m.revision++ })
		f.up().assertUntouched()

		f.edit(func(m *machine) { m.revision++ })
		slices.Reverse(f.machines[1:])
		assert.Contains(t, f.fails("apply", "-parallelism=1"), "was not reset, because this resource did not install")
		f.assertUntouched()

		f.edit(func(m *machine) { m.reset = false })
		f.write()
		f.Apply()
		f.assertUntouched()
	})
}

// To the first resource this looks like any swap: its new machine is blank.
func TestAccidentUnknownAddressesShiftByOne(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s, asCount, 1, 2)
		f.edit(func(m *machine) { m.fromVM = true })
		f.up().OnFreshRunners()

		f.edit(func(m *machine) { m.revision++ })

		added := f.blank(workerRole, false, talostest.NodeOptions{})
		added.fromVM = true
		f.machines = []machine{f.machines[0], added, f.machines[1]}

		assert.Contains(t, f.fails("apply", "-parallelism=1"), "Then plan and apply again")
		f.assertUntouched()
		assert.Contains(t, f.fails("apply"), "would wipe a machine that it also keeps")
	})
}

func TestASwapResetsOnAFreshRunnerAlsoWhenItIsRetried(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s, asForEach, 1, 1)
		f.timeout = timeoutOfAtLeast(10)
		f.up().OnFreshRunners()

		old := slices.Clone(f.machines)
		f.edit(func(m *machine) {
			successor := f.blank(m.role, false, talostest.NodeOptions{})
			successor.key = m.key
			*m = successor
		})

		// By the retry the new control plane runs, and is known to be this resource's own.
		f.machines[0].Inject(talostest.NeverJoins)
		assert.Contains(t, f.fails("apply"), "without a vote in etcd")
		f.machines[0].Heal()

		f.timeout = "2m"
		f.up().PlanEmpty()

		for _, m := range old {
			assert.True(t, m.InMaintenance())
			assert.Equal(t, m.Address(), f.Attr(f.instance(m), "displaced_node"))
		}
	})
}

func TestAccidentWorkersSwapKeysUnderTarget(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s, asForEach, 1, 2).up()
		f.OnFreshRunners()

		first, second := &f.machines[1], &f.machines[2]
		first.key, second.key = second.key, first.key

		for _, m := range []*machine{first, second} {
			assert.Contains(t, f.fails("apply", "-target="+f.instance(*m)), "did not install node "+m.Address())
		}

		f.assertUntouched()

		// A replacement is the order to wipe.
		spared, wiped := *first, *second
		f.machines = f.machines[:2]
		f.write()
		f.Run("state", "rm", f.instance(wiped))
		f.Apply("-replace=" + f.instance(spared))
		assert.True(t, wiped.InMaintenance())
		assert.Zero(t, spared.Calls("Reset"))
	})
}

func TestAccidentNoControlPlanesAreLeftBesideTheBootstrap(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newFleet(t, s, form, 2, 0).up()
		f.OnFreshRunners()

		all := f.machines
		f.machines, f.more = nil, bootstrapHCL(all[0].Address(), "talos_config = talos_gen_config.this.talos_config")
		assert.Contains(t, f.fails("apply"), "the cluster is still wanted by a talos_bootstrap")

		// They might be back for the apply.
		for _, m := range all {
			m.PowerOff()
			assert.Contains(t, f.fails("plan"), "the cluster is still wanted by a talos_bootstrap")
		}

		for _, m := range all {
			m.PowerOn()
		}

		require.NoError(t, f.Settle())
		f.assertUntouched()

		f.machines, f.more = all, ""
		f.write()
		f.Destroy()
		assert.Zero(t, f.EtcdClusters())
	})
}

func TestAccidentAResourceIsRenamedIntoAnotherAlias(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s, asForEach, 1, 1).up()
		f.OnFreshRunners()

		// This alias starts only when the other has done its part of the plan.
		worker := f.machines[1]
		f.machines, f.more = f.machines[:1], "provider \"talos\" {\nalias = \"other\"\ntalos_config = talos_gen_config.this.talos_config\n}\n"+
			resourceOn("talos_apply_config", worker.Node, "provider = talos.other", "config = talos_gen_config.this.worker_config",
				"talos_config = talos_gen_config.this.talos_config", "reset_on_destroy = true")

		for _, parallelism := range []string{"-parallelism=1", "-parallelism=10"} {
			assert.Contains(t, f.fails("apply", parallelism), "node "+worker.Address()+": this plan would wipe a machine that it also keeps")
		}

		f.more += fmt.Sprintf("moved {\nfrom = %s\nto = talos_apply_config.this\n}\n", f.instance(worker))
		f.write()
		f.Apply()
		f.assertUntouched()

		// One command plans to keep everything, and then to wipe it.
		output, err := s.Start("destroy").Wait()
		require.NoError(t, err, output)
		assert.True(t, worker.InMaintenance())
	})
}

func TestABootstrapOfAnotherAliasKeepsTheCluster(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s, asForEach, 1, 0).up()
		f.OnFreshRunners()

		all := f.machines
		f.Run("state", "rm", bootstrap)
		f.machines, f.more = nil, "provider \"talos\" {\nalias = \"other\"\n}\n"+
			bootstrapHCL(all[0].Address(), "provider = talos.other", "talos_config = talos_gen_config.this.talos_config")
		assert.Contains(t, f.fails("apply"), "the cluster is still wanted by a talos_bootstrap")

		f.machines, f.more = all, strings.Replace(f.more, `"this"`, `"other"`, 1)
		f.up()

		output, err := s.Start("destroy").Wait()
		require.NoError(t, err, output)
		assert.Zero(t, f.EtcdClusters())
	})
}

func TestAccidentABootstrapIsReplacedUnderTarget(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s, asForEach, 3, 0)
		f.config = "with_cluster_discovery = false"
		f.up().hurry()

		rebuilt := f.machines[0]
		rebuilt.Wipe()
		rebuilt.Inject(talostest.NeverJoins)
		f.up().OnFreshRunners()

		alone := func(body ...string) {
			f.write()
			f.Write("main.tf", strings.Replace(f.Read("main.tf"), "depends_on = [talos_apply_config.controlplane]\ntimeouts", strings.Join(append(body, "timeouts"), "\n"), 1))
		}
		replace := []string{"-replace=" + bootstrap, "-target=" + bootstrap}

		alone()
		assert.Contains(t, f.Fails("apply", replace...), "list every control plane in control_plane_nodes")

		// With no trace of the first bootstrap in state, Kubernetes shows that there is an etcd.
		f.Run("state", "rm", bootstrap)
		assert.Contains(t, f.Fails("apply", "-target="+bootstrap), "waiting to join")
		assert.Zero(t, f.calls("Bootstrap"))
		assert.Equal(t, 1, f.EtcdClusters())
	})
}

func TestALoneControlPlaneWithoutDiscoveryIsBootstrappedAgainOnceItIsListed(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		n := talostest.NewNetwork(t).Add(talostest.NodeOptions{})
		configure := func(body string) {
			s.Config(genConfigHCL(offlineEndpoint, givenSecrets(s, s.Read("secrets.yaml")), "with_cluster_discovery = false",
				nodeBlock(n, controlPlaneRole, "insecure = true")) + bootstrapHCL(n.Address(), "talos_config = talos_gen_config.this.talos_config", body))
		}

		s.Write("secrets.yaml", freshSecrets(t))
		configure("")
		s.Apply()
		n.Wipe()
		assert.Contains(t, s.Fails("plan", "-replace="+bootstrap), "also if this is the only one")

		configure(fmt.Sprintf("control_plane_nodes = [%q]", n.Address()))
		s.Apply("-replace=" + bootstrap)
		assert.Equal(t, 2, n.Calls("Bootstrap"))
	})
}

func TestAccidentTwoResourcesNameOneNodeInAFirstApply(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s.OnFreshRunners(), asNodeBlocks, 1, 0)
		f.secrets = ""

		twin := f.machines[0]
		twin.inBlock, twin.patch = false, envPatch("other")
		f.machines = append(f.machines, twin)

		refused := f.fails("apply")
		assert.Contains(t, refused, "two resources name this machine")
		assert.Contains(t, refused, "a talos_apply_config for "+twin.Address())
		assert.Contains(t, refused, `a node block of the talos_gen_config of cluster "demo" for `+twin.Address())
		f.assertUntouched()

		f.machines[1] = f.blank(workerRole, false, talostest.NodeOptions{})
		f.plan()
	})
}

func TestAccidentTheCertificateOfARemovedResourceHasExpired(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s, asForEach, 1, 2)
		f.config = `crt_ttl = "1h"`
		f.up().OnFreshRunners()

		// expire puts into state what an hour would have left there.
		expire := func() {
			old := acctest.New(t, s.CLI)
			old.Config(genConfigHCL(f.endpoint, givenSecrets(old, f.secrets), f.config))
			old.ShiftClock(-2 * time.Hour)
			old.Apply()

			state := f.Read("terraform.tfstate")
			for _, name := range []string{"talos_config", "machine_crt", "machine_key"} {
				state = strings.ReplaceAll(state, acctest.Quote(f.Attr(genConfig, name)), acctest.Quote(old.Attr(genConfig, name)))
			}

			f.Write("terraform.tfstate", state)
			require.True(t, certificateIn(t, f.Attr(genConfig, "machine_crt")).NotAfter.Before(time.Now()))
		}

		all := slices.Clone(f.machines)
		f.machines = all[:2]

		expire()
		f.up()
		assert.True(t, all[2].InMaintenance())

		expire()
		f.Destroy()
		assert.True(t, all[0].InMaintenance() && all[1].InMaintenance())
	})
}

func TestAnExpiredCertificateGivesWayToAnotherResourcesOrTheProviders(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		c := newRunningCluster(t, talostest.DefaultVersion, 1, 1)
		worker := c.workers[0]

		s.Write("worker.yaml", c.worker)
		s.Config(resourceOn("talos_apply_config", worker, `config = file("worker.yaml")`, "reset_on_destroy = true", "talos_config = "+acctest.Quote(c.talosconfig)))
		s.Apply()

		old := acctest.New(t, s.CLI)
		old.Config(genConfigHCL(offlineEndpoint, givenSecrets(old, c.secrets), `crt_ttl = "1h"`))
		old.ShiftClock(-2 * time.Hour)
		old.Apply()
		s.Write("terraform.tfstate", strings.ReplaceAll(s.Read("terraform.tfstate"), acctest.Quote(c.talosconfig), acctest.Quote(old.Attr(genConfig, "talos_config"))))

		s.Config("")
		assert.Contains(t, s.Fails("plan"), "Give the provider a current talosconfig")

		s.Config(bootstrapHCL(c.controlPlanes[0].Address(), "talos_config = "+acctest.Quote(c.talosconfig)))
		s.Plan()

		s.Config(c.provider())
		s.Apply()
		assert.True(t, worker.InMaintenance())
	})
}
