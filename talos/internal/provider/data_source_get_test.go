package provider_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

func getHCL(name string, n *talostest.Node, body ...string) string {
	return fmt.Sprintf("data \"talos_get\" %q {\n  node = %q\n%s\n}\n", name, n.Address(), strings.Join(body, "\n"))
}

// asArray puts the objects that talosctl prints one after another into an array.
func asArray(t *testing.T, stream string) string {
	t.Helper()

	var objects []json.RawMessage

	for decoder := json.NewDecoder(strings.NewReader(stream)); decoder.More(); {
		var object json.RawMessage
		require.NoError(t, decoder.Decode(&object))

		objects = append(objects, object)
	}

	require.NotEmpty(t, objects)

	array, err := json.Marshal(objects)
	require.NoError(t, err)

	return string(array)
}

func TestGetEqualsTalosctl(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cluster := newRunningCluster(t, "", 1, 1)
		controlPlane, worker, blank := cluster.controlPlanes[0], cluster.workers[0], cluster.network.Add(talostest.NodeOptions{Version: "v1.12.6"})

		s.Config(cluster.provider() +
			getHCL("disks", controlPlane, `type = "Disks"`) +
			getHCL("link", worker, `type = "link"`, `resource_id = "eth0"`, `namespace = "network"`, fmt.Sprintf("endpoint = %q", controlPlane.Address())) +
			getHCL("none", worker, `type = "extensions"`) +
			getHCL("config", controlPlane, `type = "mc"`, `resource_id = "v1alpha1"`) +
			getHCL("manifests", controlPlane, `type = "manifests"`) +
			getHCL("blank", blank, `type = "disks"`, "insecure = true", fmt.Sprintf("cert_fingerprint = [%q]", blank.Fingerprint())))
		s.Apply()

		talosctl := func(n *talostest.Node, args ...string) string {
			return asArray(t, acctest.Talosctl(t, cluster.talosconfig, n.Address(), append([]string{"get", "-o", "json"}, args...)...))
		}

		assert.JSONEq(t, talosctl(controlPlane, "disks"), s.Attr("data.talos_get.disks", "json"))
		assert.JSONEq(t, talosctl(worker, "link", "eth0"), s.Attr("data.talos_get.link", "json"))
		assert.JSONEq(t, talosctl(blank, "disks", "--insecure"), s.Attr("data.talos_get.blank", "json"))
		assert.JSONEq(t, talosctl(controlPlane, "mc", "v1alpha1"), s.Attr("data.talos_get.config", "sensitive_json"))
		assert.Equal(t, "[]", s.Attr("data.talos_get.none", "json"))
		assert.Equal(t, "false", s.Attr("data.talos_get.disks", "sensitive"))

		for _, address := range []string{"data.talos_get.config", "data.talos_get.manifests"} {
			assert.Equal(t, map[string]string{"json": "", "sensitive": "true"}, attrsOf(s, address, "json", "sensitive"))
		}

		assert.NotContains(t, s.Run("show", "-no-color"), valueAt(t, cluster.controlPlane, "machine", "token"))
	})
}

func TestGetSaysWhatIsWrong(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cluster := newRunningCluster(t, "", 1, 0)
		n, blank, other := cluster.controlPlanes[0], cluster.network.Add(talostest.NodeOptions{}), cluster.network.Add(talostest.NodeOptions{})
		credentials, disks, insecure := pemArguments(cluster.admin), `type = "disks"`, "insecure = true"

		cases := map[string]string{
			`has no resource type "dsiks"`:                   getHCL("a", n, credentials, `type = "dsiks"`),
			`has no Disks.block.talos.dev with the ID "sdz"`: getHCL("b", n, credentials, disks, `resource_id = "sdz"`),
			`has no namespace "nowhere"`:                     getHCL("c", n, credentials, disks, `namespace = "nowhere"`),
			"is configured, not in maintenance mode":         getHCL("d", n, disks, insecure),
			"in maintenance mode; set insecure = true":       getHCL("e", blank, credentials, disks),
			"where it does not show MachineConfigs":          getHCL("f", blank, `type = "mc"`, insecure),
			"does not match cert_fingerprint":                getHCL("g", blank, disks, insecure, fmt.Sprintf("cert_fingerprint = [%q]", other.Fingerprint())),
			"no credentials":                                 getHCL("h", n, disks),
		}

		var hcl strings.Builder
		for _, block := range cases {
			hcl.WriteString(block)
		}

		s.Config(hcl.String())
		output := s.Fails("plan")

		for want := range cases {
			assert.Contains(t, output, want)
		}
	})
}

func TestGetExamplePicksADiskAndAnInterfaceInMaintenanceMode(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		network := talostest.NewNetwork(t)
		n := network.Add(talostest.NodeOptions{})

		example, err := os.ReadFile("../../../examples/data-sources/talos_get/data-source.tf")
		require.NoError(t, err)

		s.Config(string(example))
		s.Write("terraform.tfvars", fmt.Sprintf("address = %q\ncluster_endpoint = %q\n", n.Address(), network.KubernetesEndpoint()))
		s.Apply()

		assert.Equal(t, "/dev/sda", valueAt(t, n.Config(), "machine", "install", "disk"))
		assert.Contains(t, n.Config(), "interface: eth0")
		s.PlanEmpty()
	})
}
