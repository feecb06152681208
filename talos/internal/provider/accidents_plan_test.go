package provider_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos"
	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

// These tests hold a plan to what its apply does.

const (
	patience = 2 * time.Minute
	tick     = 10 * time.Millisecond
)

func TestARemovedResourceWarnsOfItsWipe(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s, asForEach, 1, 1).up()
		worker := f.machines[1]
		assert.NotEmpty(t, f.Attr(f.instance(worker), "node_id"))

		f.machines = f.machines[:1]
		assert.Contains(t, f.plan(), "Warning: node "+worker.Address()+": will be reset, which wipes it (state)")
		f.Apply()
		assert.True(t, worker.InMaintenance())
	})
}

func TestOneUnknownAddressLeavesTheOtherBlocksPreviewed(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s, asNodeBlocks, 1, 1).up()
		missing := f.machines[1]

		f.machines[1] = f.blank(workerRole, true, talostest.NodeOptions{})
		f.machines[1].fromVM, f.patches = true, []string{envPatch("two")}

		plan := f.plan()
		assert.Contains(t, plan, "node "+f.machines[0].Address()+": will reboot")
		assert.Contains(t, plan, "node "+missing.Address()+": may be reset")
		f.Apply()
		assert.True(t, missing.InMaintenance())
		f.PlanEmpty()
	})
}

func TestAClusterWithoutEtcdIsWarnedOfOnEveryPlan(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		const warning = "the cluster has no etcd"

		f := newFleet(t, s, asNodeBlocks, 3, 0).up()

		f.machines[0].Wipe()
		f.machines[0].Inject(talostest.NeverJoins)
		require.NoError(t, f.machines[0].SetConfig(f.machines[1].Config()))
		assert.NotContains(t, f.plan(), warning, "the others have it")

		f.edit(func(m *machine) { m.Wipe() })
		f.up()

		for range 2 {
			plan := acctest.OneLine(f.PlanEmpty())
			assert.Contains(t, plan, warning)
			assert.Contains(t, plan, "recover_from")
			f.Apply()
		}

		assert.Zero(t, f.EtcdClusters())
	})
}

func TestANodeThatChangedSinceASavedPlanIsNotRebooted(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newFleet(t, s, form, 1, 0)
		f.machines[0].patch = envPatch("one")
		n := f.up().machines[0]

		f.patches = []string{`{ machine = { nodeLabels = { stage = "two" } } }`}
		assert.NotContains(t, f.plan("-out=saved"), "reboot")
		require.NoError(t, n.SetConfig(strings.Replace(n.Config(), "ROUND: one", "ROUND: edited", 1)))
		assert.Contains(t, f.Fails("apply", "saved"), "node "+n.Address()+": changed since the plan")
		f.assertUntouched()

		assert.Contains(t, f.plan("-out=saved"), "will reboot")
		f.Apply("saved")
		assert.Equal(t, "two", stageOf(t, n.Config()))
	})
}

func TestTwoConfigsForOneMachineFailThePlan(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s, asNodeBlocks, 1, 0).up()
		twin := f.machines[0]
		twin.inBlock, twin.address, twin.patch = false, forward(t, twin.Node), envPatch("other")

		f.machines = append(f.machines, twin)
		refused := f.fails("apply")
		assert.Contains(t, refused, "two resources give this machine different configs")
		assert.Contains(t, refused, "a talos_apply_config for "+twin.address)
		assert.Contains(t, refused, `a node block of the talos_gen_config of cluster "demo" for `+twin.Address())
		f.assertUntouched()

		f.machines[1].patch = ""
		f.plan()
	})
}

func TestANewClusterEndpointWarnsOfTheStoredKubeconfig(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s, asNodeBlocks, 1, 0).up()

		f.machines[0].patch = `{ cluster = { apiServer = { extraArgs = { service-account-issuer = "` + f.endpoint + `" } } } }`
		f.endpoint = offlineEndpoint
		assert.Contains(t, f.plan(), "the host and the kubeconfig of talos_bootstrap keep the old one until the next refresh")
		f.Apply()
		f.Apply()
		assert.Equal(t, offlineEndpoint, f.Attr(bootstrap, "host"))
	})
}

func TestAPatchFileEditedAfterASavedPlanGivesOneError(t *testing.T) {
	eachLayout(t, []layout{asNodeBlocks, asForEach}, func(t *testing.T, s *acctest.Stack, form layout) {
		cluster, n := newExistingCluster(t, offlineEndpoint), talostest.NewNetwork(t).Add(talostest.NodeOptions{})
		label := func(stage string) string { return s.Write("patch.yaml", "machine: {nodeLabels: {stage: "+stage+"}}") }
		path := label("one")
		configure := func(more ...string) {
			patches := fmt.Sprintf("config_patch = [%q, %s]", "@"+path, strings.Join(more, ", "))
			if form == asNodeBlocks {
				s.Config(genConfigHCL(offlineEndpoint, givenSecrets(s, cluster.secrets), patches, nodeBlock(n, controlPlaneRole, "insecure = true")))
			} else {
				s.Config(applyConfigHCL(s, cluster, n, patches, "insecure = true"))
			}
		}

		configure()
		s.Apply()

		for _, edit := range []func(){func() { configure(`"machine: {nodeLabels: {more: b}}"`) }, func() { configure(); label("two") }} {
			edit()
			s.Plan("-out=saved")
			label("late")

			refused := s.Fails("apply", "saved")
			assert.Equal(t, 1, strings.Count(refused, "Error:"))
			assert.Contains(t, refused, "the patch file "+path+" changed since the plan")
			assert.Equal(t, "one", stageOf(t, n.Config()))
		}

		// A plan without a refresh still reads the file.
		s.Apply()
		s.Apply("-refresh-only")
		label("three")
		s.Apply("-refresh=false")
		assert.Equal(t, "three", stageOf(t, n.Config()))
	})
}

func TestAConfigWithoutSecretsShowsNoDigestToGuessAt(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cluster, n := newExistingCluster(t, offlineEndpoint), talostest.NewNetwork(t).Add(talostest.NodeOptions{})

		var plans []string

		for _, token := range []string{"hunter2", "letmein"} {
			cluster.controlPlane = "apiVersion: v1alpha1\nkind: SideroLinkConfig\napiUrl: https://127.0.0.1:1/?jointoken=" + token
			s.Config(applyConfigHCL(s, cluster, n, "insecure = true"))
			plans = append(plans, s.Plan())
		}

		assert.Len(t, slices.Compact(plans), 1)
		assert.Contains(t, plans[0], "(hidden)")

		// State of 0.4.0 keeps the digests that it has, until the config is edited.
		s.Write("terraform.tfstate", fmt.Sprintf(`{"version": 4, "serial": 1, "resources": [{
			"mode": "managed", "type": "talos_apply_config", "name": "this", "provider": "provider[\"%s\"]",
			"instances": [{"schema_version": 0, "attributes": {
				"id": %[2]q, "node": %[2]q, "insecure": true, "config": %q, "role": "", "config_digest": "0123456789abcdef",
				"applied": "0123456789abcdef", "summary": {"SideroLinkConfig.apiUrl": "digest:0123456789"}
			}}]}]}`, talos.Address, n.Address(), cluster.controlPlane))
		n.PowerOff()
		s.PlanEmpty()
	})
}
