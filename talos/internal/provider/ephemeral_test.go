package provider_test

import (
	"archive/zip"
	"encoding/base64"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

// guideStack is the first HCL block of the guide to keeping secrets out of state.
func guideStack(t *testing.T) string {
	t.Helper()

	return codeIn(t, "secrets-out-of-state")[0].text
}

// storedBytes is all that a stack keeps: its state, the backup of that, and each file inside a saved plan.
func storedBytes(t *testing.T, s *acctest.Stack, plan string) map[string]string {
	t.Helper()

	stored := map[string]string{}

	states, err := filepath.Glob(filepath.Join(s.Dir, "terraform.tfstate*"))
	require.NoError(t, err)

	for _, path := range states {
		stored[path] = s.Read(filepath.Base(path))
	}

	archive, err := zip.OpenReader(filepath.Join(s.Dir, plan))
	require.NoError(t, err)

	defer archive.Close()

	for _, file := range archive.File {
		reader, err := file.Open()
		require.NoError(t, err)

		content, err := io.ReadAll(reader)
		require.NoError(t, err)

		stored[plan+"/"+file.Name] = string(content)
	}

	require.Contains(t, stored, plan+"/tfplan")

	return stored
}

// requireNoSecret looks for the cluster's own secrets, and for any private key, plain or encoded.
func requireNoSecret(t *testing.T, stored map[string]string, cluster existingCluster) {
	t.Helper()

	needles := []string{"PRIVATE KEY"}
	for _, kind := range []string{"ED25519", "EC", "RSA"} {
		needles = append(needles, base64.StdEncoding.EncodeToString([]byte("-----BEGIN " + kind + " PRIVATE KEY"))[:24])
	}

	for _, secret := range secretsIn(t, cluster.controlPlane) {
		if pair, ok := secret.(map[string]any); ok {
			secret = pair["key"]
		}

		needles = append(needles, secret.(string))
	}

	for name, content := range stored {
		for _, needle := range needles {
			require.False(t, strings.Contains(content, needle), "%s holds %.24s", name, needle)
		}
	}
}

func TestAStackWithoutSecretsInStateLivesAWholeLife(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		network := talostest.NewNetwork(t)
		cluster := newExistingCluster(t, network.KubernetesEndpoint())
		n := network.Add(talostest.NodeOptions{})

		s.AsProcess().Setenv("TF_VAR_secrets", cluster.secrets)
		s.Write("terraform.tfvars", fmt.Sprintf("control_planes = [%q]\ncluster_endpoint = %q\n", n.Address(), network.KubernetesEndpoint()))
		s.Config(guideStack(t) + `
ephemeral "talos_kubeconfig" "checked" {
  node  = var.control_planes[0]
  after = talos_bootstrap.this.id

  lifecycle {
    postcondition {
      condition     = self.host == var.cluster_endpoint && strcontains(self.client_key, "PRIVATE ${upper("key")}")
      error_message = "not a kubeconfig"
    }
  }
}`)

		planAndApply := func(plan string) string {
			shown := s.Plan("-out", plan)
			s.Run("apply", plan)
			requireNoSecret(t, storedBytes(t, s, plan), cluster)

			return acctest.OneLine(shown)
		}

		planAndApply("first.plan")
		assert.Equal(t, []string{n.Address()}, network.EtcdMembers())
		assert.Equal(t, secretsIn(t, cluster.controlPlane), secretsIn(t, n.Config()))
		s.PlanEmpty()

		wanted := n.Config()
		require.NoError(t, n.SetConfig(strings.Replace(wanted, "disk: /dev/sda", "disk: /dev/sdb", 1)))
		assert.Contains(t, planAndApply("drift.plan"), `"machine.install.disk" = "/dev/sdb" -> "/dev/sda"`)
		assert.Equal(t, wanted, n.Config())

		s.Destroy()
		assert.True(t, n.InMaintenance())
	})
}

func TestEphemeralGenConfigEqualsTheResource(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		arguments := givenSecrets(s, freshSecrets(t)) + `
  talos_version       = "v1.12"
  additional_sans     = ["k8s.test", null]
  registry_mirrors    = { "docker.io" = "https://mirror.test" }
  with_kubespan       = true
  config_patch_worker = ` + labelPatch("one")

		s.Config(genConfigHCL(offlineEndpoint, arguments)+`
ephemeral "talos_gen_config" "this" {
  cluster_name     = "demo"
  cluster_endpoint = %q
  %s

  lifecycle {
    postcondition {
      condition = alltrue([for name in ["control_plane_config", "worker_config", "machine_ca", "kubernetes_version", "install_disk"] :
      self[name] == talos_gen_config.this[name]])
      error_message = "they differ"
    }
  }
}`, offlineEndpoint, arguments)
		s.Apply()

		output := acctest.OneLine(s.PlanEmpty())
		assert.Contains(t, output, "kubernetes_version: is unset, and an ephemeral resource has no state")
		assert.Contains(t, output, "install_image: is unset")
	})
}

func TestEphemeralResourcesSayWhatIsWrong(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cluster := newRunningCluster(t, "", 1, 1)
		blank := cluster.network.Add(talostest.NodeOptions{})

		s.Config(cluster.provider()+`
ephemeral "talos_gen_config" "empty" {
  cluster_name     = "demo"
  cluster_endpoint = %[1]q
  with_secrets     = ""
}
ephemeral "talos_gen_config" "patched" {
  cluster_name     = "demo"
  cluster_endpoint = %[1]q
  config_patch     = [file("patch.yaml")]
  %[2]s
}
ephemeral "talos_kubeconfig" "worker" {
  node = %[3]q
}
ephemeral "talos_kubeconfig" "early" {
  node = %[4]q
}
ephemeral "talos_kubeconfig" "hasty" {
  node = %[4]q
  timeouts {
    read = "soon"
  }
}`, offlineEndpoint, givenSecrets(s, cluster.secrets), cluster.workers[0].Address(), blank.Address())
		s.Write("patch.yaml", "machine:\n  networks: hunter2\n")

		output := s.Fails("plan")
		assert.Contains(t, output, "with_secrets: is empty")
		assert.Contains(t, output, "config_patch[0]: ")
		assert.Contains(t, output, "node "+cluster.workers[0].Address()+": is a worker")
		assert.Contains(t, output, "set it to the id of talos_bootstrap")
		assert.Contains(t, output, `timeouts.read: "soon" is not a positive duration`)
		assert.NotContains(t, output, "hunter2")
	})
}
