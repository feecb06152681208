package provider_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

// layout is a way to write a cluster's nodes in HCL.
type layout string

const (
	asNodeBlocks layout = "node blocks"
	asForEach    layout = "for_each"
	asCount      layout = "count"
	asModules    layout = "modules"
)

// rollingStack is a stack that manages a simulated cluster from maintenance mode on.
type rollingStack struct {
	*acctest.Stack
	*talostest.Network

	t                      *testing.T
	controlPlanes, workers []*talostest.Node
	secrets                string

	layout                     layout
	provider, kubernetes, mode string
	patch                      string // an HCL object
	timeout                    string
	bootstrap                  string // more lines of talos_bootstrap
}

func newRollingStack(t *testing.T, s *acctest.Stack, form layout, controlPlanes, workers int, options ...talostest.NetworkOption) *rollingStack {
	t.Helper()

	r := &rollingStack{
		Stack: s, Network: talostest.NewNetwork(t, options...), t: t, secrets: freshSecrets(t),
		layout: form, kubernetes: "1.34.3", mode: "auto", patch: envPatch("first"), timeout: "3m",
	}

	for range controlPlanes {
		r.controlPlanes = append(r.controlPlanes, r.Add(talostest.NodeOptions{}))
	}

	for range workers {
		r.workers = append(r.workers, r.Add(talostest.NodeOptions{}))
	}

	r.write()
	r.Apply()
	require.NoError(t, r.Settle())
	require.Len(t, r.EtcdMembers(), controlPlanes)
	r.ResetCounters()

	return r
}

// eachLayout runs a test under both CLIs for each of the layouts.
func eachLayout(t *testing.T, layouts []layout, test func(*testing.T, *acctest.Stack, layout)) {
	t.Helper()
	t.Parallel()

	for _, form := range layouts {
		t.Run(string(form), func(t *testing.T) {
			acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) { test(t, s, form) })
		})
	}
}

// envPatch needs a reboot.
func envPatch(value string) string {
	return fmt.Sprintf(`{ machine = { env = { ROUND = %q } } }`, value)
}

func (r *rollingStack) nodes() []*talostest.Node { return slices.Concat(r.controlPlanes, r.workers) }

// write puts the stack's settings into its HCL. No node's resource depends on another's.
func (r *rollingStack) write() {
	common := fmt.Sprintf("mode = %q\ninsecure = true\nreset_on_destroy = true", r.mode)
	timeouts := fmt.Sprintf("timeouts {\ncreate = \"3m\"\nupdate = %q\n}", r.timeout)
	body := []string{
		givenSecrets(r.Stack, r.secrets), fmt.Sprintf("kubernetes_version = %q", r.kubernetes),
		"config_patch = [yamlencode(" + r.patch + ")]", timeouts,
	}

	apply := func(meta, address, config, talosconfig string) string {
		return fmt.Sprintf("resource \"talos_apply_config\" \"node\" {\n%s\nnode = %s\nconfig = %s\ntalos_config = %s\n%s\n%s\n}\n",
			meta, address, config, talosconfig, common, timeouts)
	}

	var roles, nodes string

	for i, n := range r.nodes() {
		role, config := "worker", genConfig+".worker_config"
		if i < len(r.controlPlanes) {
			role, config = "controlplane", genConfig+".control_plane_config"
		}

		roles += fmt.Sprintf("%q = %q\n", n.Address(), role)

		switch r.layout {
		case asNodeBlocks:
			body = append(body, nodeBlock(n, role, common))
		case asModules:
			nodes += fmt.Sprintf("module \"node%d\" {\nsource = \"./node\"\naddress = %q\nconfig = %s\ntalos_config = %s.talos_config\n}\n", i, n.Address(), config, genConfig)
		case asForEach, asCount:
		}
	}

	const configFor = `%s == "worker" ? talos_gen_config.this.worker_config : talos_gen_config.this.control_plane_config`

	switch r.layout {
	case asForEach:
		nodes = apply("for_each = local.roles", "each.key", fmt.Sprintf(configFor, "each.value"), genConfig+".talos_config")
	case asCount:
		nodes = apply("count = length(local.roles)", "keys(local.roles)[count.index]", fmt.Sprintf(configFor, "values(local.roles)[count.index]"), genConfig+".talos_config")
	case asModules:
		r.Write("node/main.tf", acctest.RequiredProviders+"variable \"address\" {}\nvariable \"config\" {}\nvariable \"talos_config\" {}\n"+
			apply("", "var.address", "var.config", "var.talos_config"))
	case asNodeBlocks:
	}

	r.Config("provider \"talos\" {\n%s\n}\nlocals {\nroles = {\n%s}\n}\n%s%s"+
		"resource \"talos_bootstrap\" \"this\" {\nnode = %q\ntalos_config = talos_gen_config.this.talos_config\n%s\n}\n",
		r.provider, roles, genConfigHCL(r.KubernetesEndpoint(), body...), nodes, r.controlPlanes[0].Address(), r.bootstrap)
}

func (r *rollingStack) setRound(value string) {
	r.patch = envPatch(value)
	r.write()
}

// inRound counts the nodes that run the config of a round.
func (r *rollingStack) inRound(value string, nodes ...*talostest.Node) (count int) {
	for _, n := range nodes {
		if valueAt(r.t, n.Config(), "machine", "env", "ROUND") == value {
			count++
		}
	}

	return count
}

func (r *rollingStack) count(method string) (total int) {
	for _, n := range r.nodes() {
		total += n.Calls(method)
	}

	return total
}

// startApply returns once the nodes have been sent that many configs.
func (r *rollingStack) startApply(configs int) *acctest.Command {
	r.t.Helper()

	command := r.Stack.Start("apply")
	require.Eventually(r.t, func() bool { return r.count("ApplyConfiguration") >= configs }, 3*time.Minute, 5*time.Millisecond)

	return command
}

// assertRolled checks that each node rebooted into the round once, that one control plane at most was ever down,
// and that the secrets are those that the stack began with.
func (r *rollingStack) assertRolled(round string) {
	r.t.Helper()

	assert.Equal(r.t, len(r.nodes()), r.inRound(round, r.nodes()...))
	assert.Equal(r.t, 1, r.MaxControlPlanesDown())

	for _, n := range r.nodes() {
		assert.Equal(r.t, 1, n.Reboots(), n.Address())
	}

	for _, n := range r.controlPlanes {
		secrets := secretsIn(r.t, n.Config())
		assert.Equal(r.t, valueAt(r.t, r.secrets, "certs", "os"), secrets["machine.ca"])
		assert.Equal(r.t, valueAt(r.t, r.secrets, "certs", "etcd"), secrets["cluster.etcd.ca"])
		assert.Equal(r.t, secretsIn(r.t, r.Attr(genConfig, "control_plane_config")), secrets)
	}

	r.PlanEmpty()
}

func (r *rollingStack) assertKubernetes(version string) {
	r.t.Helper()

	for _, n := range r.controlPlanes {
		assert.Equal(r.t, version, n.APIServerVersion())
	}

	for _, n := range r.nodes() {
		assert.True(r.t, strings.HasSuffix(fmt.Sprint(valueAt(r.t, n.Config(), "machine", "kubelet", "image")), ":v"+version))
	}

	image, err := r.Kubernetes().KubeProxyImage()
	require.NoError(r.t, err)
	assert.Equal(r.t, "registry.k8s.io/kube-proxy:v"+version, image)
	r.PlanEmpty()
}
