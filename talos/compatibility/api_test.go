package compatibility_test

import (
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"path"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/acctest"
)

func TestGoAPIHasAllThatTheReleaseHad(t *testing.T) {
	t.Parallel()

	assert.Empty(t, missing(lines(recorded(t, "0.4.0", "api.txt")), currentAPI(t)), "gone or changed")
}

func TestSimulatorHasAllFlagsOfTheRelease(t *testing.T) {
	t.Parallel()

	assert.Empty(t, missing(lines(recorded(t, "0.4.0", "talos-sim-flags.txt")), currentFlags(t)), "gone")
}

func TestAPICheckTellsBreaksFromAdditions(t *testing.T) {
	t.Parallel()

	const source = `package p
		const Limit = 1
		type hidden struct{}
		type Option func(*hidden)
		type Node struct{ Name string }
		func (n Node) Watch(hook func(method string)) {}
		func Open(name string, options ...Option) (n *Node, err error) { return }`

	apiOf := func(source string) []string {
		files := token.NewFileSet()
		file, err := parser.ParseFile(files, "", source, 0)
		require.NoError(t, err)

		checked, err := new(types.Config).Check("p", files, []*ast.File{file}, nil)
		require.NoError(t, err)

		return exported(checked)
	}

	for _, edit := range []struct{ old, replacement, lost string }{
		{"Limit = 1", "Limit = 2", "p: const Limit untyped int = 1"},
		{"Name string", "Name []byte", "p: field Node.Name string"},
		{"func(*hidden)", "int", "p: type Option func(*_)"},
		{"(n Node)", "(n *Node)", "p: method (Node) Watch(func(string))"},
		{"...Option", "[]Option", "p: func Open(string, ...p.Option) (*p.Node, error)"},
		{"Open", "open", "p: func Open(string, ...p.Option) (*p.Node, error)"},
		{"Limit = 1", "Limit, More = 2 - 1, 2", ""},
		{"Name string", "Name, More string", ""},
		{"method", "call", ""},
		{"hidden", "settings", ""},
	} {
		require.Contains(t, source, edit.old)

		lost := missing(apiOf(source), apiOf(strings.ReplaceAll(source, edit.old, edit.replacement)))
		assert.Equal(t, edit.lost, strings.Join(lost, "\n"), edit.replacement)
	}
}

func missing(old, current []string) []string {
	return slices.DeleteFunc(old, func(line string) bool { return slices.Contains(current, line) })
}

// currentAPI reads what the compiler exported, so it does not matter where or how a name is declared.
func currentAPI(t testing.TB) []string {
	t.Helper()

	var api []string

	for _, folder := range []string{"..", "../acctest", "../talostest"} {
		archive := strings.TrimSpace(acctest.Exec(t, "go", goArguments(t, "list", folder, "-export", "-f", "{{.Export}}")...))
		open := func(string) (io.ReadCloser, error) { return os.Open(archive) }

		compiled, err := importer.ForCompiler(token.NewFileSet(), "gc", open).Import(path.Join("terraform-provider-talos/talos/compatibility", folder))
		require.NoError(t, err)

		api = append(api, exported(compiled)...)
	}

	slices.Sort(api)

	return api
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
