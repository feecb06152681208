package compatibility_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
)

func TestMain(m *testing.M) { acctest.Main(m) }

// A record is one state that a release stored for its stack.
type record struct {
	release, state string
	phase          string // of rotate_ca
}

var (
	releases = []string{"0.4.0", "0.6.0"}
	records  = []record{{"0.4.0", "state", ""}, {"0.6.0", "state", ""}, {"0.6.0", "rotating", "issue"}}
	// failed has a node that did not come back from a change, so its plan is empty only once a refresh has seen it well.
	failed = record{"0.6.0", "failed", ""}
)

func (r record) template(t testing.TB) string {
	t.Helper()

	return recorded(t, r.release, r.state+".template.json")
}

func eachRecord(t *testing.T, test func(*testing.T, *acctest.Stack, record)) {
	t.Parallel()

	for _, r := range records {
		t.Run(r.release+"-"+r.state, func(t *testing.T) {
			acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) { test(t, s, r) })
		})
	}
}

// recorded gives a file of testdata.
func recorded(t testing.TB, folder, name string) string {
	t.Helper()

	content, err := os.ReadFile(filepath.Join("testdata", folder, name))
	require.NoError(t, err)
	require.NotEmpty(t, content, name)

	return string(content)
}

func lines(text string) []string { return strings.Split(strings.TrimSpace(text), "\n") }
