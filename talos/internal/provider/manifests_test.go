package provider_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

func TestAKubernetesUpgradeLeavesTheUsersManifestsAlone(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		network := talostest.NewNetwork(t)
		n, kubernetes := network.Add(talostest.NodeOptions{}), network.Kubernetes()

		configure := func(version string) {
			s.Config(`resource "talos_gen_config" "this" {
			  cluster_name       = "test"
			  cluster_endpoint   = %q
			  kubernetes_version = %q
			  config_patch = [yamlencode({ cluster = { inlineManifests = [{
			    name     = "cni"
			    contents = "{apiVersion: v1, kind: ConfigMap, metadata: {name: cni, namespace: default}, data: {version: old}}"
			  }] } })]

			  node {
			    address  = %q
			    role     = "controlplane"
			    insecure = true
			  }
			}`, network.KubernetesEndpoint(), version, n.Address())
		}

		configure("1.34.3")
		s.Apply()
		require.NoError(t, n.Bootstrap())

		const path = "/api/v1/namespaces/default/configmaps/cni"

		require.NoError(t, kubernetes.Patch(path, map[string]any{"data": map[string]string{"version": "upgraded"}}))
		configure("1.35.2")
		s.Apply()

		proxy, err := kubernetes.KubeProxyImage()
		require.NoError(t, err)
		assert.Contains(t, proxy, "v1.35.2")

		var own struct{ Data map[string]string }

		require.NoError(t, kubernetes.Get(path, &own))
		assert.Equal(t, "upgraded", own.Data["version"])
	})
}
