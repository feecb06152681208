package provider_test

import (
	"encoding/json"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	tfjson "github.com/hashicorp/terraform-json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
)

var legacyOutputs = []string{"control_plane_config", "worker_config", "talos_config"}

// requireNoResourceChange allows for data.talos_kubeconfig, whose certificate is new at each read.
func requireNoResourceChange(t *testing.T, s *acctest.Stack) string {
	t.Helper()

	if !strings.Contains(s.Read("main.tf"), "data.talos_kubeconfig") {
		return acctest.OneLine(s.PlanEmpty())
	}

	output := s.Plan("-out=plan")

	var plan tfjson.Plan
	require.NoError(t, json.Unmarshal([]byte(s.Run("show", "-json", "plan")), &plan))
	require.NotEmpty(t, plan.ResourceChanges)

	for _, change := range plan.ResourceChanges {
		require.True(t, change.Change.Actions.NoOp(), "%s\n%s", change.Address, output)
	}

	for name, change := range plan.OutputChanges {
		require.True(t, change.Actions.NoOp() || name == "data_raw", "%s\n%s", name, output)
	}

	return acctest.OneLine(output)
}

func TestLegacyStateOpensUnchangedAndTakesAnEdit(t *testing.T) {
	t.Parallel()

	for folder, want := range map[string]struct{ format, alsoChanges string }{
		"v0.2.0-full":         {"v1.1", "persist"},
		"v0.2.0-stale":        {"v1.1", "certSANs"},
		"v0.2.0-bootstrapped": {"v1.1", "registry.k8s.io/kube-apiserver:v1.24.3"},
		"v0.3.0-bootstrapped": {"v1.2", "registry.k8s.io/kube-apiserver:v1.25.1"},
		"v0.3.0-minimal":      {"v1.2", "registry.k8s.io/kube-apiserver:v1.25.1"},
	} {
		t.Run(folder, func(t *testing.T) {
			acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
				l := restoreLegacy(t, s, folder)
				stored := attrsOf(s, legacyConfig, legacyOutputs...)

				if strings.HasSuffix(folder, "bootstrapped") {
					_, n := l.startNode("v1.2.3", stored["control_plane_config"])
					kubeconfig := s.Attr("talos_bootstrap.cluster", "raw")

					defer func() {
						assert.Zero(t, n.Calls("Bootstrap")+n.Calls("ApplyConfiguration"))
						assert.Equal(t, kubeconfig, s.Attr("talos_bootstrap.cluster", "raw"))
						assert.Equal(t, "https://cluster.example.com:6443", s.Attr("talos_bootstrap.cluster", "host"))
					}()
				}

				assert.Contains(t, requireNoResourceChange(t, s), `set crt_ttl = "8760h"`)
				assert.Contains(t, s.Apply(), "0 added, 0 changed, 0 destroyed")
				assert.Equal(t, stored, attrsOf(s, legacyConfig, legacyOutputs...))
				assert.Equal(t, want.format, s.Attr(legacyConfig, "config_format"))

				l.Write("main.tf", regexp.MustCompile(`(?m)^\s*dns_domain .*$`).ReplaceAllString(l.Read("main.tf"), ""))
				l.addArguments(`dns_domain = "edited.example"`)
				assert.Regexp(t, "control_plane_config: generating it again changes more than this edit .*"+want.alsoChanges,
					acctest.OneLine(s.Apply()))
				requireNoResourceChange(t, s)

				edited := s.Attr(legacyConfig, "control_plane_config")
				assert.Equal(t, "edited.example", valueAt(t, edited, "cluster", "network", "dnsDomain"))
				assert.Equal(t, secretsIn(t, stored["control_plane_config"]), secretsIn(t, edited))
				assert.Equal(t, valueAt(t, stored["control_plane_config"], "machine", "features"), valueAt(t, edited, "machine", "features"))
				assert.Equal(t, stored["talos_config"], s.Attr(legacyConfig, "talos_config"))
			})
		})
	}
}

func TestLegacyStateOpensWithItsNodeGone(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		l := restoreLegacy(t, s, "v0.3.0-bootstrapped")
		_, n := l.startNode("v1.2.3", s.Attr(legacyConfig, "control_plane_config"))
		n.PowerOff()

		// The data source has no state to keep, so it alone needs the node.
		l.edit("main.tf", "depends_on = [talos_bootstrap.cluster]", `timeouts { read = "1s" }`)
		assert.Regexp(t, "Error: node "+n.Address()+": .*unreachable", s.Fails("plan", "-refresh=false"))
		assert.Contains(t, s.PlanEmpty("-target=talos_bootstrap.cluster"), "Warning: node "+n.Address())
	})
}

func TestLegacyAdminCertificateIsReissuedAndAESCBCSurvivesANewFormat(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		l := restoreLegacy(t, s, "v0.3.0-bootstrapped")
		stored := attrsOf(s, legacyConfig, "control_plane_config", "worker_config")
		_, n := l.startNode("v1.12.6", stored["control_plane_config"])

		l.addArguments(`crt_ttl = "8760h"`)
		s.Apply()
		assert.NotContains(t, requireNoResourceChange(t, s), "Warning")
		assert.Contains(t, acctest.Talosctl(t, s.Attr(legacyConfig, "talos_config"), n.Address(), "version"), "v1.12.6")
		assert.Equal(t, stored, attrsOf(s, legacyConfig, "control_plane_config", "worker_config"))

		l.addArguments(`talos_version = "v1.12"`)
		s.Apply()
		assert.Contains(t, s.Attr(legacyConfig, "control_plane_config"), "kind: HostnameConfig")
		assert.Equal(t, secretsIn(t, stored["control_plane_config"]), secretsIn(t, s.Attr(legacyConfig, "control_plane_config")))
	})
}

func TestOtherKindsOfLegacyState(t *testing.T) {
	t.Parallel()

	const unknownKey = `[{"op":"add","path":"/machine/nonsense","value":1}]`

	for name, kind := range map[string]struct {
		folder, hcl     string
		state           map[string]any
		warning, format string
		editFails       string
	}{
		"removed arguments stored as empty": {
			folder: "v0.2.0-stale", format: "v1.1",
			state: map[string]any{"config_patch": []string{}, "registry_mirrors": map[string]string{}, "talos_version": ""},
		},
		"removed arguments that kept their value": {
			folder: "v0.3.0-minimal", format: "v1.2", state: map[string]any{"install_disk": "/dev/vda", "with_kubespan": true},
		},
		"a talos_version that had no effect": {
			folder: "v0.3.0-minimal", format: "v1.2", hcl: `talos_version = "v1.5"`, state: map[string]any{"talos_version": "v1.5"},
		},
		"moved from v0.2.0 to v0.3.0": {folder: "v0.2.0-stale", format: "v1.1", state: map[string]any{"id": nil}},
		"a patch with an unknown key": {
			folder: "v0.2.0-stale", format: "v1.1", warning: `config_patch\[0\].*nonsense`,
			hcl: "config_patch = [" + acctest.Quote(unknownKey) + "]", state: map[string]any{"config_patch": []string{unknownKey}},
		},
		"a patch file that is gone": {
			folder: "v0.3.0-minimal", format: "v1.2", warning: `config_patch\[0\].*gone.yaml`, editFails: `config_patch\[0\].*gone.yaml`,
			hcl: `config_patch = ["@gone.yaml"]`, state: map[string]any{"config_patch": []string{"@gone.yaml"}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
				l := restoreLegacy(t, s, kind.folder)
				l.setState(kind.state)
				l.addArguments(kind.hcl)
				stored := attrsOf(s, legacyConfig, "control_plane_config", "install_disk")

				assert.Regexp(t, kind.warning, requireNoResourceChange(t, s))
				l.addArguments("config_patch_worker = " + labelPatch("two"))

				if kind.editFails != "" {
					assert.Regexp(t, "Error: "+kind.editFails, s.Fails("plan"))

					return
				}

				s.Apply()
				assert.Equal(t, "two", stageOf(t, s.Attr(legacyConfig, "worker_config")))
				assert.Equal(t, stored, attrsOf(s, legacyConfig, "control_plane_config", "install_disk"))
				assert.Equal(t, kind.format, s.Attr(legacyConfig, "config_format"))

				if strings.Contains(kind.hcl, "nonsense") {
					l.edit("main.tf", `\"value\":1`, `\"value\":2`)
					assert.Regexp(t, "Error: "+kind.warning, s.Fails("plan"))
				}
			})
		})
	}
}

func TestLegacyConfigWithoutAllSecretsOpensAndIsNeverCompleted(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		l := restoreLegacy(t, s, "v0.2.0-stale")
		l.Write("terraform.tfstate", regexp.MustCompile(`aggregatorCA:.*?apiServer:`).ReplaceAllString(l.Read("terraform.tfstate"), "apiServer:"))
		require.Nil(t, valueAt(t, s.Attr(legacyConfig, "control_plane_config"), "cluster", "aggregatorCA"))
		s.PlanEmpty()

		l.addArguments(`install_disk = "/dev/vda"`)
		assert.Regexp(t, `(?i)Error: .*aggregator`, s.Fails("plan"))
	})
}

func TestOldHCLCreatesNewClusters(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		s.Write("main.tf", testdata(t, "legacy", "v0.2.0-full", "main.tf")+`
			output "decoded" {
			  value = nonsensitive(join(" ", [
			    yamldecode(talos_gen_config.config.control_plane_config).cluster.allowSchedulingOnMasters,
			    yamldecode(talos_gen_config.config.worker_config).machine.network.nameservers[0],
			    yamldecode(talos_gen_config.config.talos_config).contexts["example"].endpoints[0],
			  ]))
			}`)
		assert.Contains(t, s.Apply(), "Warning: persist: ")
		assert.Equal(t, "true 192.0.2.53 127.0.0.1", s.Output("decoded"))
		s.PlanEmpty()
	})
}

func TestSchemaHasAllOfTheOldOnes(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		only := func(text string) map[string]*tfjson.Schema {
			var schemas tfjson.ProviderSchemas
			require.NoError(t, json.Unmarshal([]byte(text), &schemas))
			require.Len(t, schemas.Schemas, 1)

			types := map[string]*tfjson.Schema{}

			for _, provider := range schemas.Schemas {
				for prefix, group := range map[string]map[string]*tfjson.Schema{"": provider.ResourceSchemas, "data.": provider.DataSourceSchemas} {
					for name, schema := range group {
						types[prefix+name] = schema
					}
				}
			}

			return types
		}

		s.Config(genConfigHCL(offlineEndpoint))
		current := only(s.Run("providers", "schema", "-json"))

		files, err := filepath.Glob("testdata/legacy/schema-*.json")
		require.NoError(t, err)
		require.Len(t, files, 2)

		for _, file := range files {
			for typeName, old := range only(testdata(t, "legacy", filepath.Base(file))) {
				for name, was := range old.Block.Attributes {
					is := current[typeName].Block.Attributes[name]
					require.NotNil(t, is, "%s.%s", typeName, name)
					assert.Equal(t, was.AttributeType, is.AttributeType, name)
					assert.Equal(t, was.Required || was.Optional, is.Required || is.Optional, name)
					assert.True(t, was.Required || !is.Required, name)
					assert.True(t, is.Sensitive || !was.Sensitive && !strings.HasSuffix(name, "_key") && name != "raw", name)
				}
			}
		}
	})
}
