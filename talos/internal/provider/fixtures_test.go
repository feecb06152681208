package provider_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/config/generate/secrets"
	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/testpace"
	"terraform-provider-talos/talos/talostest"
)

const (
	genConfig = "talos_gen_config.this"
	bootstrap = "talos_bootstrap.this"
	// offlineEndpoint is a cluster endpoint that nothing listens on.
	offlineEndpoint = "https://127.0.0.1:1"
)

// shortTimeout is for a wait that is meant to run out on a node that answers. On a busy machine a shorter one can end
// before the node's first reply, and the test then sees another error.
var shortTimeout = timeoutOfAtLeast(0)

// timeoutOfAtLeast is shortTimeout for a wait that has more to fit in, such as a reboot.
func timeoutOfAtLeast(seconds int) string {
	return fmt.Sprintf("%ds", max(seconds, 5*testpace.Slowdown))
}

// timeoutsHCL is a block that gives the operations one timeout.
func timeoutsHCL(timeout string, operations ...string) string {
	var block strings.Builder

	for _, operation := range operations {
		fmt.Fprintf(&block, "%s = %q\n", operation, timeout)
	}

	return "timeouts {\n" + block.String() + "}"
}

// freshSecrets is a secrets.yaml. Its service account key is not RSA, which takes seconds to make.
func freshSecrets(t testing.TB) string {
	t.Helper()

	bundle, err := secrets.NewBundle(secrets.NewFixedClock(time.Now().Add(-48*time.Hour)), config.TalosVersion1_6)
	require.NoError(t, err)

	text, err := yaml.Marshal(bundle)
	require.NoError(t, err)

	return string(text)
}

// existingCluster is what a cluster that was made elsewhere has.
type existingCluster struct {
	secrets, controlPlane, worker, talosconfig string
	admin                                      machineconfig.ClientCertificate
}

func newExistingCluster(t testing.TB, endpoint string) existingCluster {
	t.Helper()

	cluster := existingCluster{secrets: freshSecrets(t)}
	bundle, err := machineconfig.ParseSecrets(cluster.secrets)
	require.NoError(t, err)

	options := machineconfig.Options{
		ClusterName: "demo", ClusterEndpoint: endpoint, Format: machineconfig.DefaultFormat, DNSDomain: "cluster.local",
		KubernetesVersion: machineconfig.DefaultKubernetesVersion, InstallImage: machineconfig.DefaultInstallImage,
		InstallDisk: "/dev/sda", ClusterDiscovery: true,
	}

	for role, text := range map[machineconfig.Role]*string{machineconfig.ControlPlane: &cluster.controlPlane, machineconfig.Worker: &cluster.worker} {
		result, err := machineconfig.Generate(options, bundle, role, nil, machineconfig.PatchOptions{})
		require.NoError(t, err)

		*text = result.Config
	}

	cluster.admin, err = bundle.IssueClient([]string{"os:admin"}, time.Now().Add(-time.Hour), 24*time.Hour)
	require.NoError(t, err)

	cluster.talosconfig, err = cluster.admin.Talosconfig("demo", nil, nil)
	require.NoError(t, err)

	return cluster
}

// genConfigHCL is a talos_gen_config named this, with more lines in its body.
func genConfigHCL(endpoint string, body ...string) string {
	return fmt.Sprintf("resource \"talos_gen_config\" \"this\" {\n  cluster_name = \"demo\"\n  cluster_endpoint = %q\n%s\n}\n",
		endpoint, strings.Join(body, "\n"))
}

// givenSecrets writes a secrets.yaml into the stack, and gives the argument that reads it.
func givenSecrets(s *acctest.Stack, text string) string {
	s.Write("secrets.yaml", text)

	return `with_secrets = file("secrets.yaml")`
}

func nodeBlock(n *talostest.Node, role string, body ...string) string {
	return fmt.Sprintf("node {\n  address = %q\n  role = %q\n%s\n}", n.Address(), role, strings.Join(body, "\n"))
}

// labelPatch is a list of one patch that needs no reboot.
func labelPatch(value string) string {
	return fmt.Sprintf(`[yamlencode({ machine = { nodeLabels = { stage = %q } } })]`, value)
}

// valueAt gives what the first YAML document holds under the keys, or nil.
func valueAt(t testing.TB, text string, keys ...string) any {
	t.Helper()

	var value any
	require.NoError(t, yaml.NewDecoder(strings.NewReader(text)).Decode(&value))

	for _, key := range keys {
		mapping, _ := value.(map[string]any)
		value = mapping[key]
	}

	return value
}

func stageOf(t testing.TB, config string) any {
	t.Helper()

	return valueAt(t, config, "machine", "nodeLabels", "stage")
}

// secretsIn reads every secret out of a control plane config, without the provider's help.
func secretsIn(t testing.TB, config string) map[string]any {
	t.Helper()

	found := map[string]any{}

	for _, path := range []string{
		"machine.token", "machine.ca", "cluster.id", "cluster.secret", "cluster.token", "cluster.ca", "cluster.aggregatorCA",
		"cluster.serviceAccount", "cluster.etcd.ca", "cluster.aescbcEncryptionSecret", "cluster.secretboxEncryptionSecret",
	} {
		if value := valueAt(t, config, strings.Split(path, ".")...); value != nil && value != "" {
			found[path] = value
		}
	}

	require.GreaterOrEqual(t, len(found), 10)

	return found
}

// attrsOf gives some attributes of a resource, to compare before and after.
func attrsOf(s *acctest.Stack, address string, names ...string) map[string]string {
	values := map[string]string{}
	for _, name := range names {
		values[name] = s.Attr(address, name)
	}

	return values
}
