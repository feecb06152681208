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

const (
	upgrade        = "talos_upgrade.this"
	stockInstaller = "ghcr.io/siderolabs/installer"
)

func imageArgument(reference string) string { return fmt.Sprintf("image = %q", reference) }

func TestUpgradeRollsThroughAClusterByBothCalls(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cluster := newRunningCluster(t, "v1.12.6", 3, 2)
		nodes := slices.Concat(cluster.controlPlanes, cluster.workers)

		for round, step := range []struct{ version, call string }{{"v1.13.5", "Upgrade"}, {"v1.13.9", "LifecycleService/Upgrade"}} {
			s.Config(cluster.provider() + forEachNode("talos_upgrade", nodes, imageArgument(stockInstaller+":"+step.version)))
			assert.Contains(t, acctest.OneLine(s.Apply()), "will reboot, to go from")

			for _, n := range nodes {
				_, server, _ := strings.Cut(acctest.Talosctl(t, cluster.talosconfig, n.Address(), "version"), "Server:")
				assert.Contains(t, acctest.OneLine(server), "Tag: "+step.version)
				assert.Equal(t, 1, n.Calls(step.call))
				assert.Equal(t, round+1, n.Reboots())
				assert.Equal(t, step.version, s.Attr(fmt.Sprintf("%s[%q]", upgrade, n.Address()), "version"))
			}
		}

		assert.Equal(t, 1, cluster.network.MaxControlPlanesDown())
		assert.Equal(t, 1, cluster.network.MaxWorkersDown())

		s.PlanEmpty()
		s.Destroy()
		assert.Equal(t, []int{2, 2, 2, 2, 2}, rebootsOf(nodes...))
	})
}

func TestUpgradeLeavesANodeThatIsThereAndMendsDrift(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cluster := newRunningCluster(t, "v1.13.5", 1, 0)
		n := cluster.controlPlanes[0]
		configure := func(version string) {
			s.Config(cluster.provider() + resourceOn("talos_upgrade", n, imageArgument(stockInstaller+":"+version)))
		}

		configure("v1.13.5")
		assert.NotContains(t, s.Apply(), "will reboot")

		require.NoError(t, n.Upgrade(stockInstaller+":v1.13.9"))
		assert.Contains(t, acctest.OneLine(s.Plan()), `~ version = "v1.13.9" -> "v1.13.5"`)

		configure("v1.13.9")
		s.Apply()
		assert.Zero(t, n.Reboots(), "the HCL followed the hand upgrade")

		require.NoError(t, n.Upgrade(stockInstaller+":v1.13.7"))
		s.Apply()
		assert.Equal(t, "v1.13.9", n.Version())
		assert.Equal(t, 1, n.Reboots())

		n.PowerOff()
		assert.Contains(t, acctest.OneLine(s.PlanEmpty()), "its state is kept")
	})
}

func TestUpgradeTellsSchematicsAndDigestsApart(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cluster := newRunningCluster(t, "v1.13.5", 1, 0)
		n := cluster.controlPlanes[0]
		schematic, pinned := strings.Repeat("ab", 32), stockInstaller+"@sha256:"+strings.Repeat("12", 32)
		require.NoError(t, cluster.network.AddImage(pinned, "v1.13.9", ""))

		s.Config(cluster.provider() + resourceOn("talos_upgrade", n, imageArgument("factory.talos.dev/installer/"+schematic+":v1.13.5")))
		s.Apply()
		assert.Equal(t, schematic, n.Schematic())
		assert.Equal(t, schematic, s.Attr(upgrade, "schematic"))

		s.Config(cluster.provider() + resourceOn("talos_upgrade", n, imageArgument(pinned)))
		assert.Contains(t, acctest.OneLine(s.Apply()), "will lose its system extensions")
		assert.Equal(t, map[string]string{"version": "v1.13.9", "schematic": ""}, attrsOf(s, upgrade, "version", "schematic"))

		s.Config(cluster.provider() + resourceOn("talos_upgrade", n, imageArgument(pinned), "drain = false"))
		s.Apply()
		assert.Equal(t, 2, n.Reboots())

		require.NoError(t, n.Upgrade(stockInstaller+":v1.13.7"))
		s.Apply()
		assert.Equal(t, "v1.13.9", n.Version())
		s.PlanEmpty()
	})
}

func TestFailedUpgradeStopsTheRestAndIsRetried(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cluster := newRunningCluster(t, "v1.13.5", 3, 0)
		nodes := cluster.controlPlanes
		s.Config(cluster.provider() + forEachNode("talos_upgrade", nodes, imageArgument(stockInstaller+":v1.13.9")))

		for _, test := range []struct {
			fault   talostest.Fault
			want    string
			reboots []int
		}{
			{talostest.InstallerFails, "the installer failed with exit code 1", []int{0, 0, 0}},
			{talostest.RollsBack, "rolled back: it installed " + stockInstaller + ":v1.13.9, but came back with v1.13.5", []int{1, 0, 0}},
		} {
			for _, n := range nodes {
				n.Heal()
				n.Inject(test.fault)
			}

			assert.Contains(t, s.Fails("apply"), test.want)
			assert.ElementsMatch(t, test.reboots, rebootsOf(nodes...))
		}

		for _, n := range nodes {
			n.Heal()
		}

		assert.Contains(t, s.Apply(), "3 added, 0 changed, 0 destroyed")
		assert.Equal(t, 1, cluster.network.MaxControlPlanesDown())
	})
}

func TestUpgradeRefusesAtPlan(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cluster := newRunningCluster(t, "v1.11.5", 1, 0)
		n := cluster.controlPlanes[0]

		s.Config(cluster.provider() + resourceOn("talos_upgrade", n, imageArgument(stockInstaller+":v1.14.0")))
		assert.Contains(t, s.Fails("plan"), "image: node "+n.Address()+": Talos does not support an upgrade from v1.11.5 to v1.14.0")

		s.Config(cluster.provider() + resourceOn("talos_upgrade", n, imageArgument(stockInstaller)))
		assert.Contains(t, s.Fails("plan"), "image: has neither a tag nor a digest")
		assert.Zero(t, n.Calls("Upgrade"))
	})
}

func TestUpgradeDrainsAndAlwaysUncordons(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		requireDrainHonoursBudget(t, s, newRunningCluster(t, "v1.13.5", 1, 1))
	})
}

// requireDrainHonoursBudget upgrades a worker whose pod may not be evicted: once until it times out, and once until it may.
func requireDrainHonoursBudget(t *testing.T, s *acctest.Stack, cluster *runningCluster) {
	t.Helper()

	n, kubernetes := cluster.workers[0], cluster.network.Kubernetes()
	require.NoError(t, kubernetes.AddPod(n, "guarded"))
	require.NoError(t, kubernetes.AddPod(n, "free"))
	require.NoError(t, kubernetes.BlockEviction("guarded"))

	configure := func(timeout string) {
		s.Config(cluster.provider() + resourceOn("talos_upgrade", n, imageArgument(stockInstaller+":v1.13.9"),
			fmt.Sprintf("endpoint = %q", cluster.controlPlanes[0].Address()), timeoutsHCL(timeout, "create")))
	}
	cordoned := func() bool {
		cordoned, err := kubernetes.Cordoned(n)

		return err == nil && cordoned
	}
	requireLeft := func(want ...string) {
		pods, err := kubernetes.Pods(n)
		require.NoError(t, err)
		assert.ElementsMatch(t, want, pods)

		cordoned, err := kubernetes.Cordoned(n)
		require.NoError(t, err)
		assert.False(t, cordoned)
	}

	configure(timeoutOfAtLeast(15))

	output := s.Fails("apply")
	assert.Contains(t, output, "default/guarded")
	assert.Contains(t, output, "it was not upgraded")
	assert.Zero(t, n.Reboots())
	requireLeft("guarded")

	configure("5m")

	command := s.Start("apply")
	require.Eventually(t, cordoned, 3*time.Minute, 20*time.Millisecond)
	assert.Zero(t, n.Calls("LifecycleService/Upgrade"))
	require.NoError(t, kubernetes.AllowEviction("guarded"))

	output, err := command.Wait()
	require.NoError(t, err, output)
	assert.Equal(t, "v1.13.9", n.Version())
	requireLeft()
}
