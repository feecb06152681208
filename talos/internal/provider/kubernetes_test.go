package provider_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

func objectAt(t *testing.T, network *talostest.Network, path string) string {
	t.Helper()

	var object map[string]any

	require.NoError(t, network.Kubernetes().Get(path, &object))

	return fmt.Sprint(object)
}

func TestManifestsReachAPrivateCluster(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		requireManifestsReachAPrivateCluster(t, s, talostest.NewNetwork(t))
	})
}

func requireManifestsReachAPrivateCluster(t *testing.T, s *acctest.Stack, network *talostest.Network) {
	t.Helper()

	const (
		coreDNS = "/apis/apps/v1/namespaces/kube-system/deployments/coredns"
		own     = "/api/v1/namespaces/default/configmaps/own"
	)

	n, secrets := network.Add(talostest.NodeOptions{}), givenSecrets(s, freshSecrets(t))

	configure := func(endpoint, value string, sync bool, timeout string) {
		s.Config(`provider "talos" { kubernetes_endpoint = %q }
			%s
			resource "talos_bootstrap" "this" {
			  node         = %q
			  talos_config = talos_gen_config.this.talos_config
			  wait_for     = "api"
			}`, endpoint, genConfigHCL(offlineEndpoint, secrets, nodeBlock(n, "controlplane", "insecure = true"), fmt.Sprintf(`
			  kubernetes_version = "1.34.3"
			  sync_manifests     = %t
			  timeouts { update = %q }
			  config_patch_control_plane = [yamlencode({ cluster = {
			    coreDNS         = { image = "dns:%[3]s" }
			    inlineManifests = [{ name = "own", contents = "{apiVersion: v1, kind: ConfigMap, metadata: {name: own, namespace: default}, data: {value: %[3]s}}" }]
			  } })]`, sync, timeout, value)), n.Address())
	}

	configure(network.KubernetesEndpoint(), "first", false, "2m")
	s.Apply()
	assert.Equal(t, network.KubernetesEndpoint(), s.Attr(bootstrap, "host"))
	assert.Contains(t, s.Attr(bootstrap, "raw"), "server: "+network.KubernetesEndpoint())
	require.NoError(t, network.Settle())

	configure("", "second", false, shortTimeout)

	output := acctest.OneLine(s.Fails("apply"))
	assert.Contains(t, output, "set sync_manifests = true")
	assert.Contains(t, output, "set the provider's kubernetes_endpoint")
	assert.Equal(t, "unsynced", s.Attr(genConfig, "manifests_version"))
	assert.Equal(t, offlineEndpoint, s.Attr(bootstrap, "host"))

	configure(network.KubernetesEndpoint(), "second", false, "2m")
	s.Apply()
	assert.Contains(t, objectAt(t, network, coreDNS), "dns:second")
	assert.Contains(t, objectAt(t, network, own), "value:first")

	configure(network.KubernetesEndpoint(), "second", true, "2m")
	s.Apply()
	assert.Contains(t, objectAt(t, network, own), "value:second")
	s.PlanEmpty()

	configure("http://user:hunter2@127.0.0.1", "second", true, "2m")

	output = acctest.OneLine(s.Fails("plan"))
	assert.Contains(t, output, "kubernetes_endpoint: must be an https URL")
}

func TestTalosAndKubernetesUpgradeInOneApply(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cluster := newRunningCluster(t, "v1.11.5", 1, 0)
		n := cluster.controlPlanes[0]
		s.Write("controlplane.yaml", cluster.controlPlane)

		config := func(body ...string) string {
			return cluster.provider() + resourceOn("talos_apply_config", n,
				append(body, `config = replace(file("controlplane.yaml"), ":v1.34.3", ":v1.35.2")`)...)
		}
		upgrade := resourceOn("talos_upgrade", n, imageArgument(stockInstaller+":v1.12.6"))

		s.Config(config())
		assert.Contains(t, acctest.OneLine(s.Fails("plan")), "add depends_on = [the node's talos_upgrade]")

		s.Config(config("depends_on = [talos_upgrade.this]") + upgrade)
		s.Apply()
		assert.Equal(t, "v1.12.6", n.Version())
		assert.Equal(t, "1.35.2", n.APIServerVersion())
	})
}

func TestABudgetHoldsBackAllThatDrains(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cluster := newRunningCluster(t, "v1.13.9", 1, 1)
		n, kubernetes := cluster.workers[0], cluster.network.Kubernetes()
		require.NoError(t, kubernetes.AddPod(n, "guarded"))
		require.NoError(t, kubernetes.BlockEviction("guarded"))

		config := func(mode string) string {
			return cluster.provider() + resourceOn("talos_apply_config", n, "config = "+acctest.Quote(cluster.worker), "mode = "+acctest.Quote(mode),
				`config_patch = ["machine: {env: {A: b}}"]`, "drain = true", "reset_on_destroy = true", timeoutsHCL(timeoutOfAtLeast(6), "update", "delete"))
		}
		requireBlocked := func(command, want string) {
			output := acctest.OneLine(s.Fails(command))
			assert.Contains(t, output, "pod default/guarded cannot be evicted")
			assert.Contains(t, output, want)
			assert.Zero(t, n.Reboots())
		}

		s.Config(config("staged-if-reboot"))
		assert.Contains(t, acctest.OneLine(s.Apply()), "will only be staged")
		s.PlanEmpty()

		s.Config(config("auto") + resourceOn("talos_reboot", n, "drain = true", timeoutsHCL(shortTimeout, "create")))
		assert.Contains(t, acctest.OneLine(s.Fails("apply", "-target=talos_reboot.this")), "it was not rebooted")

		s.Config(config("auto"))
		requireBlocked("apply", "it was not changed")
		requireBlocked("destroy", "it was not reset")
	})
}
