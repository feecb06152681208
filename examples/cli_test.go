//go:build examples

package examples

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"terraform-provider-talos/internal/testcli"
	"terraform-provider-talos/talos"
)

// mirror holds every provider that an example requires.
var mirror string

var registries = map[string]string{"tofu": "registry.opentofu.org", "terraform": "registry.terraform.io"}

// providerAddress is this provider's address for a CLI. Once published, it is in both registries.
func providerAddress(cli string) string {
	return strings.Replace(talos.Address, registries["terraform"], registries[cli], 1)
}

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "examples")
	if err == nil {
		mirror = filepath.Join(dir, "mirror")
		err = fillMirror(dir)
	}

	code := 1
	if err == nil {
		code = m.Run()
	} else {
		fmt.Fprintln(os.Stderr, err)
	}

	os.RemoveAll(dir)
	os.Exit(code)
}

func fillMirror(scratch string) error {
	provider, mock := filepath.Join(scratch, "provider"), filepath.Join(scratch, "mockcloud")

	for dir, program := range map[string]string{"..": provider, "mockcloud": mock} {
		if output, err := exec.Command("go", "-C", dir, "build", "-o", program, ".").CombinedOutput(); err != nil {
			return fmt.Errorf("building %s: %w\n%s", dir, err, output)
		}
	}

	// The versions need only meet the examples' constraints.
	programs := map[string]string{}

	for cli, host := range registries {
		programs[providerAddress(cli)+"/0.7.0"] = provider
		programs[host+"/digitalocean/digitalocean/2.99.0"] = mock
		programs[host+"/terraform-provider-openstack/openstack/3.4.0"] = mock

		for kind, version := range map[string]string{"kubernetes": "3.1.0", "local": "2.9.0"} {
			program, err := exec.LookPath("terraform-provider-" + kind)
			if err != nil {
				return fmt.Errorf("%w: run make test-examples", err)
			}

			programs[path.Join(host, "hashicorp", kind, version)] = program
		}
	}

	for release, program := range programs {
		dir := filepath.Join(mirror, release, runtime.GOOS+"_"+runtime.GOARCH)
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}

		if err := os.Symlink(program, filepath.Join(dir, "terraform-provider-"+path.Base(path.Dir(release)))); err != nil {
			return err
		}
	}

	return nil
}

// A workspace is a copy of one example, in which a CLI sees none of the user's settings.
type workspace struct {
	t        *testing.T
	cli, dir string
	env      []string
}

func eachCLI(t *testing.T, test func(t *testing.T, cli string)) {
	for _, cli := range testcli.Names() {
		t.Run(cli, func(t *testing.T) {
			t.Parallel()
			test(t, cli)
		})
	}
}

// newWorkspace copies the example's HCL alone: its folder may hold someone's real state and variables.
func newWorkspace(t *testing.T, cli, example string) *workspace {
	w := &workspace{t: t, cli: cli, dir: t.TempDir()}
	w.env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "CHECKPOINT_DISABLE=1", "TF_CLI_ARGS=-no-color", "TF_INPUT=0"}

	// A dead proxy on loopback catches a stack that would ask the public Image Factory.
	w.env = append(w.env, "HTTPS_PROXY=http://127.0.0.1:1")

	for _, pattern := range []string{"*.tf", "tests/*.tftest.hcl"} {
		files, err := filepath.Glob(filepath.Join(example, pattern))
		require.NoError(t, err)

		for _, file := range files {
			content, err := os.ReadFile(file)
			require.NoError(t, err)
			w.write(strings.TrimPrefix(file, example), string(content))
		}
	}

	return w
}

func (w *workspace) write(name, content string) {
	name = filepath.Join(w.dir, name)
	require.NoError(w.t, os.MkdirAll(filepath.Dir(name), 0o755))
	require.NoError(w.t, os.WriteFile(name, []byte(content), 0o644))
}

func (w *workspace) init() { w.run("init", "-plugin-dir="+mirror) }

func (w *workspace) try(args ...string) (string, error) {
	cmd := exec.CommandContext(w.t.Context(), w.cli, args...)
	cmd.Dir, cmd.Env = w.dir, slices.Clone(w.env)
	output, err := cmd.CombinedOutput()

	return string(output), err
}

func (w *workspace) run(args ...string) string {
	w.t.Helper()

	output, err := w.try(args...)
	require.NoError(w.t, err, "%s %s:\n%s", w.cli, args[0], output)

	return output
}
