//go:build examples

package examples

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/talostest"
)

// edit is what each stack's tests/stack.tftest.hcl adds by a patch. That file asserts on what
// Terraform sees; these tests then look at the nodes.
const edit = "EDITED: needs-a-reboot"

func TestDigitalOcean(t *testing.T) { testCloudStack(t, "digitalocean", "digital-ocean") }

func TestOpenStack(t *testing.T) { testCloudStack(t, "openstack", "openstack") }

// assertUpgraded checks for the release and the extension that each stack's tests end with.
func assertUpgraded(t *testing.T, s *site, node *talostest.Node, platform string) {
	t.Helper()

	assert.Equal(t, "v1.14.4", node.Version(), node.Hostname())
	assert.Contains(t, s.factory.Schematic(node.Schematic()), "siderolabs/iscsi-tools", node.Hostname())
	assert.Equal(t, platform, node.Platform(), node.Hostname())
}

func testCloudStack(t *testing.T, example, platform string) {
	t.Parallel()

	eachCLI(t, func(t *testing.T, cli string) {
		c := newCloud(t)
		w := newWorkspace(t, cli, example)
		w.env = append(w.env, "MOCK_CLOUD_URL="+c.url)
		w.init()

		_, err := w.try("test")
		require.Error(t, err, "the suite must not run without var.simulated")
		require.Zero(t, c.lastID)

		w.write("terraform.tfvars.json", `{"simulated": {"factory": "`+c.factory.URL()+`"}}`)
		assert.Contains(t, w.run("test"), "8 passed, 0 failed")

		require.Len(t, c.userData, 6, "five machines and one replacement")
		assert.NotContains(t, strings.Join(c.userData[:5], ""), edit)
		assert.Contains(t, c.userData[5], edit, "a replacement boots from the current config")
		assert.Equal(t, 6, c.deleted)
		assert.Equal(t, 1, c.mostDown, "control planes reboot one at a time")

		require.Len(t, c.images, 2, "one for each minor version")

		for _, image := range c.images {
			assert.Contains(t, image.file, platform+"-amd64.raw.")
		}

		bootstraps := map[*talostest.Node]int{}

		for _, node := range c.machines {
			assert.Contains(t, node.Config(), edit, node.Hostname())
			assertUpgraded(t, c.site, node, platform)

			if calls := node.Calls("Bootstrap"); calls > 0 {
				bootstraps[node] = calls
			}
		}

		require.Len(t, bootstraps, 1)

		for node, calls := range bootstraps {
			assert.Equal(t, 1, calls, node.Hostname())
		}
	})
}

func TestBareMetal(t *testing.T) {
	t.Parallel()

	type machine struct {
		Address     string   `json:"address"`
		Role        string   `json:"role"`
		InstallDisk string   `json:"install_disk"`
		Link        string   `json:"link,omitempty"`
		Fingerprint []string `json:"cert_fingerprint,omitempty"`
		ConfigPatch []string `json:"config_patch,omitempty"`

		node *talostest.Node
	}

	eachCLI(t, func(t *testing.T, cli string) {
		s := newSite(t)
		machines := map[string]*machine{
			"cp1":  {Role: "controlplane", Link: "enp1s0"},
			"cp2":  {Role: "controlplane", Link: "enp1s0"},
			"cp3":  {Role: "controlplane", Link: "eno1"},
			"work": {Role: "worker", ConfigPatch: []string{"machine: {nodeLabels: {rack: b}}"}},
		}

		for _, m := range machines {
			m.Address, m.InstallDisk = s.newAddress(), "/dev/sda"
			m.node = s.Add(talostest.NodeOptions{Address: m.Address, BootsInstaller: true})
		}

		machines["cp1"].Fingerprint = []string{machines["cp1"].node.Fingerprint()}

		simulated, err := json.Marshal(map[string]any{"vip": s.kubernetes, "nodes": machines, "factory": s.factory.URL()})
		require.NoError(t, err)

		w := newWorkspace(t, cli, "bare-metal")
		w.write("terraform.tfvars.json", `{"simulated": `+string(simulated)+`}`)
		w.init()
		assert.Contains(t, w.run("test"), "3 passed, 0 failed")

		for name, m := range machines {
			assert.Equal(t, name, m.node.Hostname())
			assert.Contains(t, m.node.Config(), edit, name)
			assertUpgraded(t, s, m.node, "metal")
			assert.Equal(t, m.Link != "", strings.Contains(m.node.Config(), "link: "+m.Link), name)
			assert.Equal(t, name == "work", strings.Contains(m.node.Config(), "rack: b"), name)
		}

		assert.Equal(t, 1, s.EtcdClusters())
		assert.Len(t, s.EtcdMembers(), 3)
	})
}
