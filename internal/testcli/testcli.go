// Package testcli finds the programs that tests run.
package testcli

import (
	"cmp"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Names gives the CLIs that ACCTEST_CLIS lists, or else both.
func Names() []string {
	return strings.Fields(cmp.Or(os.Getenv("ACCTEST_CLIS"), "tofu terraform"))
}

// Tool finds a program on PATH, and fails the test without it.
func Tool(t testing.TB, name string) string {
	t.Helper()

	path, err := exec.LookPath(name)
	require.NoError(t, err, "run make test, which installs the tools")

	return path
}
