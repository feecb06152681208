package provider_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

// deadNodesRunbook takes a simulated cluster through the guide's code blocks.
type deadNodesRunbook struct {
	*acctest.Stack
	*talostest.Network

	t      *testing.T
	blocks map[string]string
	// nodes are by the last part of their address in the guide.
	nodes map[int]*talostest.Node
}

func startDeadNodesRunbook(t *testing.T, s *acctest.Stack, options ...talostest.NetworkOption) *deadNodesRunbook {
	t.Helper()

	r := &deadNodesRunbook{Stack: s, Network: talostest.NewNetwork(t, options...), t: t, blocks: map[string]string{}, nodes: map[int]*talostest.Node{}}
	addresses := []string{"https://192.0.2.10:6443", r.KubernetesEndpoint(), `"etcd.snapshot"`, acctest.Quote(r.snapshot())}

	for _, host := range []int{11, 12, 13, 14, 21, 22, 23} {
		r.nodes[host] = r.Add(talostest.NodeOptions{})
		addresses = append(addresses, fmt.Sprint("192.0.2.", host), r.nodes[host].Address())
	}

	guide, err := os.ReadFile("../../../templates/guides/dead-nodes.md")
	require.NoError(t, err)

	text := strings.NewReplacer(addresses...).Replace(string(guide))
	for _, match := range regexp.MustCompile("(?s)<!-- ([a-z]+) -->\n```\\w+\n(.*?)```").FindAllStringSubmatch(text, -1) {
		r.blocks[match[1]] = match[2]
	}

	require.ElementsMatch(t, []string{"cluster", "start", "replace", "recover", "restore"}, slices.Collect(maps.Keys(r.blocks)))
	require.Equal(t, 2*len(r.blocks), strings.Count(text, "```"), "every code block needs a name")

	r.Config(r.blocks["cluster"])
	r.Write("step.tf", r.blocks["start"])
	r.Apply()
	require.NoError(t, r.Settle())

	return r
}

func (r *deadNodesRunbook) snapshot() string { return filepath.Join(r.Dir, "etcd.snapshot") }

// requireCluster checks that these are the voters and the Nodes, and that no plan has more to do or say.
func (r *deadNodesRunbook) requireCluster(hosts ...int) {
	r.t.Helper()
	require.NoError(r.t, r.Settle())

	var addresses []string
	for _, host := range hosts {
		addresses = append(addresses, r.nodes[host].Address())
	}

	require.ElementsMatch(r.t, addresses, r.EtcdVoters())
	require.ElementsMatch(r.t, addresses, nodeObjects(r.t, r.Network))
	require.NotContains(r.t, r.PlanEmpty(), "dead_nodes")
}

func (r *deadNodesRunbook) replace() {
	r.t.Helper()

	r.nodes[13].PowerOff()
	r.Write("step.tf", r.blocks["replace"])
	r.Apply()
	r.requireCluster(11, 12, 14)
}

// recoverSecret makes a Secret and a snapshot, loses every machine, and finds the Secret on new ones.
func (r *deadNodesRunbook) recoverSecret() {
	r.t.Helper()

	const secrets = "/api/v1/namespaces/default/secrets"

	require.NoError(r.t, r.Kubernetes().Create(secrets, map[string]any{
		"apiVersion": "v1", "kind": "Secret", "metadata": map[string]string{"name": "witness"}, "data": map[string][]byte{"value": []byte("kept")},
	}))

	r.Write("backup.tf", resourceOn("talos_etcd_snapshot", r.nodes[11], pathArgument(r.snapshot()), "talos_config = talos_gen_config.this.talos_config"))
	r.Apply()

	// Discovery has forgotten the first dead machine by now, which the simulated one does only at a wipe.
	r.nodes[13].Wipe()

	for _, host := range []int{11, 12, 13, 14} {
		r.nodes[host].PowerOff()
	}

	r.Write("backup.tf", "")
	r.Write("step.tf", r.blocks["recover"])

	command := strings.Fields(r.blocks["restore"])
	require.Equal(r.t, []string{"tofu", "apply"}, command[:2])
	assert.NotContains(r.t, acctest.OneLine(r.Apply(command[2:]...)), "restores nothing")

	// The old cluster's data is still on its dead machines.
	for _, host := range []int{11, 12, 14} {
		r.nodes[host].Wipe()
		r.nodes[host].PowerOff()
	}

	r.requireCluster(21, 22, 23)

	var secret struct{ Data map[string][]byte }

	require.NoError(r.t, r.Kubernetes().Get(secrets+"/witness", &secret))
	assert.Equal(r.t, "kept", string(secret.Data["value"]))
}

func TestTheRunbookForDeadNodes(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		r := startDeadNodesRunbook(t, s)
		r.replace()
		r.recoverSecret()

		r.Write("step.tf", strings.ReplaceAll(r.blocks["recover"], "etcd.snapshot", "later.snapshot"))
		assert.Contains(t, acctest.OneLine(r.Plan()), "restores nothing", "the cluster has etcd data now")
	})
}
