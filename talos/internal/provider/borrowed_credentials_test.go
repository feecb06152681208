package provider_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

func TestAPlanWithUnknownCredentialsAsksTheNodesWhoseSecretsItHasSeen(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		const (
			previewed = ": runs another config, and these paths will change: machine.sysctls"
			unseen    = ": whatever it runs will be overwritten"
		)

		network, cluster := talostest.NewNetwork(t), newExistingCluster(t, offlineEndpoint)
		controlPlane := network.Add(talostest.NodeOptions{Config: cluster.controlPlane})
		worker := network.Add(talostest.NodeOptions{Config: cluster.worker})
		require.NoError(t, network.Settle())

		resource := func(name string, n *talostest.Node, config, more string) string {
			return `resource "talos_apply_config" "` + name + `" {
			  node         = "` + n.Address() + `"
			  talos_config = terraform_data.later.output
			  config       = ` + config + `
			  config_patch = ["machine: {sysctls: {vm.swappiness: '1'}}"]
			  ` + more + `
			}
			`
		}
		plan := func(hcl string) string {
			s.Config(`resource "terraform_data" "later" { input = "known after apply" }` + "\n" + hcl)

			return acctest.OneLine(s.Plan())
		}
		workerConfig := acctest.Quote(cluster.worker)

		output := plan(resource("cp", controlPlane, acctest.Quote(cluster.controlPlane), "") +
			resource("w", worker, workerConfig, "depends_on = [talos_apply_config.cp]"))
		assert.Contains(t, output, controlPlane.Address()+previewed)
		assert.Contains(t, output, worker.Address()+previewed)

		output = plan(genConfigHCL(offlineEndpoint, givenSecrets(s, cluster.secrets)) + resource("w", worker, genConfig+".worker_config", ""))
		assert.Contains(t, output, worker.Address()+": runs another config")

		output = plan(resource("cp", controlPlane, "terraform_data.later.output", "") + resource("w", worker, workerConfig, ""))
		assert.Contains(t, output, controlPlane.Address()+unseen)
		assert.Contains(t, output, worker.Address()+unseen)
	})
}
