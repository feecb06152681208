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

func TestANewClusterIsCheckedAgainstItsMachinesAtPlan(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		n := talostest.NewNetwork(t).Add(talostest.NodeOptions{Version: "v1.12.11"})
		configure := func(body ...string) {
			s.Config(genConfigHCL(offlineEndpoint, append(body, nodeBlock(n, controlPlaneRole, "insecure = true"))...) +
				bootstrapHCL(n.Address(), "talos_config = talos_gen_config.this.talos_config"))
		}

		configure()
		assert.Contains(t, s.Fails("plan"), "too new to be used with Talos 1.12.11; set kubernetes_version")

		configure(`kubernetes_version = "1.35.2"`, `install_disk = "/dev/nvme0n1"`)
		assert.Contains(t, s.Fails("plan"), "has no disk /dev/nvme0n1")
		assert.Zero(t, n.Calls("ApplyConfiguration")+n.Calls("ApplyConfiguration/dry-run"))
	})
}

func TestAStuckLearnerIsNamedInEveryPlanUntilItIsReset(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s, asForEach, 1, 0)
		learner := f.blank(controlPlaneRole, false, talostest.NodeOptions{JoinTime: 15 * time.Second})
		f.machines = append(f.machines, learner)
		f.write()
		f.Apply()

		require.Eventually(t, learner.HasEtcdData, patience, tick)
		learner.PowerOff()
		learner.PowerOn()

		for _, target := range []string{bootstrap, f.instance(learner)} {
			plan := acctest.OneLine(f.PlanEmpty("-target=" + target))
			assert.Contains(t, plan, "node "+learner.Address()+": is a learner in etcd")
			assert.Contains(t, plan, "talosctl reset")
		}

		f.patches = []string{envPatch("second")}
		assert.Contains(t, f.plan(), "is held back until etcd's learner")

		f.patches = nil
		f.up("-replace=" + f.instance(learner))
		assert.Len(t, f.EtcdVoters(), 2)
		assert.NotContains(t, f.PlanEmpty(), "learner")
	})
}

func TestAConfigStagedByHandIsDrift(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newFleet(t, s, form, 1, 0).up()
		n := f.machines[0]
		edited := f.Write("edited.yaml", strings.Replace(n.Config(), "/dev/sda", "/dev/sdz", 1))

		for _, f.mode = range []string{"auto", "staged"} {
			f.up()
			acctest.Talosctl(t, f.Attr(genConfig, "talos_config"), n.Address(), "apply-config", "--mode", "staged", "--file", edited)
			assert.Contains(t, f.plan(), "/dev/sdz")
			f.Apply()
			assert.NotContains(t, n.StagedConfig(), "/dev/sdz")
			assert.Zero(t, n.Reboots())
			f.PlanEmpty()
		}
	})
}
