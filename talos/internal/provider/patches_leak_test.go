package provider_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

// leakMarker stands for a user's secret. The HCL reads it from files, since the CLIs quote HCL in their errors.
const leakMarker = "swordfishmarker"

const markedPatch = `
machine:
  env: {TOKEN: MARKER}
  registries:
    config: {registry.example.com: {auth: {username: MARKER, password: MARKER}}}
    mirrors: {docker.io: {endpoints: ["https://user:MARKER@mirror.example.com"]}}
  kubelet: {extraArgs: {token: MARKER}}
  files:
    - {op: create, path: /var/secret, permissions: 644, content: MARKER}
cluster:
  extraManifests: ["https://example.com/MARKER", "https://example.com/MARKER"]
  inlineManifests:
    - {name: secret, contents: "kind: Secret\nstringData: {a: MARKER}\n"}
`

var markedMistakes = []string{
	"machine: {registries: {config: {a: {auth: {pasword: MARKER}}}}}",
	"machine: {password: MARKER}",
	"machine: {registries: {config: {a: {auth: {password:MARKER}}}}}",
	"machine: {env: [MARKER]}",
	"machine: {ca: {key: MARKER}}",
	"machine:\n\tenv: {A: MARKER}",
	"machine: {env: {A: *MARKER}}",
	"machine: {type: MARKER}",
	"cluster: {inlineManifests: [{name: MARKER, contents: MARKER}, {name: MARKER}]}",
	"{apiVersion: v1alpha1, kind: RegistryAuthConf, password: MARKER}",
	`[{"op": "test", "path": "/machine/token", "value": "MARKER"}]`,
	`[{"op": "add", "path": "/machine/env/a/b", "value": "MARKER"}]`,
	"MARKER",
}

// secretPieces gives a telling piece of each secret in a YAML file, in each form that it might be printed in.
func secretPieces(t *testing.T, text string) (pieces []string) {
	t.Helper()

	var root yaml.Node
	require.NoError(t, yaml.Unmarshal([]byte(text), &root))

	var collect func(*yaml.Node)

	collect = func(n *yaml.Node) {
		for i := 1; i < len(n.Content); i += 2 {
			key, value := n.Content[i-1].Value, n.Content[i]
			collect(value)

			decoded, _ := base64.StdEncoding.DecodeString(value.Value)

			switch pemLines := strings.Split(string(decoded), "\n"); {
			case key == "key":
				pieces = append(pieces, value.Value[80:120], pemLines[1][24:])
			case value.Value != "" && (strings.Contains(key, "secret") || strings.Contains(key, "token")):
				pieces = append(pieces, value.Value)
			}
		}
	}
	collect(root.Content[0])

	return pieces
}

func TestNoSecretReachesAPlanAnErrorOrALog(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		network := talostest.NewNetwork(t)
		controlPlane, worker := network.Add(talostest.NodeOptions{}), network.Add(talostest.NodeOptions{})

		s.AsProcess().Setenv("TF_LOG", "debug")
		s.Setenv("TF_LOG_SDK", "debug")
		s.Config(genConfigHCL(offlineEndpoint, `config_patch = [file("shared.yaml")]`,
			nodeBlock(controlPlane, "controlplane", "insecure = true", `config_patch = [file("node.yaml"), terraform_data.late.output]`)) + `
resource "terraform_data" "late" {
  input = "# unknown until apply"
}

data "talos_machineconfig_patch" "this" {
  config       = talos_gen_config.this.worker_config
  config_patch = [file("node.yaml"), terraform_data.late.output]
}

resource "talos_apply_config" "this" {
  node         = "` + worker.Address() + `"
  insecure     = true
  talos_config = talos_gen_config.this.talos_config
  config       = data.talos_machineconfig_patch.this.patched_config
  config_patch = ["@node.yaml"]
}`)

		var printed strings.Builder

		for _, marker := range []string{leakMarker + "1", leakMarker + "2"} {
			s.Write("shared.yaml", strings.ReplaceAll(markedPatch, "MARKER", marker))
			s.Write("node.yaml", "machine: {env: {NODE: "+marker+"}}")
			printed.WriteString(s.Apply())

			for _, n := range []*talostest.Node{controlPlane, worker} {
				require.Equal(t, map[string]any{"TOKEN": marker, "NODE": marker}, valueAt(t, n.Config(), "machine", "env"))
			}
		}

		pieces := append(secretPieces(t, s.Attr(genConfig, "secrets")), secretPieces(t, s.Attr(genConfig, "talos_config"))...)
		require.Len(t, pieces, 16)

		var mistakes string

		for i, mistake := range markedMistakes {
			s.Write(fmt.Sprint("mistake", i), strings.ReplaceAll(mistake, "MARKER", leakMarker))
			mistakes += fmt.Sprintf(`
resource "talos_gen_config" "mistake%d" {
  cluster_name     = "demo"
  cluster_endpoint = %q
  with_secrets     = talos_gen_config.this.secrets
  config_patch     = [file("mistake%[1]d")]
}`, i, offlineEndpoint)
		}

		s.Write("mistakes.tf", mistakes)
		refusals := s.Fails("plan")
		printed.WriteString(refusals)

		for i := range markedMistakes {
			assert.Contains(t, refusals, fmt.Sprintf("with talos_gen_config.mistake%d,", i))
		}

		output := printed.String()
		require.Contains(t, output, "[DEBUG] provider", "the log is on")
		require.Contains(t, output, `~ "worker/machine.env.TOKEN"`, "the plan shows the change")
		require.Contains(t, output, "octal mode", "the warnings are there")

		for _, secret := range append(pieces, leakMarker) {
			if at := strings.Index(output, secret); at >= 0 {
				assert.Fail(t, "a secret was printed", output[max(0, at-400):at+len(secret)])
			}
		}
	})
}
