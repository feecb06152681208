package provider_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"terraform-provider-talos/internal/testcli"
	"terraform-provider-talos/talos/internal/acctest"
)

func TestHostFollowsTheClusterWithoutAStoredKubeconfig(t *testing.T) {
	t.Parallel()

	s := acctest.New(t, testcli.Names()[0])
	cluster := newRunningCluster(t, "v1.13.9", 1, 0)

	for _, endpoint := range [][2]string{{offlineEndpoint + "\n", offlineEndpoint}, {"", cluster.network.KubernetesEndpoint()}} {
		s.Config(`provider "talos" { kubernetes_endpoint = %q }
			%s
			%s`, endpoint[0], genConfigHCL(cluster.network.KubernetesEndpoint(), givenSecrets(s, cluster.secrets)),
			resourceOn("talos_bootstrap", cluster.controlPlanes[0], "talos_config = talos_gen_config.this.talos_config", "store_kubeconfig = false"))
		s.Apply()

		assert.Equal(t, endpoint[1], s.Attr(bootstrap, "host"))
		assert.Empty(t, s.Attr(bootstrap, "raw")+s.Attr(bootstrap, "client_key"))
	}
}
