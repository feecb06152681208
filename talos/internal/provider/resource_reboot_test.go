package provider_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

func triggersArgument(value string) string { return fmt.Sprintf("triggers = { round = %q }", value) }

func TestRebootRollsAtCreateAndOnTriggers(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cluster := newRunningCluster(t, "v1.14.0", 3, 2)
		nodes := slices.Concat(cluster.controlPlanes, cluster.workers)

		s.Config(cluster.provider() + forEachNode("talos_reboot", nodes, triggersArgument("1")))
		assert.Contains(t, s.Apply(), "will reboot")
		assert.Equal(t, []int{1, 1, 1, 1, 1}, rebootsOf(nodes...))

		s.Config(forEachNode("talos_reboot", nodes, triggersArgument("1"), pemArguments(cluster.admin)))
		assert.NotContains(t, s.Apply(), "will reboot")
		assert.Equal(t, []int{1, 1, 1, 1, 1}, rebootsOf(nodes...), "new credentials are no reason to reboot")

		s.Config(forEachNode("talos_reboot", nodes, triggersArgument("2"), pemArguments(cluster.admin)))
		s.Apply()
		s.Destroy()
		assert.Equal(t, []int{2, 2, 2, 2, 2}, rebootsOf(nodes...))
		assert.Equal(t, 1, cluster.network.MaxControlPlanesDown())
		assert.Equal(t, 1, cluster.network.MaxWorkersDown())
	})
}

func TestRebootActivatesAStagedConfig(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cluster := newRunningCluster(t, "", 1, 0)
		n := cluster.controlPlanes[0]

		for _, stage := range []string{"one", "two"} {
			s.Config(cluster.provider() +
				resourceOn("talos_apply_config", n, "config = "+acctest.Quote(cluster.controlPlane), `mode = "staged"`, "config_patch = "+labelPatch(stage)) +
				resourceOn("talos_reboot", n, "triggers = { config = talos_apply_config.this.applied }"))
			s.Apply()
			assert.Equal(t, stage, stageOf(t, n.Config()))
		}

		s.PlanEmpty()
		assert.Equal(t, 2, n.Reboots())
	})
}

func TestRebootThatWouldBreakQuorumIsRefusedAndStillOwed(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cluster := newRunningCluster(t, "", 3, 0)
		n, peer := cluster.controlPlanes[0], cluster.controlPlanes[1]

		for round, operation := range []string{"create", "update"} {
			reboot := func(timeout string) string {
				return cluster.provider() + resourceOn("talos_reboot", n, triggersArgument(operation), timeoutsHCL(timeout, operation))
			}

			peer.Inject(talostest.UnhealthyEtcd)
			s.Config(reboot(shortTimeout))
			assert.Regexp(t, "node "+n.Address()+": .*quorum", s.Fails("apply"))
			assert.Equal(t, round, n.Reboots())

			peer.Heal()
			require.NoError(t, cluster.network.Settle())
			s.Config(reboot("5m"))
			s.Apply()
			assert.Equal(t, round+1, n.Reboots())
		}
	})
}
