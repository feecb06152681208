package compatibility_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/acctest"
)

func TestMain(m *testing.M) { acctest.Main(m) }

// recorded gives a file that was captured from the release.
func recorded(t testing.TB, name string) string {
	t.Helper()

	content, err := os.ReadFile(filepath.Join("testdata", "0.4.0", name))
	require.NoError(t, err)
	require.NotEmpty(t, content, name)

	return string(content)
}

func lines(text string) []string { return strings.Split(strings.TrimSpace(text), "\n") }
