package provider_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

var blocksAndResources = []layout{asNodeBlocks, asForEach}

func TestControlPlanesRollOneAtATimeInEveryLayout(t *testing.T) {
	eachLayout(t, []layout{asNodeBlocks, asForEach, asCount, asModules}, func(t *testing.T, s *acctest.Stack, form layout) {
		r := newRollingStack(t, s, form, 3, 2)
		r.setRound("second")

		output := acctest.OneLine(r.Apply())
		assert.Contains(t, output, "will reboot")
		assert.Equal(t, 1, r.MaxWorkersDown())
		r.assertRolled("second")
	})
}

func TestTheFirstFailureStopsTheOtherResources(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		r := newRollingStack(t, s, asForEach, 3, 0)
		for _, n := range r.nodes() {
			n.Inject(talostest.NeverReturns)
		}

		r.timeout = shortTimeout
		r.setRound("second")

		output := r.Fails("apply")
		assert.Contains(t, output, "not back from its reboot")
		assert.Equal(t, 2, strings.Count(output, "failed first"))
		assert.Equal(t, 1, r.count("ApplyConfiguration"))

		for _, n := range r.nodes() {
			n.Heal()
		}

		r.timeout = "3m"
		r.write()
		r.Apply()
		r.assertRolled("second")
	})
}

func TestMaxUnavailableLetsThatManyWorkersReboot(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		r := newRollingStack(t, s, asForEach, 1, 4)

		// The first goes alone, and must come back.
		for _, n := range r.workers {
			n.OnCall(func(method string) {
				if method == "ApplyConfiguration" && r.inRound("second", r.workers...) > 0 && r.MaxWorkersDown() < 2 {
					n.Inject(talostest.NeverReturns)
				}
			})
		}

		r.provider = "max_unavailable = 2"
		r.setRound("second")

		command := r.Stack.Start("apply")
		require.Eventually(t, func() bool { return r.MaxWorkersDown() >= 2 }, 3*time.Minute, 5*time.Millisecond)

		for _, n := range r.workers {
			n.Heal()
		}

		output, err := command.Wait()
		require.NoError(t, err, output)
		assert.Equal(t, 2, r.MaxWorkersDown())
		r.assertRolled("second")
	})
}

func TestTryModeUndoesABadNetworkChange(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		r := newRollingStack(t, s, asNodeBlocks, 1, 1)
		n := r.controlPlanes[0]
		n.UnreachableWhen(func(config string) bool { return strings.Contains(config, "192.0.2.66") })

		withNameserver := func(address string) {
			r.mode, r.patch = "try", `{ machine = { env = { ROUND = "first" }, network = { nameservers = ["`+address+`"] } } }`
			r.write()
		}

		r.timeout = timeoutOfAtLeast(12)
		withNameserver("192.0.2.66")
		assert.Contains(t, r.Fails("apply"), "has gone back to its old one")
		assert.Nil(t, valueAt(t, n.Config(), "machine", "network", "nameservers"))
		assert.Zero(t, r.workers[0].Calls("ApplyConfiguration"))

		r.timeout = "3m"
		withNameserver("192.0.2.53")
		r.Apply()

		n.PowerOff()
		n.PowerOn()
		assert.Equal(t, []any{"192.0.2.53"}, valueAt(t, n.Config(), "machine", "network", "nameservers"), "the change was saved")
	})
}

func TestScaleDownToOneControlPlaneAndDestroy(t *testing.T) {
	eachLayout(t, blocksAndResources, func(t *testing.T, s *acctest.Stack, form layout) {
		r := newRollingStack(t, s, form, 3, 1)
		all := r.nodes()

		r.controlPlanes = r.controlPlanes[:1]
		r.write()
		r.Apply()
		assert.Equal(t, []string{all[0].Address()}, r.EtcdMembers())
		assert.Zero(t, r.count("Reset"), "the nodes that stay")

		r.Destroy()

		for _, n := range all {
			assert.True(t, n.InMaintenance(), n.Address())
			assert.Equal(t, 1, n.Calls("Reset"))
		}
	})
}

func TestARolloutSurvivesTheProvidersDeath(t *testing.T) {
	eachLayout(t, blocksAndResources, func(t *testing.T, s *acctest.Stack, form layout) {
		r := newRollingStack(t, s, form, 3, 0)
		r.AsProcess()
		r.setRound("second")

		for _, n := range r.nodes() {
			n.Inject(talostest.NeverReturns)
		}

		command := r.startApply(1)
		command.KillProvider()

		_, err := command.Wait()
		require.Error(t, err)

		// The next run begins while that node is still down, on another machine, which knows nothing of it.
		// Node blocks look at the other two and then wait for it. Resources try the gate again and again.
		looks := r.count("EtcdMemberList") + map[layout]int{asNodeBlocks: 2, asForEach: 5}[form]

		command = r.Stack.Start("apply")

		require.Eventually(t, func() bool { return r.count("EtcdMemberList") >= looks }, 3*time.Minute, 5*time.Millisecond)
		assert.Equal(t, 1, r.count("ApplyConfiguration"))

		for _, n := range r.nodes() {
			n.Heal()
		}

		output, err := command.Wait()
		require.NoError(t, err, output)
		r.assertRolled("second")
	})
}

func TestCtrlCEndsARolloutThatThenResumes(t *testing.T) {
	eachLayout(t, blocksAndResources, func(t *testing.T, s *acctest.Stack, form layout) {
		r := newRollingStack(t, s, form, 3, 0)
		for _, n := range r.nodes() {
			n.Inject(talostest.NeverReturns)
		}

		// Only the interrupt can end this wait.
		r.timeout = "1h"
		r.setRound("second")

		command := r.startApply(1)
		command.Interrupt()

		output, err := command.Wait()
		require.Error(t, err)
		assert.Contains(t, acctest.OneLine(output), "interrupted while still")
		assert.Equal(t, 1, r.count("ApplyConfiguration"))

		for _, n := range r.nodes() {
			n.Heal()
		}

		r.Apply()
		r.assertRolled("second")
	})
}

func TestKubernetesIsUpgradedByChangingItsVersion(t *testing.T) {
	eachLayout(t, blocksAndResources, func(t *testing.T, s *acctest.Stack, form layout) {
		r := newRollingStack(t, s, form, 3, 1)

		for version, want := range map[string]string{"1.36.1": "more than one minor version", "1.33.1": "cannot be downgraded"} {
			r.kubernetes = version
			r.write()
			assert.Contains(t, r.Fails("plan"), want)
		}

		r.kubernetes = "1.35.2"
		r.write()
		r.Apply()
		r.assertKubernetes("1.35.2")

		// The second control plane's API server does not come up until the run is interrupted.
		r.kubernetes, r.timeout = "1.36.1", "1h"
		r.write()

		before := r.count("ApplyConfiguration")

		for _, n := range r.controlPlanes {
			n.OnCall(func(method string) {
				if method == "ApplyConfiguration" && r.count("ApplyConfiguration") == before+2 {
					n.Inject(talostest.APIServerFails)
				}
			})
		}

		command := r.startApply(before + 2)
		command.Interrupt()

		_, err := command.Wait()
		require.Error(t, err)

		for _, n := range r.controlPlanes {
			n.OnCall(nil)
			n.Heal()
		}

		r.Apply()
		r.assertKubernetes("1.36.1")
		assert.False(t, r.WorkerKubeletGotAhead())
		assert.False(t, form == asNodeBlocks && r.KubeletGotAhead())
	})
}
