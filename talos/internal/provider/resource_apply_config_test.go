package provider_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

const applyConfig = "talos_apply_config.this"

// applyConfigHCL gives the node a config from a file, with the provider's credentials.
func applyConfigHCL(s *acctest.Stack, cluster existingCluster, n *talostest.Node, body ...string) string {
	s.Write("controlplane.yaml", cluster.controlPlane)

	return fmt.Sprintf(`provider "talos" { talos_config_path = %q }
		resource "talos_apply_config" "this" {
		  node   = %q
		  config = file("controlplane.yaml")
		  %s
		}
		`, s.Write("talosconfig", cluster.talosconfig), n.Address(), strings.Join(body, "\n"))
}

func TestApplyConfigLifecycle(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		network := talostest.NewNetwork(t)
		cluster, n := newExistingCluster(t, offlineEndpoint), network.Add(talostest.NodeOptions{})
		configure := func(body ...string) {
			s.Config(applyConfigHCL(s, cluster, n, append(body, "insecure = true", "reset_on_destroy = true")...))
		}

		configure(fmt.Sprintf("cert_fingerprint = [%q]", network.Add(talostest.NodeOptions{}).Fingerprint()))
		assert.Contains(t, s.Fails("apply"), "cert_fingerprint")
		assert.True(t, n.InMaintenance())
		assert.False(t, s.Has(applyConfig))

		configure(fmt.Sprintf("cert_fingerprint = [%q]", n.Fingerprint()))
		s.Apply()
		assert.Equal(t, cluster.controlPlane, n.Config())
		assert.Equal(t, "controlplane", s.Attr(applyConfig, "role"))
		s.PlanEmpty()

		configure(`role = "worker"`)
		assert.Contains(t, s.Fails("plan"), "role: is worker, but the config is that of a controlplane")

		configure(`mode = "no-reboot"`, `config_patch = ["machine: {env: {TOKEN: hunter2}}"]`)
		refused := s.Fails("plan")
		assert.Regexp(t, "node "+n.Address()+": .*reboot", refused)
		assert.NotContains(t, refused, "hunter2")

		configure(`config_patch = [null, "machine: {install: {disk: /dev/vda}}"]`)
		assert.Contains(t, acctest.OneLine(s.Apply()), `~ "machine.install.disk" = "/dev/sda" -> "/dev/vda"`)

		wanted := n.Config()
		require.NoError(t, n.SetConfig(strings.Replace(wanted, "/dev/vda", "/dev/vdz", 1)))
		assert.Contains(t, acctest.OneLine(s.Apply()), `~ "machine.install.disk" = "/dev/vdz" -> "/dev/vda"`)
		assert.Equal(t, wanted, n.Config())

		n.PowerOff()
		assert.Contains(t, s.PlanEmpty(), "Warning: node "+n.Address())
		n.PowerOn()

		n.Wipe()
		require.NoError(t, network.Settle())
		s.Apply()
		assert.Equal(t, wanted, n.Config())

		s.Destroy()
		assert.True(t, n.InMaintenance())
	})
}

func TestApplyConfigAdoptsAndImportsWithoutTouching(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		network := talostest.NewNetwork(t)
		cluster := newExistingCluster(t, offlineEndpoint)
		n := network.Add(talostest.NodeOptions{Config: "# from user data\n" + cluster.controlPlane})
		other := network.Add(talostest.NodeOptions{Config: cluster.controlPlane})

		s.Config(applyConfigHCL(s, cluster, n, `mode = "reboot"`))
		s.Apply()
		s.Run("state", "rm", applyConfig)
		s.Run("import", applyConfig, n.Address())
		assert.Contains(t, s.Apply(), "0 added, 1 changed, 0 destroyed")
		s.PlanEmpty()

		s.Config(applyConfigHCL(s, cluster, other))
		assert.Contains(t, s.Apply(), "0 added, 1 changed, 0 destroyed")
		assert.Equal(t, other.Address(), s.Attr(applyConfig, "id"))
		assert.Zero(t, n.Calls("ApplyConfiguration")+n.Calls("Reset")+n.Reboots()+other.Calls("ApplyConfiguration"))
	})
}

func TestFailedApplyConfigIsOwedBothWays(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cluster := newExistingCluster(t, offlineEndpoint)
		n := talostest.NewNetwork(t).Add(talostest.NodeOptions{Config: cluster.controlPlane})

		s.Config(applyConfigHCL(s, cluster, n))
		s.Apply()

		n.Inject(talostest.NeverReturns)
		s.Config(applyConfigHCL(s, cluster, n, `mode = "reboot"`, "config_patch = "+labelPatch("two"), timeoutsHCL(timeoutOfAtLeast(8), "update")))
		s.Fails("apply")
		assert.Equal(t, "unconfirmed", s.Attr(applyConfig, "applied"))

		n.Heal()
		s.Config(applyConfigHCL(s, cluster, n))
		s.Apply("-refresh=false")
		assert.Equal(t, cluster.controlPlane, n.Config())
		s.PlanEmpty()
	})
}
