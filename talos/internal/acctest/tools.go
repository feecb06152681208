package acctest

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"terraform-provider-talos/internal/testcli"
)

// Exec runs a program from PATH, which must succeed, and gives its standard output.
func Exec(t testing.TB, program string, args ...string) string {
	t.Helper()

	var stderr bytes.Buffer

	cmd := exec.CommandContext(t.Context(), testcli.Tool(t, program), args...)
	cmd.Stderr = &stderr

	output, err := cmd.Output()
	require.NoError(t, err, "%s: %s", program, &stderr)

	return string(output)
}

// Talosctl runs the real talosctl against one node, with the text of a talosconfig.
func Talosctl(t testing.TB, talosconfig, address string, args ...string) string {
	t.Helper()

	path := filepath.Join(t.TempDir(), "talosconfig")
	require.NoError(t, os.WriteFile(path, []byte(talosconfig), 0o600))

	return Exec(t, "talosctl", append([]string{"--talosconfig", path, "--endpoints", address, "--nodes", address}, args...)...)
}
