package provider_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

func TestUpgradeWarnsOfAnInstallerForAnotherPlatform(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		network, schematic := talostest.NewNetwork(t), strings.Repeat("ab", 32)
		cluster := newExistingCluster(t, network.KubernetesEndpoint())
		n := network.Add(talostest.NodeOptions{
			Config: cluster.controlPlane, Version: "v1.13.5", Schematic: schematic, Platform: "hcloud", SecureBoot: true,
		})

		plan := func(image string) string {
			s.Config(`resource "talos_upgrade" "this" {
			  node         = %q
			  talos_config = %q
			  image        = %q
			}`, n.Address(), cluster.talosconfig, image)

			return acctest.OneLine(s.Plan())
		}

		right := "factory.talos.dev/hcloud-installer-secureboot/" + schematic + ":v1.13.9"

		warned := plan("ghcr.io/siderolabs/installer:v1.13.9")
		assert.Contains(t, warned, "runs on hcloud")
		assert.Contains(t, warned, "has Secure Boot on")
		assert.Contains(t, warned, "to keep them, use "+right)

		assert.NotContains(t, plan(right), "; use ")
	})
}
