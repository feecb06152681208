package provider_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/internal/machineconfig"
)

func TestGenConfigMakesSecretsOnce(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		s.Config(genConfigHCL(offlineEndpoint))
		s.Apply()
		s.PlanEmpty()

		kept := attrsOf(s, genConfig, "id", "secrets", "talos_config", "machine_ca", "machine_crt", "machine_key")
		controlPlane, worker := s.Attr(genConfig, "control_plane_config"), s.Attr(genConfig, "worker_config")

		assert.Equal(t, map[string]string{
			"config_format": "v1.11", "install_disk": "/dev/sda", "dns_domain": "cluster.local", "persist": "true",
			"with_cluster_discovery": "true", "with_kubespan": "false", "with_docs": "false",
			"kubernetes_version": machineconfig.DefaultKubernetesVersion, "install_image": machineconfig.DefaultInstallImage,
		}, attrsOf(s, genConfig, "config_format", "install_disk", "dns_domain", "persist", "with_cluster_discovery",
			"with_kubespan", "with_docs", "kubernetes_version", "install_image"))
		assert.NotContains(t, controlPlane, "\n---")
		assert.Equal(t, base64.StdEncoding.EncodeToString([]byte(kept["machine_key"])), valueAt(t, kept["talos_config"], "contexts", "demo", "key"))
		assert.Equal(t, valueAt(t, kept["secrets"], "certs", "os"), valueAt(t, controlPlane, "machine", "ca"))

		s.Config(genConfigHCL(offlineEndpoint, "config_patch_control_plane = "+labelPatch("two")) + `
			output "known_at_plan" { value = nonsensitive(yamldecode(talos_gen_config.this.control_plane_config).machine.type) }`)
		applied := acctest.OneLine(s.Apply())
		assert.Contains(t, applied, `+ known_at_plan = "controlplane"`)
		assert.Contains(t, applied, `+ "controlplane/machine.nodeLabels.stage"`)
		assert.NotContains(t, applied, `"worker/`)
		assert.NotContains(t, applied, "Warning")
		s.PlanEmpty()

		assert.Equal(t, "two", stageOf(t, s.Attr(genConfig, "control_plane_config")))
		assert.Equal(t, worker, s.Attr(genConfig, "worker_config"))
		assert.Equal(t, secretsIn(t, controlPlane), secretsIn(t, s.Attr(genConfig, "control_plane_config")))
		assert.Equal(t, kept, attrsOf(s, genConfig, "id", "secrets", "talos_config", "machine_ca", "machine_crt", "machine_key"))

		s.Destroy()
		assert.False(t, s.Has(genConfig))
	})
}

func TestGenConfigKeepsFrozenValuesAndResetsTheRest(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		secrets := givenSecrets(s, freshSecrets(t))
		s.Config(genConfigHCL(offlineEndpoint, secrets, `kubernetes_version = "1.35.2"`, `with_kubespan = true`, `additional_sans = []`))
		s.Apply()

		s.Config(genConfigHCL(offlineEndpoint, `with_kubespan = true`, `config_patch = []`, `registry_mirrors = {}`, `talos_version = ""`))
		before := attrsOf(s, genConfig, "control_plane_config", "worker_config", "secrets", "kubernetes_version")
		s.Apply()
		assert.Equal(t, before, attrsOf(s, genConfig, "control_plane_config", "worker_config", "secrets", "kubernetes_version"))

		s.Config(genConfigHCL(offlineEndpoint, `kubernetes_version = "1.36.3"`))
		assert.Contains(t, acctest.OneLine(s.Apply()),
			`~ "worker/machine.kubelet.image" = "ghcr.io/siderolabs/kubelet:v1.35.2" -> "ghcr.io/siderolabs/kubelet:v1.36.3"`)
		assert.Nil(t, valueAt(t, s.Attr(genConfig, "worker_config"), "machine", "network", "kubespan"))
		s.PlanEmpty()
	})
}

func TestGenConfigRefusesToSwapSecrets(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		own, other := newExistingCluster(t, offlineEndpoint), newExistingCluster(t, offlineEndpoint)

		s.Config(genConfigHCL(offlineEndpoint, givenSecrets(s, own.worker)))
		assert.Regexp(t, `with_secrets: .*worker`, s.Fails("plan"))

		givenSecrets(s, own.controlPlane)
		s.Apply()
		assert.YAMLEq(t, own.secrets, s.Attr(genConfig, "secrets"))

		givenSecrets(s, other.secrets)
		assert.Regexp(t, `with_secrets: would swap this cluster's .* state rm`, s.Fails("apply"))
		assert.YAMLEq(t, own.secrets, s.Attr(genConfig, "secrets"))

		s.Run("state", "rm", genConfig)
		s.Apply()
		assert.YAMLEq(t, other.secrets, s.Attr(genConfig, "secrets"))
	})
}

func TestGenConfigFollowsPatchFiles(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		const patch = "machine:\n  nodeLabels:\n    stage: %s\n"

		path := s.Write("patch.yaml", fmt.Sprintf(patch, "one"))
		s.Config(genConfigHCL(offlineEndpoint, givenSecrets(s, freshSecrets(t)), fmt.Sprintf("config_patch_worker = [null, %q]", "@"+path)))
		s.Apply()
		s.PlanEmpty()

		s.Write("patch.yaml", fmt.Sprintf(patch, "two"))
		s.Apply()
		assert.Equal(t, "two", stageOf(t, s.Attr(genConfig, "worker_config")))
		s.PlanEmpty()

		s.Write("patch.yaml", "machine:\n  nodeLabel: {}\n")
		assert.Regexp(t, `config_patch_worker\[1\].*nodeLabels`, s.Fails("plan"))

		require.NoError(t, os.Remove(path))
		assert.Regexp(t, `config_patch_worker\[1\].*patch.yaml`, s.Fails("plan"))
	})
}

func TestGenConfigNamesBadArguments(t *testing.T) {
	block := func(lines ...string) string { return "node {\n" + strings.Join(lines, "\n") + "\n}\n" }
	worker := []string{`address = "127.0.0.1:1"`, `role = "worker"`}
	cases := map[string]string{
		`talos_version = "twelve"`:                                    `talos_version: `,
		`crt_ttl = "1y"`:                                              `crt_ttl: "1y" is not a positive duration`,
		"crt_ttl = \"2h\"\nrenew_before = \"3h\"":                     `renew_before: must be shorter than crt_ttl`,
		"timeouts {\nupdate = \"soon\"\n}":                            `timeouts.update: "soon" is not`,
		block(`address = "a b"`, `role = "worker"`):                   `node["a b"].address: `,
		block(`address = ""`, `role = "worker"`):                      `node[0].address: `,
		block(worker[0], `role = "master"`):                           `.role: "master" is not allowed; use one of controlplane, worker`,
		block(append(worker, `mode = "now"`)...):                      `.mode: "now" is not allowed`,
		block(append(worker, `wipe = "all"`)...):                      `.wipe: "all" is not allowed`,
		block(worker...) + block(worker...):                           `.address: stands in two node blocks`,
		block(append(worker, `cert_fingerprint = ["x"]`)...):          `.cert_fingerprint[0]: `,
		block(append(worker, `config_patch = ["", "machin: {}"]`)...): `node["127.0.0.1:1"].config_patch[1]: `,
	}

	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		var hcl strings.Builder
		for body := range cases {
			hcl.WriteString(strings.Replace(genConfigHCL(offlineEndpoint, body), `"this"`, fmt.Sprintf(`"case_%d"`, hcl.Len()), 1))
		}

		s.Config(hcl.String())

		output := s.Fails("plan", "-parallelism=20")
		for _, message := range cases {
			assert.Contains(t, output, message)
		}
	})
}
