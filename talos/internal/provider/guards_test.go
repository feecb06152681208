package provider_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

func TestAStoragePoolRollsBehindItsGate(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		rollStorageCluster(t, newFleet(t, s, form, 1, 0).with(form, workerRole, 6, talostest.NodeOptions{RebootTime: time.Second}))
	})
}

func TestAPoolSpansControlPlanesAndWorkers(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s, asNodeBlocks, 3, 2).up()
		newStore(f, f.machines[2:]...).watch("Reboot")

		f.provider = "max_unavailable = 2\n" + storagePool + storageGate
		f.more = forEachNode("talos_reboot", nodesOf(f.machines[2:]...), "talos_config = talos_gen_config.this.talos_config")
		f.write()
		f.Apply()
		assert.Equal(t, []int{0, 0, 1, 1, 1}, rebootsOf(f.started...))
	})
}

func TestAShutGateHoldsOnlyHealthyNodesThatItGuards(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s, asForEach, 1, 3).up()
		guarded, broken, other := &f.machines[1], &f.machines[2], &f.machines[3]
		newStore(f, *guarded, *broken).setHealth("DEGRADED")
		f.provider, f.timeout = "max_unavailable = 2\n"+storageGate, timeoutOfAtLeast(8)

		broken.Inject(talostest.NodeNotReady)
		broken.OnCall(func(method string) {
			if method == "ApplyConfiguration" {
				broken.Heal()
			}
		})
		require.NoError(t, f.Settle())

		guarded.patch, broken.patch, other.patch = `{ machine = { nodeLabels = { harmless = "true" } } }`, envPatch("repair"), envPatch("other")
		f.with(asForEach, workerRole, 1, talostest.NodeOptions{})
		assert.NotContains(t, f.plan(), "is shut")
		f.Apply()
		assert.Equal(t, []int{0, 0, 1, 1, 1}, rebootsOf(f.started...))

		f.machines = append(f.machines[:1], f.machines[2:]...)
		assert.Contains(t, f.fails("apply"), "gate[0] (Store) is shut")
		assert.Zero(t, f.calls("Reset"))
	})
}

func TestADrainThatAKilledApplyLeftDoesNotKeepItsGateShut(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s.AsProcess(), asNodeBlocks, 1, 1).up()
		worker, api := f.machines[1], f.Kubernetes()
		storage := newStore(f, worker)

		require.NoError(t, api.AddPod(worker.Node, "osd"))
		require.NoError(t, api.BlockEviction("osd"))
		f.provider, f.each = storageGate, "drain = true"
		f.patchRole(workerRole, envPatch("second"))
		f.write()

		command := f.Stack.Start("apply")
		require.Eventually(t, func() bool { return !storage.serves(worker.Node) }, patience, tick)
		command.KillProvider()

		_, err := command.Wait()
		require.Error(t, err)
		require.NoError(t, api.AllowEviction("osd"))
		storage.setHealth("DEGRADED")
		storage.watch("ApplyConfiguration").healing.Go(func() { storage.heal(worker.Node, -1) })

		f.Apply()
		assert.Equal(t, 1, worker.Reboots())
	})
}

func TestOnlyTheDestroyOfAWholeClusterPassesGatesAndDisruptionBudgets(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newFleet(t, s.AsProcess(), form, 3, 2)
		f.provider, f.each, f.timeout = storagePool+storageGate, "drain = true", timeoutOfAtLeast(15)
		f.up()
		newStore(f, f.machines...).setHealth("DEGRADED")

		for i, m := range f.machines {
			require.NoError(t, f.Kubernetes().AddPod(m.Node, fmt.Sprint("pod", i)))
			require.NoError(t, f.Kubernetes().BlockEviction(fmt.Sprint("pod", i)))
		}

		if form == asForEach {
			assert.Contains(t, f.fails("destroy", "-target="+f.instance(f.machines[4])), "is shut")
			assert.Zero(t, f.calls("Reset"))
		}

		assert.NotContains(t, f.plan("-destroy", "-out=saved"), "is shut")
		f.Run("apply", "saved")

		for _, m := range f.machines {
			assert.True(t, m.InMaintenance(), m.Address())
		}
	})
}

func TestBadPoolsAndGatesFailThePlan(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		plan := func(blocks string) {
			s.Config("provider \"talos\" {\n%s}\n%s", blocks, genConfigHCL(offlineEndpoint, ownSecrets))
		}

		plan(storagePool + storageGate + strings.Replace(storageGate, `name = "main"`, `label_selector = "tier in (a, b)"`, 1))
		s.Plan()

		plan("pool {\nnode_selector = \"role: storage\"\nmax_unavailable = 0\n}\n" + storageGate + strings.NewReplacer(
			"==", "=", `"1s"`, `"60"`, `"Store"`, `"stores"`, "example.com/v1", "example.com", `"default"`, `"a/b"`,
			`name = "main"`, "name = \"main\"\nlabel_selector = \"a=b\"").Replace(storageGate))

		output := s.Fails("plan")
		for _, want := range []string{
			"pool[0].node_selector: is not a label selector", "pool[0].max_unavailable: must be 1 or more", "gate[1].expression: is not valid CEL",
			"gate[1].stable_for: is not a duration", "gate[1].kind: is not a kind", "gate[1].api_version: is not an API version",
			"gate[1].namespace: may hold only", "gate[1].name: cannot be set together",
		} {
			assert.Contains(t, output, want)
		}
		assert.NotContains(t, output, "gate[0]")
	})
}
