package provider_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/internal/machineconfig/talos114test"
	"terraform-provider-talos/talos/talostest"
)

// newCluster114 has one control plane, which runs a config as talosctl 1.14 writes it.
func newCluster114(t *testing.T) (existingCluster, string, *talostest.Node) {
	t.Helper()

	cluster := newExistingCluster(t, offlineEndpoint)
	config := talos114test.Rewrite(t, cluster.controlPlane)

	return cluster, config, talostest.NewNetwork(t).Add(talostest.NodeOptions{Version: "v1.14.0", Config: config})
}

func TestApplyConfigWithAConfigOf114(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cluster, config, n := newCluster114(t)
		write := func(patch string) {
			s.Config("data \"talos_machineconfig_patch\" \"this\" {\nconfig = sensitive(file(%q))\nconfig_patch = [%s]\n}\n%s",
				s.Write("controlplane.yaml", config), acctest.Quote(patch),
				resourceOn("talos_apply_config", n, "config = data.talos_machineconfig_patch.this.patched_config", "talos_config = "+acctest.Quote(cluster.talosconfig)))
		}

		write("machine: {kubelet: {extraArgs: {a: b}}}")
		assert.Contains(t, acctest.OneLine(s.Fails("plan")), "KubeletConfig: Talos refuses this document beside machine.kubelet")

		write("apiVersion: v1alpha1\nkind: EnvironmentConfig\nvariables: {GOGC: '50'}")
		output := acctest.OneLine(s.Apply())
		assert.Contains(t, output, "will reboot to take this change, as Talos reads these only at boot: EnvironmentConfig.variables.GOGC")
		assert.NotContains(t, output, "BEGIN")
		assert.NotContains(t, output, valueAt(t, cluster.controlPlane, "cluster", "secretboxEncryptionSecret"))
		assert.Equal(t, 1, n.Reboots())
		assert.False(t, n.AwaitsReboot())
		s.PlanEmpty()

		require.NoError(t, n.SetConfig(strings.Replace(n.Config(), "port: 7445", "port: 7446", 1)))
		assert.Contains(t, acctest.OneLine(s.Plan()), `"KubePrismConfig.port" = "7446" -> "7445"`)
	})
}

func TestGenConfigTakesTheSecretsOf114(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cluster, config, n := newCluster114(t)
		given := strings.Replace(genConfigHCL(offlineEndpoint, givenSecrets(s, config)), `"this"`, `"given"`, 1)

		s.Config(fmt.Sprintf("provider \"talos\" { talos_config = %q }\nimport {\nto = %s\nid = %q\n}\n",
			cluster.talosconfig, genConfig, n.Address()) + genConfigHCL(offlineEndpoint) + given)

		output := acctest.OneLine(s.Apply())
		assert.Contains(t, output, "1 imported, 1 added, 0 changed")
		assert.Contains(t, output, "SecurityProfileConfig.workloadIsolation: true -> (absent)")
		assert.NotContains(t, output, "KubeAPIServerCAConfig", "it only moved")
		assert.Equal(t, "v1.13", s.Attr(genConfig, "config_format"))

		for _, address := range []string{genConfig, "talos_gen_config.given"} {
			assert.Equal(t, secretsIn(t, cluster.controlPlane), secretsIn(t, s.Attr(address, "control_plane_config")))
		}
	})
}
