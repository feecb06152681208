package provider_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"

	"terraform-provider-talos/talos/internal/acctest"
)

// patchCase is a file of testdata/cases, whose README describes the fields.
type patchCase struct {
	Arguments      map[string]json.RawMessage
	Error, Warning []string
	NoWarning      string `json:"no_warning"`
	Expect         []struct {
		Output, Document, Path string
		Equals                 json.RawMessage
		Absent                 bool
	}
}

// writePatchCases gives the stack one talos_gen_config for each accepted or each refused case, and returns them by address.
func writePatchCases(t *testing.T, s *acctest.Stack, refused bool) map[string]patchCase {
	t.Helper()

	paths, err := filepath.Glob("testdata/cases/*.json")
	require.NoError(t, err)

	var hcl strings.Builder

	cases, secrets := map[string]patchCase{}, givenSecrets(s, freshSecrets(t))

	for _, path := range paths {
		content, err := os.ReadFile(path)
		require.NoError(t, err)

		var c patchCase
		require.NoError(t, json.Unmarshal(content, &c))

		if (len(c.Error) > 0) != refused {
			continue
		}

		name := strings.TrimSuffix(filepath.Base(path), ".json")
		cases["talos_gen_config."+name] = c

		fmt.Fprintf(&hcl, "resource \"talos_gen_config\" %q {\n", name)

		if c.Arguments["with_secrets"] == nil {
			fmt.Fprintln(&hcl, secrets)
		}

		for argument, value := range c.Arguments {
			fmt.Fprintf(&hcl, "  %s = jsondecode(%s)\n", argument, acctest.Quote(string(value)))
		}

		hcl.WriteString("}\n")
	}

	require.NotEmpty(t, cases)
	s.Config(hcl.String())

	return cases
}

// valueInDocument follows a JSON pointer in the document of a kind, or in the v1alpha1 document.
func valueInDocument(t *testing.T, config, kind, pointer string) (value any, found bool) {
	t.Helper()

	for decoder := yaml.NewDecoder(strings.NewReader(config)); !found; {
		var document map[string]any

		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return nil, false
		}

		require.NoError(t, err)

		value, found = document, document["kind"] == kind || document["kind"] == nil && kind == "v1alpha1"
	}

	for _, step := range strings.Split(pointer, "/")[1:] {
		switch parent := value.(type) {
		case map[string]any:
			value, found = parent[strings.NewReplacer("~1", "/", "~0", "~").Replace(step)]
		case []any:
			i, err := strconv.Atoi(step)
			found = err == nil && i < len(parent)
			if found {
				value = parent[i]
			}
		default:
			found = false
		}

		if !found {
			return nil, false
		}
	}

	return value, true
}

func TestAcceptedPatchCases(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cases := writePatchCases(t, s, false)
		warnings := planDiagnostics(t, s, "warning")

		s.Apply()
		s.PlanEmpty()

		validated := map[string]bool{}

		for address, c := range cases {
			warned := strings.ToLower(warnings[address])
			for _, word := range c.Warning {
				assert.Contains(t, warned, strings.ToLower(word), address)
			}

			if c.NoWarning != "" {
				assert.NotContains(t, warned, c.NoWarning, address)
			}

			configs := attrsOf(s, address, "control_plane_config", "worker_config")

			for _, check := range c.Expect {
				value, found := valueInDocument(t, configs[check.Output], check.Document, check.Path)
				if !assert.Equal(t, !check.Absent, found, "%s: %s", address, check.Path) || check.Absent {
					continue
				}

				got, err := json.Marshal(value)
				require.NoError(t, err)
				assert.JSONEq(t, string(check.Equals), string(got), "%s: %s", address, check.Path)
			}

			for _, config := range configs {
				if !validated[config] {
					validated[config] = true

					acctest.Exec(t, "talosctl", "validate", "-m", "cloud", "-c", s.Write("config.yaml", config))
				}
			}
		}
	})
}

func planErrors(t *testing.T, s *acctest.Stack) map[string]string {
	t.Helper()

	return planDiagnostics(t, s, "error")
}

// planDiagnostics gives the provider's messages by resource address, without the HCL that the CLI quotes beside them.
func planDiagnostics(t *testing.T, s *acctest.Stack, severity string) map[string]string {
	t.Helper()

	output, err := s.Start("plan", "-json").Wait()
	require.Equal(t, severity == "error", err != nil, output)

	messages := map[string]string{}

	for line := range strings.Lines(output) {
		var event struct {
			Diagnostic struct{ Severity, Summary, Detail, Address string }
		}

		require.NoError(t, json.Unmarshal([]byte(line), &event), line)

		if d := event.Diagnostic; d.Severity == severity {
			messages[d.Address] += d.Summary + ": " + d.Detail + "\n"
		}
	}

	return messages
}

func TestRefusedPatchCases(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cases := writePatchCases(t, s, true)
		messages := planErrors(t, s)

		for address, c := range cases {
			for _, word := range c.Error {
				assert.Contains(t, strings.ToLower(messages[address]), strings.ToLower(word), address)
			}
		}
	})
}

func TestYamldecodeReadsAwkwardTextBackExactly(t *testing.T) {
	texts := []string{
		"\n[a]\n  b = 1\n", " lead\n", "trail \n\n\n", "a\r\nb\r\n", "\ttab", "a\n\tb\n ", "# no\n---\n", "yes", "n", "007", "1e3", "1:30", "2001-01-01",
		"0x1F", "1.2.3", "~", "null", "<<", "a: b", "- a", "'\"\\", "\x00\x7f\u0085\u2028\ufeff", "😀", "e\u0301\n", "\n\u0301",
	}

	files := make([]map[string]any, len(texts))
	for i, text := range texts {
		files[i] = map[string]any{"op": "create", "path": fmt.Sprint("/var/", i), "permissions": 0o600, "content": text}
	}

	patch, err := json.Marshal(map[string]any{"machine": map[string]any{"files": files}})
	require.NoError(t, err)

	escaped := strings.ReplaceAll(string(patch), "\u0301", `\u0301`) // file() would join the accent to the n of \n

	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		s.Config(`
resource "talos_gen_config" "this" {
  count            = 2
  cluster_name     = "demo"
  cluster_endpoint = %q
  with_docs        = count.index == 1
  with_examples    = count.index == 1
  config_patch     = ["@%s"]
  %s
}

locals {
  want = [for file in jsondecode(file("patch.json")).machine.files : [file.content, 384]]
}

output "exact" {
  value = nonsensitive(alltrue([for config in talos_gen_config.this[*].worker_config :
    [for file in yamldecode(config).machine.files : [file.content, file.permissions]] == local.want
  ]))
}`, offlineEndpoint, s.Write("patch.json", escaped), givenSecrets(s, freshSecrets(t)))
		s.Apply()
		assert.Equal(t, "true", s.Output("exact"))

		// HCL normalises what it decodes, so this is the check that state holds the file's own characters.
		for i, text := range texts {
			got, _ := valueInDocument(t, s.Attr(genConfig+"[0]", "worker_config"), "v1alpha1", fmt.Sprintf("/machine/files/%d/content", i))
			assert.Equal(t, text, got)
		}
	})
}
