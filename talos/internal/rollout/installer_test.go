package rollout_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/preflight"
	"terraform-provider-talos/talos/talostest"
)

func TestCheckInstaller(t *testing.T) {
	t.Parallel()

	own, other := strings.Repeat("ab", 32), strings.Repeat("cd", 32)
	factory := func(name string) string { return "factory.invalid/" + name + "/" + other + ":v1.13.9" }

	const stock = "ghcr.io/siderolabs/installer:v1.13.9"

	type options = talostest.NodeOptions

	for name, test := range map[string]struct {
		node     options
		image    string
		problems []string
		advice   string
	}{
		"metal":            {image: stock},
		"the right cloud":  {node: options{Platform: "digital-ocean"}, image: factory("digital-ocean-installer")},
		"secure boot kept": {node: options{SecureBoot: true}, image: factory("installer-secureboot")},
		"a custom image":   {node: options{Platform: "hcloud", SecureBoot: true}, image: "registry.invalid/own/installer:v1.13.9"},
		"before UKIs":      {node: options{Platform: "hcloud", Version: "v1.9.5"}, image: "ghcr.io/siderolabs/installer:v1.9.6"},
		"stock on a cloud": {
			node: options{Platform: "hcloud", Schematic: own, Version: "v1.12.6"}, image: stock,
			problems: []string{"will lose its system extensions", "will then run as metal, and"}, advice: "factory.talos.dev/hcloud-installer/" + own + ":v1.13.9",
		},
		"plain means metal": {
			node: options{Platform: "openstack", Schematic: own, GRUB: true}, image: factory("installer"),
			problems: []string{"as metal if it boots by UEFI or its config sets grubUseUKICmdline"}, advice: factory("openstack-installer"),
		},
		"a cloud's on metal": {image: factory("aws-installer"), problems: []string{"runs on metal"}, advice: factory("metal-installer")},
		"both": {
			node: options{Platform: "nocloud", SecureBoot: true}, image: factory("metal-installer"),
			problems: []string{"runs on nocloud", "has Secure Boot on"}, advice: factory("nocloud-installer-secureboot"),
		},
		"a container": {node: options{Platform: talostest.PlatformContainer}, image: stock},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()

			f := newFixture(t)
			n := f.Add(test.node)

			image, err := node.ParseImage(test.image)
			require.NoError(t, err)

			check := func(client *node.Client, err error) {
				require.NoError(t, err)

				defer client.Close()

				upgrade := preflight.Upgrade{Machine: f.running(n, image)}
				warnings, err := upgrade.Check(t.Context(), client, node.Release{})
				require.NoError(t, err)

				warnings = warnings[1:] // The first is of the reboot.
				require.Len(t, warnings, len(test.problems))

				for i, problem := range test.problems {
					assert.Contains(t, warnings[i], problem)
					assert.True(t, strings.HasSuffix(warnings[i], " use "+test.advice), warnings[i])
				}
			}

			check(node.DialInsecure(f.machine(n).Target, nil))
			require.NoError(t, n.SetConfig(f.config(machineconfig.ControlPlane, "")))
			check(node.Dial(f.machine(n).Target, f.credentials))
		})
	}
}
