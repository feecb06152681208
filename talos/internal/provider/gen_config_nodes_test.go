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

// blockCluster is three control planes and a worker, installed from maintenance mode through node blocks.
type blockCluster struct {
	*acctest.Stack

	network *talostest.Network
	nodes   []*talostest.Node
	secrets string
}

func newBlockCluster(t *testing.T, s *acctest.Stack) *blockCluster {
	t.Helper()

	c := &blockCluster{Stack: s, network: talostest.NewNetwork(t), secrets: givenSecrets(s, freshSecrets(t))}
	for _, version := range []string{"v1.13.9", "v1.12.6", "v1.13.9", "v1.12.6"} {
		c.nodes = append(c.nodes, c.network.Add(talostest.NodeOptions{Version: version}))
	}

	c.configure("one")
	s.Apply()
	require.NoError(t, c.network.Settle())

	return c
}

func (c *blockCluster) configure(stage string, body ...string) {
	for i, n := range c.nodes {
		role := "controlplane"
		if i == 3 {
			role = "worker"
		}

		body = append(body, nodeBlock(n, role, "insecure = true",
			fmt.Sprintf(`config_patch = [yamlencode({ machine = { network = { hostname = "n%d" } } })]`, i)))
	}

	c.Config(genConfigHCL(c.network.KubernetesEndpoint(), append(body, c.secrets, `kubernetes_version = "1.35.2"`, "config_patch = "+labelPatch(stage))...) +
		bootstrapHCL(c.nodes[0].Address(), "talos_config = talos_gen_config.this.talos_config"))
}

func (c *blockCluster) stages(t *testing.T) []any {
	t.Helper()

	var stages []any
	for _, n := range c.nodes {
		stages = append(stages, stageOf(t, n.Config()))
	}

	return stages
}

// failHalfway leaves the first control plane on stage two and the rest on stage one.
func (c *blockCluster) failHalfway(t *testing.T) {
	t.Helper()

	c.nodes[0].OnCall(func(method string) {
		if method == "ApplyConfiguration" {
			c.nodes[1].Inject(talostest.Hang)
		}
	})
	c.configure("two", timeoutsHCL(timeoutOfAtLeast(10), "update"))
	assert.Contains(t, c.Fails("apply"), "node "+c.nodes[1].Address())
	require.Equal(t, []any{"two", "one", "two", "two"}, c.stages(t), "a silent node holds no label back")

	c.nodes[0].OnCall(nil)
	c.nodes[1].Heal()
}

func TestNodeBlocksLifecycle(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		c := newBlockCluster(t, s)
		secrets, talosconfig := secretsIn(t, c.nodes[0].Config()), s.Attr(genConfig, "talos_config")

		assert.Len(t, c.network.EtcdMembers(), 3)
		assert.Equal(t, []any{c.nodes[0].Address(), c.nodes[1].Address(), c.nodes[2].Address()},
			valueAt(t, talosconfig, "contexts", "demo", "endpoints"))
		assert.NotContains(t, s.PlanEmpty(), "Warning")

		c.configure("two")
		s.Apply()
		s.PlanEmpty()

		for i, n := range c.nodes {
			live := acctest.Talosctl(t, talosconfig, n.Address(), "get", "machineconfig", "v1alpha1", "-o", "jsonpath={.spec}")
			assert.Equal(t, "two", stageOf(t, live))
			assert.Equal(t, fmt.Sprintf("n%d", i), valueAt(t, live, "machine", "network", "hostname"))
			assert.Equal(t, s.MapAttr(genConfig, "node_configs")[n.Address()], n.Config())
		}

		applies := c.nodes[0].Calls("ApplyConfiguration")
		c.configure("two", `config_patch_worker = [yamlencode({ machine = { env = { A = "b" } } })]`)
		assert.Regexp(t, c.nodes[3].Address()+`[^\n]*reboot`, s.Apply())
		assert.Equal(t, "b", valueAt(t, c.nodes[3].Config(), "machine", "env", "A"))
		assert.Equal(t, applies, c.nodes[0].Calls("ApplyConfiguration"))
		assert.Equal(t, secrets, secretsIn(t, c.nodes[0].Config()))

		for _, n := range c.nodes {
			n.PowerOff()
		}

		s.Destroy("-refresh=false")
		assert.False(t, s.Has(genConfig))
		assert.Equal(t, secrets, secretsIn(t, c.nodes[0].Config()))
	})
}

func TestFailedUpdateIsRetriedOrReverted(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		c := newBlockCluster(t, s)
		stored, live := s.Attr(genConfig, "secrets"), secretsIn(t, c.nodes[0].Config())
		checkSecrets := func() {
			assert.Equal(t, stored, s.Attr(genConfig, "secrets"))

			for _, n := range c.nodes[:3] {
				assert.Equal(t, live, secretsIn(t, n.Config()))
			}
		}

		// Without a refresh, state alone must know who took what.
		c.failHalfway(t)
		checkSecrets()
		c.configure("one")
		s.Apply("-refresh=false")
		assert.Equal(t, []any{"one", "one", "one", "one"}, c.stages(t))
		assert.Equal(t, 3, c.nodes[2].Calls("ApplyConfiguration"), "its install, the edit and the revert")
		checkSecrets()
		s.PlanEmpty()

		c.failHalfway(t)
		applies := c.nodes[0].Calls("ApplyConfiguration")
		c.configure("two")
		s.Apply()
		assert.Equal(t, []any{"two", "two", "two", "two"}, c.stages(t))
		assert.Equal(t, applies, c.nodes[0].Calls("ApplyConfiguration"))
		checkSecrets()
		s.PlanEmpty()
	})
}

func TestCreateSurvivesASilentNodeAndLeavesUserDataNodesAlone(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		network := talostest.NewNetwork(t)
		late, fromUserData := network.Add(talostest.NodeOptions{}), network.Add(talostest.NodeOptions{})
		late.PowerOff()

		s.Config(genConfigHCL(offlineEndpoint, `talos_version = "v1.6"`, `kubernetes_version = "1.34.3"`, timeoutsHCL("1s", "create"),
			nodeBlock(late, "controlplane", "insecure = true"), nodeBlock(fromUserData, "controlplane")))
		assert.Contains(t, s.Apply(), "Warning: node "+late.Address())
		assert.Equal(t, "unconfigured", s.MapAttr(genConfig, "applied")[late.Address()])
		assert.Zero(t, fromUserData.Calls(""))

		secrets := s.Attr(genConfig, "secrets")
		require.NoError(t, fromUserData.SetConfig(s.MapAttr(genConfig, "node_configs")[fromUserData.Address()]))
		late.PowerOn()
		require.NoError(t, network.Settle())

		s.Apply()
		assert.Equal(t, secrets, s.Attr(genConfig, "secrets"))
		assert.Equal(t, s.Attr(genConfig, "control_plane_config"), late.Config())
		assert.Zero(t, fromUserData.Calls("ApplyConfiguration"))
		s.PlanEmpty()
	})
}

func TestNodeBlocksSeeDrift(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		network := talostest.NewNetwork(t)
		n, secrets := network.Add(talostest.NodeOptions{}), givenSecrets(s, freshSecrets(t))
		configure := func(stage string, body ...string) {
			s.Config(genConfigHCL(offlineEndpoint, secrets, "config_patch = "+labelPatch(stage),
				nodeBlock(n, "controlplane", append(body, "insecure = true")...)))
		}

		configure("one")
		s.Apply()

		wanted, talosconfig := n.Config(), s.Attr(genConfig, "talos_config")

		require.NoError(t, n.SetConfig("# only a comment\n"+wanted))
		s.PlanEmpty()

		acctest.Talosctl(t, talosconfig, n.Address(), "patch", "machineconfig", "--patch", `{"machine":{"install":{"disk":"/dev/sdz"}}}`)
		assert.Contains(t, acctest.OneLine(s.Apply()), fmt.Sprintf(`- "%s/machine.install.disk" = "/dev/sdz"`, n.Address()))
		assert.Equal(t, wanted, n.Config())

		n.Inject(talostest.Hang)
		assert.Contains(t, s.PlanEmpty(), "Warning: node "+n.Address())
		n.Heal()

		configure("two", `mode = "staged"`)
		s.Apply()
		assert.Equal(t, []any{"one", "two"}, []any{stageOf(t, n.Config()), stageOf(t, n.StagedConfig())})
		s.PlanEmpty()

		configure("two")
		s.Apply()
		assert.Equal(t, "two", stageOf(t, n.Config()))

		// Until a plan has shown the node as unconfigured, nothing goes over unverified TLS.
		n.Wipe()
		require.NoError(t, network.Settle())
		configure("three")
		assert.Contains(t, s.Fails("apply", "-refresh=false"), "maintenance mode")
		assert.True(t, n.InMaintenance())

		assert.Contains(t, acctest.OneLine(s.Apply()), `= "unconfigured" ->`)
		assert.Equal(t, "three", stageOf(t, n.Config()))
	})
}

func TestDocumentsOfANewerTalosAreDriftAndNoError(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		n := talostest.NewNetwork(t).Add(talostest.NodeOptions{Version: "v1.14.0"})
		s.Config(genConfigHCL(offlineEndpoint, givenSecrets(s, freshSecrets(t)), nodeBlock(n, "controlplane", "insecure = true")))
		s.Apply()

		require.NoError(t, n.SetConfig(n.Config()+"---\napiVersion: v1alpha1\nkind: FutureConfig\nsetting: hunter2\n"))

		plan := s.Plan()
		assert.Contains(t, plan, n.Address()+"/FutureConfig")
		assert.NotContains(t, plan, "hunter2")
	})
}

func TestOwedResetIsRetried(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		network := talostest.NewNetwork(t)
		kept, removed := network.Add(talostest.NodeOptions{}), network.Add(talostest.NodeOptions{})
		head := givenSecrets(s, freshSecrets(t)) + "\n" + nodeBlock(kept, "controlplane", "insecure = true")
		leaving := nodeBlock(removed, "worker", "insecure = true", "reset_on_destroy = true")

		s.Config(genConfigHCL(offlineEndpoint, head, leaving))
		s.Apply()

		s.Config(genConfigHCL(offlineEndpoint, head, strings.Replace(leaving, "worker", "controlplane", 1)))
		assert.Contains(t, s.Fails("plan"), "a running worker cannot become a controlplane")

		removed.PowerOff()
		s.Config(genConfigHCL(offlineEndpoint, head, timeoutsHCL("1s", "delete")))
		assert.Contains(t, s.Fails("apply", "-refresh=false"), "reset_on_destroy = false")

		removed.PowerOn()
		s.Config(genConfigHCL(offlineEndpoint, head))
		assert.Contains(t, s.Apply(), removed.Address()+": will be reset")
		assert.True(t, removed.InMaintenance())
		assert.False(t, kept.InMaintenance())
		assert.Len(t, s.MapAttr(genConfig, "node_configs"), 1)
		s.PlanEmpty()
	})
}
