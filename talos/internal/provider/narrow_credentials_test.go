package provider_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/internal/genconfig"
	"terraform-provider-talos/talos/internal/node"
)

func TestAKubeconfigOfAUserIsNoAdmins(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cluster := newRunningCluster(t, "", 1, 0)
		configure := func(form, arguments string) {
			s.Config(cluster.provider() + fmt.Sprintf("%s \"talos_kubeconfig\" \"this\" {\nnode = %q\n%s\n}", form, cluster.controlPlanes[0].Address(), arguments))
		}

		for _, form := range []string{"data", "ephemeral"} {
			for arguments, refusal := range map[string]string{
				`user = ""`:       "user: is empty or unset",
				`groups = []`:     "user: is empty or unset",
				`crt_ttl = "10m"`: "user: is empty or unset",
				"user = \"ci\"\ngroups = [\"system:masters\"]": "groups: has system:masters",
			} {
				configure(form, arguments)
				assert.Contains(t, s.Fails("plan"), refusal)
			}
		}

		configure("ephemeral", `user = "ci"
			lifecycle {
			  postcondition {
			    condition     = yamldecode(self.raw).users[0].name == "ci@demo"
			    error_message = "another user"
			  }
			}`)
		s.Plan()

		configure("data", "user = \"ci: #1\"\ngroups = [\"deployers\", null, \"viewers\"]\ncrt_ttl = \"1h\"")
		s.Apply()

		kubeconfig, err := node.ParseKubeconfig(s.Attr("data.talos_kubeconfig.this", "raw"))
		require.NoError(t, err)
		assert.Equal(t, kubeconfig.ClientKey, s.Attr("data.talos_kubeconfig.this", "client_key"))
		assert.Equal(t, cluster.network.KubernetesEndpoint(), kubeconfig.Host)

		certificate := genconfig.ParseCertificate(kubeconfig.ClientCertificate)
		require.NoError(t, certificate.CheckSignatureFrom(genconfig.ParseCertificate(kubeconfig.ClusterCA)))
		assert.Equal(t, "ci: #1", certificate.Subject.CommonName)
		assert.ElementsMatch(t, []string{"deployers", "viewers"}, certificate.Subject.Organization)
		assert.Equal(t, 61*time.Minute, certificate.NotAfter.Sub(certificate.NotBefore))
	})
}

func TestAnEphemeralTalosconfigHasItsRolesAndIsNotStored(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cluster := newRunningCluster(t, "", 1, 0)
		configure := func(roles, typeName, arguments string) {
			s.Config(`ephemeral "talos_config_new" "this" {
				  with_secrets = "@secrets.yaml"
				  roles        = %s
				  crt_ttl      = "1h"
				}
				%s`, roles, resourceOn(typeName, cluster.controlPlanes[0], arguments, "talos_config_wo = ephemeral.talos_config_new.this.talos_config"))
		}

		s.AsProcess().Write("secrets.yaml", cluster.secrets)
		configure("[]", "talos_etcd_snapshot", pathArgument("etcd.snapshot"))
		assert.Contains(t, s.Fails("plan"), "roles: is empty")

		configure(`["os:etcd:backup"]`, "talos_etcd_snapshot", pathArgument("etcd.snapshot"))
		s.Plan("-out=saved")
		s.Run("apply", "saved")
		assert.NotEmpty(t, s.Read("etcd.snapshot"))
		requireNoSecret(t, storedBytes(t, s, "saved"), cluster.existingCluster)

		configure(`["os:etcd:backup"]`, "talos_reboot", "")
		s.Fails("apply")
		assert.Zero(t, cluster.controlPlanes[0].Reboots())
	})
}
