package compatibility_test

import (
	"os"
	"regexp"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
)

func TestSimulatorHasAllFlagsOfTheRelease(t *testing.T) {
	t.Parallel()

	assert.Empty(t, missing(lines(recorded(t, "0.4.0", "talos-sim-flags.txt")), currentFlags(t)), "gone")
}

func missing(old, current []string) []string {
	return slices.DeleteFunc(old, func(line string) bool { return slices.Contains(current, line) })
}

func currentFlags(t testing.TB) []string {
	t.Helper()

	// The help goes to standard error.
	script := []string{"-c", `go "$@" --help 2>&1`, "sh"}
	help := acctest.Exec(t, "sh", append(script, goArguments(t, "run", "../talostest/cmd/talos-sim")...)...)

	var flags []string
	for _, match := range regexp.MustCompile(`(?m)^\s+--?([\w-]+)`).FindAllStringSubmatch(help, -1) {
		flags = append(flags, match[1])
	}

	return flags
}

// goArguments has the go command build a folder as this test was built, which spares compiling it again.
func goArguments(t testing.TB, command, folder string, flags ...string) []string {
	t.Helper()

	// go test repeats a cached result unless something that the test itself read has changed.
	_, err := os.ReadDir(folder)
	require.NoError(t, err)

	if build, ok := debug.ReadBuildInfo(); ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		flags = append(flags, "-race")
	}

	return slices.Concat([]string{command}, flags, []string{folder})
}
