package provider_test

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

// These tests make ordinary edits that could lose a machine or etcd.

var bothForms = []layout{asNodeBlocks, asForEach}

func TestRenamedKeysFailThePlanAndShowTheMovedBlock(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s, asForEach, 3, 0).up()

		var moved string

		f.edit(func(m *machine) {
			from := f.instance(*m)
			m.key += "-renamed"
			moved += fmt.Sprintf("moved {\nfrom = %s\nto = %s\n}\n", from, f.instance(*m))
		})

		for _, args := range [][]string{nil, {"-refresh=false", "-parallelism=1"}} {
			refused := f.fails("apply", args...)
			assert.Regexp(t, `node 127\S+: this plan would wipe a machine that it also keeps`, refused)
			assert.Contains(t, refused, "moved { from =")
		}

		// Neither another spelling nor an unknown address hides it.
		f.edit(func(m *machine) { m.address = forward(t, m.Node) })
		assert.Contains(t, f.fails("apply"), "would wipe a machine that it also keeps")

		f.edit(func(m *machine) { m.address, m.fromVM = m.Address(), true })
		assert.Contains(t, f.fails("apply"), "may wipe a machine that it also keeps")

		f.more = moved
		f.write()
		f.Apply()
		f.assertUntouched()
		f.PlanEmpty()
	})
}

func TestAShiftedCountAndARenamedModuleFailThePlan(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s, asCount, 1, 3)
		inModule := f.machines[3]
		module := func(name string) string {
			return fmt.Sprintf("module %q {\nsource = \"./node\"\nconfig = %s.worker_config\ntalos_config = %[2]s.talos_config\n}\n", name, genConfig)
		}

		f.Write("node/main.tf", acctest.RequiredProviders+"variable \"config\" {}\nvariable \"talos_config\" {}\n"+
			resourceOn("talos_apply_config", inModule.Node, "config = var.config", "talos_config = var.talos_config", "insecure = true", "reset_on_destroy = true"))
		f.machines, f.more = f.machines[:3], module("old")
		all := slices.Clone(f.up().machines)

		f.machines = slices.Delete(f.machines, 1, 2)
		assert.Contains(t, f.fails("apply"), "node "+all[2].Address()+": this plan would wipe a machine that it also keeps")

		f.machines, f.more = all, module("new")
		f.write()
		f.Run("get")
		assert.Contains(t, f.fails("apply"), "node "+inModule.Address()+": this plan would wipe a machine that it also keeps")
		f.assertUntouched()
	})
}

func TestAMachineMovesBetweenABlockAndAResourceInTwoSteps(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newFleet(t, s, form, 1, 1).up()
		worker := &f.machines[1]

		// The last copy of etcd can be the first thing that the plan objects to.
		f.machines[0].inBlock = !f.machines[0].inBlock
		assert.Contains(t, f.fails("apply"), "apply reset_on_destroy = false")
		f.machines[0].inBlock = !f.machines[0].inBlock

		worker.inBlock = !worker.inBlock
		assert.Contains(t, f.fails("apply"), "first apply reset_on_destroy = false")

		worker.inBlock, worker.reset = !worker.inBlock, false
		f.write()
		f.Apply()

		worker.inBlock, worker.reset = !worker.inBlock, true
		f.write()
		f.Apply()
		f.assertUntouched()
		f.PlanEmpty()
	})
}

func TestAnUnknownOrRespelledAddressThatIsTheSameMachineChangesNothing(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newFleet(t, s, form, 3, 0)
		f.edit(func(m *machine) { m.fromVM = true })
		f.up()

		f.edit(func(m *machine) { m.revision++ })
		assert.True(t, warnsOf(f.plan(), f.machines[0], "may be reset"))
		f.Apply()
		f.PlanEmpty()

		f.edit(func(m *machine) { m.address = forward(t, m.Node) })
		f.write()
		f.Apply("-parallelism=1")

		f.edit(func(m *machine) { m.address, m.fromVM = m.Address(), false })
		assert.Contains(t, f.plan(), "is the same machine as "+f.machines[0].Address()+", and is not reset")
		f.Apply()
		f.assertUntouched()
		f.PlanEmpty()
	})
}

func TestARealSwapResetsTheOldMachineOnceTheNewOneVotes(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newFleet(t, s, form, 1, 0).up()
		old, successor := f.machines[0], f.blank(controlPlaneRole, form == asNodeBlocks, talostest.NodeOptions{})
		require.NoError(t, f.Kubernetes().AddPod(old.Node, "witness"))

		successor.key, successor.fromVM = old.key, true
		f.machines[0] = successor
		assert.Contains(t, f.plan(), "node "+old.Address()+": may be reset")

		// A resource's plan must know the address. Node blocks are all known to their own apply.
		if form == asForEach {
			assert.Contains(t, f.fails("apply"), "displaced_node")
			f.assertUntouched()
		}

		f.Apply()
		assert.True(t, old.InMaintenance())
		assert.Equal(t, addressesOf(successor), f.EtcdMembers())

		require.NoError(t, f.Settle())

		pods, err := f.Kubernetes().Pods(old.Node)
		require.NoError(t, err)
		assert.Equal(t, []string{"witness"}, pods, "etcd's data went over")
		f.PlanEmpty()
	})
}

func TestReplaceWipesOneMemberButNotWithCreateBeforeDestroyNorTheLast(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s, asForEach, 3, 0).up()
		m := f.machines[1]
		replace := "-replace=" + f.instance(m)

		var all []string

		f.edit(func(m *machine) { all = append(all, "-replace="+f.instance(*m)) })
		assert.Contains(t, f.fails("apply", all...), "this plan would wipe etcd's last copy")
		f.assertUntouched()

		assert.Contains(t, f.plan(replace), "node "+m.Address()+": will be reset")
		f.Apply(replace)
		require.NoError(t, f.Settle())
		assert.Equal(t, 1, m.Calls("Reset"))
		assert.Equal(t, addressesOf(f.machines...), f.EtcdMembers())

		f.Run("taint", f.instance(m))
		assert.Contains(t, f.plan(), "node "+m.Address()+": will be reset")
		f.Run("untaint", f.instance(m))

		f.resources = "lifecycle {\ncreate_before_destroy = true\n}"
		f.up()
		assert.Contains(t, acctest.OneLine(f.Apply(replace)), "was not reset, because it is the same machine")
		f.assertUntouched()
		f.PlanEmpty()
	})
}

func TestACreateBeforeDestroyThatFailedHalfwayWipesNothing(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s, asForEach, 1, 1)
		worker := f.instance(f.machines[1])
		dependent := func(command string) string {
			return fmt.Sprintf("resource \"terraform_data\" \"after\" {\ntriggers_replace = %s.id\n"+
				"provisioner \"local-exec\" {\ncommand = %q\n}\n}\n", worker, command)
		}

		f.resources, f.more = "lifecycle {\ncreate_before_destroy = true\n}", dependent("true")
		f.up()

		f.more = dependent("false")
		f.fails("apply", "-replace="+worker)

		f.more = dependent("true")
		assert.Contains(t, f.fails("apply"), "If a create_before_destroy failed halfway")
		f.Run("state", "rm", worker)
		f.Apply()
		f.assertUntouched()
		f.PlanEmpty()
	})
}

func TestASwapForgetsAWorkerThatWasDestroyedOrIsToBeSpared(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s, asForEach, 1, 2).up()
		destroyed := f.machines[1]

		for i := 1; i <= 2; i++ {
			successor := f.blank(workerRole, false, talostest.NodeOptions{})
			successor.key, successor.reset = f.machines[i].key, i == 1
			f.machines[i] = successor
		}

		f.plan("-out=saved")
		destroyed.PowerOff()
		assert.Contains(t, acctest.OneLine(f.Apply("saved")), "node "+destroyed.Address()+": was not reset, because it has stopped answering")
		assert.Zero(t, f.calls("Reset"))
		f.PlanEmpty()
	})
}

func TestEtcdsLastCopyGoesOnlyWithTheWholeCluster(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newFleet(t, s, form, 1, 1).up()
		all := slices.Clone(f.machines)

		f.machines = all[1:]
		assert.Contains(t, f.fails("apply"), "this plan would wipe etcd's last copy")

		f.machines = all
		if form == asNodeBlocks {
			assert.Contains(t, f.fails("apply", "-replace="+genConfig), "this plan would wipe etcd's last copy")
		} else {
			// A destroy can run before the create that was to succeed it.
			f.machines = []machine{f.blank(controlPlaneRole, false, talostest.NodeOptions{}), all[1]}
			assert.Contains(t, f.fails("apply"), "add the new ones and apply, then remove the old ones")

			// Without a refresh, no plan can tell a tainted resource from a new one.
			f.machines = all
			f.write()
			f.Run("taint", f.instance(all[0]))
			assert.Contains(t, f.fails("apply", "-refresh=false"), "it has etcd's last copy")
			f.Run("untaint", f.instance(all[0]))
		}

		f.assertUntouched()

		plan := f.plan("-destroy")
		f.Destroy()

		for _, m := range all {
			assert.True(t, warnsOf(plan, m, "will be reset"), plan)
			assert.True(t, m.InMaintenance())
		}
	})
}

func TestNoControlPlaneLeavesBeforeItsSuccessorVotes(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s, asNodeBlocks, 3, 0).up()
		f.hurry()

		old := slices.Clone(f.machines)

		f.edit(func(m *machine) {
			*m = f.blank(controlPlaneRole, true, talostest.NodeOptions{})
			m.userData = true
			m.PowerOff()
		})
		assert.Contains(t, f.fails("apply"), "which takes its place, does not answer")

		// They answer, and never join.
		f.edit(func(m *machine) {
			m.Inject(talostest.NeverJoins)
			m.PowerOn()
			require.NoError(t, m.SetConfig(old[0].Config()))
		})
		assert.Contains(t, f.fails("apply"), "votes in etcd")
		assert.Zero(t, f.calls("Reset"))
		assert.Equal(t, addressesOf(old...), f.EtcdMembers())

		f.edit(func(m *machine) { m.Heal() })
		f.timeout = "2m"
		f.up()
		assert.Equal(t, addressesOf(f.machines...), f.EtcdMembers())
		f.PlanEmpty()
	})
}

func TestAMistypedAddressCostsNoMachineAndIsTakenBack(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s, asNodeBlocks, 1, 1).up()
		worker := &f.machines[1]

		worker.userData, worker.address = true, "127.0.0.1:1"
		assert.Contains(t, f.fails("apply"), "which takes its place, does not answer")

		worker.address = worker.Address()
		f.write()
		f.Apply()
		f.assertUntouched()
		f.PlanEmpty()
	})
}

func TestAnAddressThatChangedHandsIsNotReset(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newFleet(t, s, form, 1, 2).up()
		all := slices.Clone(f.machines)

		for i, config := range []string{all[0].Config(), all[2].Config()} {
			all[i+1].Wipe()
			require.NoError(t, all[i+1].SetConfig(config))
		}

		f.machines = all[:1]
		refused := f.fails("apply")

		for _, m := range all[1:] {
			assert.Contains(t, refused, "node "+m.Address()+": this address has changed hands")
			assert.Contains(t, refused, "node "+m.Address()+": was not reset, because it is another machine")
		}

		f.machines = all
		f.edit(func(m *machine) { m.reset = m.role == controlPlaneRole })
		f.write()
		f.Apply()
		f.PlanEmpty()

		f.machines = all[:1]
		f.write()
		f.Apply()
		f.assertUntouched()
	})
}

func TestABootstrapBesideSilentControlPlanesIsRefused(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newFleet(t, s, form, 3, 0)
		f.config = "with_cluster_discovery = false"
		f.up().hurry()

		f.machines[1].PowerOff()
		f.machines[2].PowerOff()
		f.machines[0].Wipe()
		assert.Regexp(t, `control plane 127\S+ may have etcd data`, f.fails("apply", "-replace="+bootstrap))

		// One survivor has no quorum to join, and nothing shows it to the node.
		f.machines[1].PowerOn()
		assert.Contains(t, f.fails("apply", "-replace="+bootstrap), f.machines[1].Address())
		assert.Zero(t, f.calls("Bootstrap"))
		assert.Equal(t, 1, f.EtcdClusters())
	})
}

func TestAnotherClustersConfigAndAnotherRoleAreRefusedAtPlan(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		c := newRunningCluster(t, talostest.DefaultVersion, 1, 1)
		foreign, n := newExistingCluster(t, offlineEndpoint), c.controlPlanes[0]
		configure := func(n *talostest.Node, config string, body ...string) {
			s.Write("config.yaml", config)
			s.Config(c.provider() + resourceOn("talos_apply_config", n, append(body, `config = file("config.yaml")`)...))
		}

		configure(c.workers[0], c.controlPlane)
		assert.Contains(t, s.Fails("plan"), "a running worker cannot become a controlplane")

		configure(n, c.controlPlane)
		s.Apply()

		configure(n, foreign.controlPlane)
		assert.Contains(t, s.Fails("plan"), "its config is another cluster's")

		configure(n, foreign.controlPlane, "talos_config = "+acctest.Quote(foreign.talosconfig))
		assert.Contains(t, s.Fails("plan"), "it belongs to another cluster")

		// The guard holds for a config that no plan saw.
		etcd, _ := valueAt(t, foreign.controlPlane, "cluster", "etcd", "ca").(map[string]any)
		configure(n, c.controlPlane, "config_patch = [terraform_data.late.output]")
		s.Write("late.tf", fmt.Sprintf("resource \"terraform_data\" \"late\" {\ninput = sensitive(%q)\n}\n",
			fmt.Sprintf("cluster: {etcd: {ca: {crt: %s, key: %s}}}", etcd["crt"], etcd["key"])))
		assert.Contains(t, s.Fails("apply"), "would swap its etcd CA")
		assert.Zero(t, n.Calls("ApplyConfiguration"))
	})
}

func TestAPatchCannotSwapTheEncryptionKey(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newFleet(t, s, form, 1, 0).up()
		key := base64.StdEncoding.EncodeToString([]byte((rand.Text() + rand.Text())[:32]))

		f.config = fmt.Sprintf("config_patch_control_plane = [\"cluster: {secretboxEncryptionSecret: %s}\"]", key)
		refused := f.fails("plan")
		assert.Contains(t, refused, "would swap its secretbox encryption key")
		assert.NotContains(t, refused, key)
	})
}
