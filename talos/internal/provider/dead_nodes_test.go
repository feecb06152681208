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

// kill powers machines off, and lists them in dead_nodes.
func (f *fleet) kill(machines ...machine) {
	f.t.Helper()

	for _, m := range machines {
		m.PowerOff()
	}

	require.NoError(f.t, f.Settle())
	f.listDead(machines...)
}

func (f *fleet) listDead(machines ...machine) {
	f.provider = "dead_nodes = ["
	for _, m := range machines {
		f.provider += fmt.Sprintf("%q, ", m.address)
	}

	f.provider += "]"
}

// nodeObjects gives the addresses of the Nodes in Kubernetes.
func nodeObjects(t *testing.T, network *talostest.Network) (addresses []string) {
	t.Helper()

	var list struct {
		Items []struct {
			Status struct{ Addresses []struct{ Address string } }
		}
	}

	require.NoError(t, network.Kubernetes().Get("/api/v1/nodes", &list))

	for _, item := range list.Items {
		addresses = append(addresses, item.Status.Addresses[0].Address)
	}

	return slices.Sorted(slices.Values(addresses))
}

// assertOnlyItsMachines checks that etcd and Kubernetes know the machines of the HCL, and no other.
func (f *fleet) assertOnlyItsMachines() {
	f.t.Helper()
	assert.Equal(f.t, addressesOf(f.withRole(controlPlaneRole)...), f.EtcdVoters())
	assert.Equal(f.t, addressesOf(f.machines...), nodeObjects(f.t, f.Network))
	assert.NotContains(f.t, f.PlanEmpty(), "dead_nodes")
}

func TestADeadControlPlaneAndWorkerAreSwappedInOneApply(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newFleet(t, s, form, 3, 1)
		f.machines[3].reset = false
		f.up()

		dead := slices.Clone(f.machines)
		f.machines[0] = f.blank(controlPlaneRole, form == asNodeBlocks, talostest.NodeOptions{})
		f.machines = f.machines[:3]

		f.listDead(dead[0], dead[3])
		assert.Contains(t, f.fails("apply"), "is listed in dead_nodes, but it answers")
		f.assertUntouched()

		f.kill(dead[0], dead[3])

		plan := f.plan("-out=saved")
		assert.Contains(t, plan, "node "+dead[0].Address()+": is listed in dead_nodes, so it is not reset; its etcd member and its Kubernetes Node are removed")
		assert.NotContains(t, plan, "will be reset")

		f.Apply("-parallelism=1", "saved")
		require.NoError(t, f.Settle())
		assert.Zero(t, f.calls("Reset"))
		f.assertOnlyItsMachines()
	})
}

func TestAMemberThatNoResourceHoldsIsRemovedOnceItIsListed(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newFleet(t, s, form, 3, 0)
		f.machines[2].reset = false
		f.up()

		dead := f.machines[2]
		dead.PowerOff()

		f.machines = f.machines[:2]
		assert.Contains(t, acctest.OneLine(f.up().PlanEmpty()), fmt.Sprintf("add %q to the provider's dead_nodes", dead.Address()))

		f.listDead(dead)
		assert.Contains(t, f.plan(), "so the apply removes its etcd member and its Kubernetes Node")

		// The nodes' own resources do it too, for a stack that has no talos_bootstrap.
		f.Apply("-target="+genConfig, "-target=talos_apply_config.controlplane")
		f.assertOnlyItsMachines()
	})
}

func TestAMistypedAddressIsRemovedWithNoListingAndNoReset(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		mistyped := talostest.NewNetwork(t).ReserveAddress()
		common := []string{givenSecrets(s, freshSecrets(t)), timeoutsHCL("1s", "create")}

		s.Config(genConfigHCL(offlineEndpoint, append(common,
			fmt.Sprintf("node {\naddress = %q\nrole = \"controlplane\"\ninsecure = true\nreset_on_destroy = true\n}", mistyped))...))
		s.Apply()

		s.Config(genConfigHCL(offlineEndpoint, common...))

		output := acctest.OneLine(s.Apply())
		assert.NotContains(t, output, "will be reset")
		assert.Contains(t, output, "node "+mistyped+": was not reset, because it has never been seen with a config")
		s.PlanEmpty()
	})
}

func TestABadAddressInDeadNodesIsNamed(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		s.Config("provider \"talos\" {\ndead_nodes = [\"192.0.2.1\", \"192.0.2.0/24\"]\n}\nresource \"talos_gen_secrets\" \"this\" {}\n")
		assert.Regexp(t, `dead_nodes\[1\].*drop the slash`, s.Fails("plan"))

		s.Config(`resource "terraform_data" "later" { input = "192.0.2.1" }
			provider "talos" { dead_nodes = [terraform_data.later.output] }
			resource "talos_gen_secrets" "this" {}`)
		assert.Contains(t, s.Fails("plan"), "dead_nodes: must be known at plan")
	})
}
