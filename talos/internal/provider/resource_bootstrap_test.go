package provider_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/talostest"
)

func bootstrapHCL(endpoint string, body ...string) string {
	return fmt.Sprintf("resource \"talos_bootstrap\" \"this\" {\n  endpoint = %q\n%s\n}\n", endpoint, strings.Join(body, "\n"))
}

func pemArguments(certificate machineconfig.ClientCertificate) string {
	return fmt.Sprintf("machine_ca = %q\nmachine_crt = %q\nmachine_key = %q", certificate.CA, certificate.Crt, certificate.Key)
}

func TestBootstrapWaitsForTheNodeAndRunsOnce(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		network := talostest.NewNetwork(t)
		cluster := newExistingCluster(t, network.KubernetesEndpoint())
		first, second := network.Add(talostest.NodeOptions{Config: cluster.controlPlane}), network.Add(talostest.NodeOptions{Config: cluster.controlPlane})
		second.Inject(talostest.NeverJoins)
		first.Inject(talostest.ClockNotSynced)
		first.OnCall(func(method string) {
			if method == "Bootstrap" && first.Calls("Bootstrap") > 1 {
				first.Heal()
			}
		})

		s.Config("provider \"talos\" {}\n" + bootstrapHCL(first.Address(), pemArguments(cluster.admin), `wait_for = "api"`))
		s.Apply()
		assert.Equal(t, []string{first.Address()}, network.EtcdMembers())
		assert.Equal(t, network.KubernetesEndpoint(), s.Attr(bootstrap, "host"))
		assert.Contains(t, s.Attr(bootstrap, "client_key"), "PRIVATE KEY")

		kubeconfig := s.Attr(bootstrap, "raw")
		s.PlanEmpty()
		s.Apply()
		assert.Equal(t, kubeconfig, s.Attr(bootstrap, "raw"))

		// The second node would start a cluster of its own if it were told to.
		talosconfig := "talos_config = " + acctest.Quote(cluster.talosconfig)
		s.Config(bootstrapHCL(second.Address(), talosconfig, `wait_for = "api"`))
		assert.Contains(t, s.Apply(), "0 added, 1 changed, 0 destroyed")
		assert.Equal(t, 1, second.Calls("Kubeconfig"))
		assert.Equal(t, kubeconfig, s.Attr(bootstrap, "raw"))

		s.Config(bootstrapHCL(second.Address(), talosconfig, timeoutsHCL(shortTimeout, "create")))
		assert.Regexp(t, "node "+second.Address()+": .*waiting to join", s.Fails("apply", "-replace="+bootstrap))
		assert.Zero(t, second.Calls("Bootstrap"))

		s.Config(bootstrapHCL(first.Address(), talosconfig))
		s.Apply()
		assert.Equal(t, 1, network.EtcdClusters())

		first.PowerOff()
		assert.Contains(t, s.PlanEmpty(), "Warning: node "+first.Address())
		assert.Contains(t, s.Destroy(), "1 destroyed")
	})
}

func TestConnectionErrorsSayWhichItIs(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		network := talostest.NewNetwork(t)
		own, foreign := newExistingCluster(t, offlineEndpoint), newExistingCluster(t, offlineEndpoint)
		add := func(config string) *talostest.Node { return network.Add(talostest.NodeOptions{Config: config}) }
		controlPlane, dead := add(own.controlPlane), add(own.controlPlane)
		dead.PowerOff()

		secrets, err := machineconfig.ParseSecrets(own.secrets)
		require.NoError(t, err)
		expired, err := secrets.IssueClient([]string{"os:admin"}, time.Now().Add(-2*time.Hour), time.Hour)
		require.NoError(t, err)

		cases := []struct {
			node        *talostest.Node
			certificate machineconfig.ClientCertificate
			message     string
		}{
			{add(own.worker), own.admin, "is a worker"},
			{add(foreign.controlPlane), own.admin, "foreign CA"},
			{controlPlane, expired, "expired"},
			{add(""), own.admin, "maintenance mode"},
			{dead, own.admin, "unreachable"},
		}
		require.NoError(t, network.Settle())

		for _, kind := range [][3]string{{"resource", "talos_bootstrap", "create"}, {"data", "talos_kubeconfig", "read"}} {
			var hcl strings.Builder
			for i, c := range cases {
				fmt.Fprintf(&hcl, "%s %q \"case_%d\" {\nnode = %q\n%s\n%s\n}\n",
					kind[0], kind[1], i, c.node.Address(), pemArguments(c.certificate), timeoutsHCL(shortTimeout, kind[2]))
			}

			s.Config(hcl.String())

			output := s.Fails("apply")
			for _, c := range cases {
				assert.Regexp(t, "Error: node "+c.node.Address()+": [^;]*"+c.message, output, kind[1])
			}
		}

		assert.Zero(t, network.EtcdClusters())
	})
}

func TestBadCredentialsFailAtPlan(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cluster := newExistingCluster(t, offlineEndpoint)
		badKey := cluster.admin
		badKey.Key = "hunter2"

		cases := map[string]string{
			pemArguments(badKey):         "machine_key: ",
			`machine_ca = "x"`:           "machine_crt: is missing",
			``:                           "no credentials",
			`talos_config = "{ hunter2"`: "talos_config: ",
			pemArguments(cluster.admin) + "\ntalos_config = \"x\"": "cannot be set together",
			pemArguments(cluster.admin) + "\nwait_for = \"ever\"":  "use one of etcd, api, nodes, healthy",
		}

		var hcl strings.Builder
		for body := range cases {
			hcl.WriteString(strings.Replace(bootstrapHCL("127.0.0.1:1", body), `"this"`, fmt.Sprintf(`"case_%d"`, hcl.Len()), 1))
		}

		s.Config(hcl.String() + `resource "talos_bootstrap" "nowhere" {}`)

		output := s.Fails("plan")
		for _, message := range cases {
			assert.Contains(t, output, message)
		}

		assert.Contains(t, output, "node: is missing")
		assert.NotContains(t, output, "hunter2")
	})
}

func TestKubeconfigWithTheProvidersCredentials(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		network := talostest.NewNetwork(t)
		cluster := newExistingCluster(t, offlineEndpoint)
		n := network.Add(talostest.NodeOptions{Config: cluster.controlPlane, Listen: "127.0.0.1:0", Aliases: []string{"localhost"}})
		six := network.Add(talostest.NodeOptions{Config: cluster.controlPlane, Listen: "[::1]:0", Aliases: []string{"::1"}})
		path := s.Write("talosconfig", strings.Replace(cluster.talosconfig, "context: demo", "context: gone", 1))

		sources := fmt.Sprintf(`
			data "talos_kubeconfig" "this" {
			  for_each = toset([%q, %q, %q])
			  endpoint = each.key
			}
			data "talos_kubeconfig" "routed" {
			  endpoint = %[1]q
			  node     = %[4]q
			}`, n.Endpoint(), strings.Replace(n.Endpoint(), "127.0.0.1", "localhost", 1), six.Endpoint(), six.Address())

		s.Config("provider \"talos\" {\ntalos_config_path = %q\ncontext = \"demo\"\n}\n%s", path, sources)
		s.Apply()
		assert.Equal(t, offlineEndpoint, s.Attr("data.talos_kubeconfig.routed", "host"))
		assert.Equal(t, []int{2, 2}, []int{n.Calls("Kubeconfig"), six.Calls("Kubeconfig")})

		s.Config("provider \"talos\" {\ntalos_config_path = %q\n}\n%s", path, sources)
		assert.Regexp(t, `talos_config_path: .*gone`, s.Fails("plan"))

		s.Config("provider \"talos\" {\ntalos_config = %q\n}\n%s", cluster.talosconfig, sources)
		s.Plan()

		s.Config(sources)
		s.AsProcess().Setenv("TALOSCONFIG", s.Write("talosconfig", cluster.talosconfig))
		s.Plan()
		assert.Equal(t, 6, six.Calls("Kubeconfig"))
	})
}
