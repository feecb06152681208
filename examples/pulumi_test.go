//go:build pulumi

package examples

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/internal/testcli"
	"terraform-provider-talos/talos/talostest"
)

// pulumiProject is a copy of examples/pulumi with simulated nodes, which sees none of the user's own settings.
type pulumiProject struct {
	t       *testing.T
	dir     string
	env     []string
	network *talostest.Network
	nodes   map[string]*talostest.Node // by the example's config key
}

func newPulumiProject(t *testing.T) *pulumiProject {
	t.Helper()

	// Without a version, Pulumi asks GitHub for the plugin's newest.
	const pluginVersion = "0.0.1"

	provider, err := filepath.Abs("../dist/terraform-provider-talos")
	require.NoError(t, err)
	require.FileExists(t, provider, "run make test-pulumi")

	home := t.TempDir()
	p := &pulumiProject{t: t, dir: t.TempDir(), network: talostest.NewNetwork(t), nodes: map[string]*talostest.Node{}, env: []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + home, "TMPDIR=" + home, "USER=test",
		"PULUMI_BACKEND_URL=file://" + home, "PULUMI_CONFIG_PASSPHRASE=test", "PULUMI_SKIP_UPDATE_CHECK=true",
		"PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION=true", "PULUMI_DISABLE_REGISTRY_RESOLVE=true",
		// A dead proxy on loopback catches whatever would be dialled elsewhere.
		"HTTPS_PROXY=http://127.0.0.1:1", "HTTP_PROXY=http://127.0.0.1:1",
	}}
	require.NoError(t, os.CopyFS(p.dir, os.DirFS("pulumi")))

	p.run("plugin", "install", "resource", "terraform-provider", pluginVersion, "--file", testcli.Tool(t, "pulumi-resource-terraform-provider"))
	p.run("package", "add", "terraform-provider@"+pluginVersion, provider)
	p.run("stack", "init", "test")
	p.run("config", "set", "clusterEndpoint", p.network.KubernetesEndpoint())

	for _, key := range []string{"cp1", "cp2", "cp3", "w1"} {
		p.nodes[key] = p.network.Add(talostest.NodeOptions{})
		p.run("config", "set", key, p.nodes[key].Address())
	}

	return p
}

func (p *pulumiProject) try(args ...string) (string, error) {
	cmd := exec.CommandContext(p.t.Context(), testcli.Tool(p.t, "pulumi"), append(args, "--non-interactive", "--color=never")...)
	cmd.Dir, cmd.Env = p.dir, p.env

	output, err := cmd.CombinedOutput()

	copies, _ := filepath.Glob(filepath.Join(p.dir, "errored.tfstate*"))
	assert.Empty(p.t, copies, "pulumi %s left a copy of the secrets", args[0])

	return string(output), err
}

func (p *pulumiProject) run(args ...string) string {
	p.t.Helper()

	output, err := p.try(args...)
	require.NoError(p.t, err, output)

	return output
}

func (p *pulumiProject) fails(args ...string) string {
	p.t.Helper()

	output, err := p.try(args...)
	require.Error(p.t, err, output)

	return output
}

// up applies the program, and expects that nothing is left to do.
func (p *pulumiProject) up() string {
	p.t.Helper()

	output := p.run("up", "--yes")
	p.run("preview", "--refresh", "--expect-no-changes")

	return output
}

// edit replaces each match of a regular expression in the program.
func (p *pulumiProject) edit(pattern, replacement string) {
	p.t.Helper()

	path := filepath.Join(p.dir, "Pulumi.yaml")
	program, err := os.ReadFile(path)
	require.NoError(p.t, err)
	require.Regexp(p.t, pattern, string(program))
	require.NoError(p.t, os.WriteFile(path, regexp.MustCompile(pattern).ReplaceAll(program, []byte(replacement)), 0o600))
}

func TestPulumiTakesAClusterThroughItsLife(t *testing.T) {
	p := newPulumiProject(t)

	t.Log("create")
	p.up()
	assert.Equal(t, 1, p.network.EtcdClusters())
	assert.Len(t, p.network.EtcdVoters(), 3)
	assert.Contains(t, p.run("stack", "output", "kubeconfig", "--show-secrets"), p.network.KubernetesEndpoint())

	const key = `PRIVATE KEY|LS0tLS1CRUdJTi` // as PEM, or that in base64
	assert.Regexp(t, key, p.run("stack", "export", "--show-secrets"))
	assert.NotRegexp(t, key, p.run("stack", "export"), "state must hold keys encrypted")

	t.Log("an edit that reboots")
	p.network.ResetCounters()
	p.run("config", "set", "timeServer", "new.example.com")
	p.edit(`(?m)^( +)time:$`, "${1}env: { EDITED: once }\n$0")

	reboots := map[string]int{}
	for name, n := range p.nodes {
		reboots[name] = n.Reboots()
	}

	assert.NotContains(t, p.up(), "will reboot", "the guide says that Pulumi drops warnings")
	assert.Equal(t, 1, p.network.MaxControlPlanesDown())

	for name, n := range p.nodes {
		assert.Contains(t, n.Config(), "new.example.com", name)
		assert.Equal(t, reboots[name]+1, n.Reboots(), name)
	}

	t.Log("a rename")
	p.edit("worker1:", "renamed:")
	p.up()
	assert.Zero(t, p.nodes["w1"].Calls("Reset"))

	t.Log("the reset of a control plane")
	p.edit(`(?m)^  controlPlane3:\n(    .*\n)+|, "\$\{controlPlane3(\.node)?\}"`, "")
	p.up()
	assert.True(t, p.nodes["cp3"].InMaintenance())
	assert.Len(t, p.network.EtcdMembers(), 2)

	t.Log("destroy")
	p.run("destroy", "--yes")

	for name, n := range p.nodes {
		assert.True(t, n.InMaintenance(), name)
	}
}

func TestPulumiTakesAPartlyFilledTimeouts(t *testing.T) {
	p := newPulumiProject(t)

	p.edit(`(?m)^( +)(clusterName: demo|controlPlaneNodes: .*)$`, "$0\n${1}timeouts: { create: 5m }")
	p.edit(`(?m)^( +)insecure: true.*$`, "$0\n${1}timeouts: {}")
	p.up()

	p.edit(`create: 5m`, "update: 6m")
	p.run("config", "set", "timeServer", "new.example.com")
	p.up()
	assert.Contains(t, p.nodes["w1"].Config(), "new.example.com")

	p.run("refresh", "--yes")
	p.run("destroy", "--yes")
}

func TestPulumiFailsForANodeThatGenConfigCouldNotInstall(t *testing.T) {
	p := newPulumiProject(t)
	worker := p.nodes["w1"]

	p.edit(`(?s)\nresources:.*`, `
resources:
  configs:
    type: talos:GenConfig
    properties:
      clusterName: demo
      clusterEndpoint: $${clusterEndpoint}
      nodes:
        - { address: "$${cp1}", role: controlplane, insecure: true }
        - { address: "$${w1}", role: worker, insecure: true }
  bootstrap:
    type: talos:Bootstrap
    properties: { node: "$${cp1}", talosConfig: "$${configs.talosConfig}" }
`)

	worker.Inject(talostest.InstallerFails)
	assert.Contains(t, p.fails("up", "--yes"), "node "+worker.Address()+": took its config but is back in maintenance mode")
	assert.Len(t, p.network.EtcdMembers(), 1)

	// Only the stored secrets can reach the control plane again.
	worker.Heal()
	p.up()
	assert.False(t, worker.InMaintenance())
	assert.Equal(t, 1, p.nodes["cp1"].Calls("Bootstrap"))
}
