// Package acctest drives the real tofu and terraform against this provider, for tests.
package acctest

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"terraform-provider-talos/internal/testcli"
	"terraform-provider-talos/talos"
)

// Stack is a Terraform folder and the CLI that works on it.
type Stack struct {
	// CLI is "tofu" or "terraform".
	CLI string
	// Dir is the folder. Tests that use @file give an absolute path, or call AsProcess.
	Dir string

	t           testing.TB
	home        string
	env         []string
	asProcess   bool
	initialised bool

	freshRunners bool
}

// EachCLI runs a test under each CLI, in parallel.
func EachCLI(t *testing.T, test func(t *testing.T, s *Stack)) {
	t.Helper()
	t.Parallel()

	for _, cli := range testcli.Names() {
		t.Run(cli, func(t *testing.T) {
			t.Parallel()
			test(t, New(t, cli))
		})
	}
}

// New makes an empty stack. Its provider is served inside the test process, anew for each command.
func New(t testing.TB, cli string) *Stack {
	t.Helper()

	s := &Stack{CLI: cli, Dir: t.TempDir(), t: t, home: t.TempDir()}
	s.installProvider()

	return s
}

// AsProcess has the CLI start the provider as a process of its own, as in real use. It is slower,
// and needed where a test is about the provider's environment, folder, logs or death.
func (s *Stack) AsProcess() *Stack {
	s.asProcess, s.initialised = true, false

	return s
}

// Setenv sets a variable for the commands that follow. Only with AsProcess does the provider see it.
func (s *Stack) Setenv(name, value string) { s.env = append(s.env, name+"="+value) }

// Config replaces main.tf, formatting it when there are arguments, and declares the provider.
func (s *Stack) Config(hcl string, args ...any) {
	s.t.Helper()

	if len(args) > 0 {
		hcl = fmt.Sprintf(hcl, args...)
	}

	s.Write("versions.tf", RequiredProviders)
	s.Write("main.tf", hcl)
}

// RequiredProviders is the block that each module of a stack needs.
const RequiredProviders = `terraform {
  required_providers {
    talos = { source = "` + talos.Address + `" }
  }
}
`

var aliasPattern = regexp.MustCompile(`\balias\s*=`)

// Write puts a file into the stack's folder and gives its absolute path. A provider alias implies AsProcess,
// since one attached server would be configured for all aliases at once.
func (s *Stack) Write(name, content string) string {
	s.t.Helper()

	if !s.asProcess && filepath.Ext(name) == ".tf" && aliasPattern.MatchString(content) {
		s.AsProcess()
	}

	path := filepath.Join(s.Dir, name)
	require.NoError(s.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(s.t, os.WriteFile(path, []byte(content), 0o600))

	return path
}

// Read gives a file of the stack's folder.
func (s *Stack) Read(name string) string {
	s.t.Helper()

	content, err := os.ReadFile(filepath.Join(s.Dir, name))
	require.NoError(s.t, err)

	return string(content)
}

// Apply must succeed. Like the other commands, it gives what the CLI printed.
func (s *Stack) Apply(args ...string) string {
	s.t.Helper()

	return s.Run("apply", args...)
}

// Plan must succeed.
func (s *Stack) Plan(args ...string) string {
	s.t.Helper()

	return s.Run("plan", args...)
}

// PlanEmpty must find no change to a resource or an output.
func (s *Stack) PlanEmpty(args ...string) string {
	s.t.Helper()

	return s.Run("plan", append([]string{"-detailed-exitcode"}, args...)...)
}

// Destroy must succeed.
func (s *Stack) Destroy(args ...string) string {
	s.t.Helper()

	return s.Run("destroy", args...)
}

// Run runs any command, which must succeed.
func (s *Stack) Run(command string, args ...string) string {
	s.t.Helper()

	output, err := s.run(command, args...)
	require.NoError(s.t, err, "%s %s:\n%s", s.CLI, command, output)

	return output
}

// Fails runs a command that must fail without a crash, and gives its output on one line, since the
// CLIs wrap their messages.
func (s *Stack) Fails(command string, args ...string) string {
	s.t.Helper()

	output, err := s.run(command, args...)
	require.Error(s.t, err, "%s %s succeeded:\n%s", s.CLI, command, output)
	require.NotContains(s.t, output, "Plugin did not respond")

	return OneLine(output)
}

// OneLine undoes the CLIs' wrapping and alignment.
func OneLine(output string) string { return strings.Join(strings.Fields(output), " ") }

// Quote writes any text as an HCL string.
func Quote(text string) string {
	return `"` + strings.NewReplacer(
		`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`, "\t", `\t`, "${", "$${", "%{", "%%{",
	).Replace(text) + `"`
}
