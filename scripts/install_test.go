// Package scripts tests the shell scripts beside it.
package scripts

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/internal/testcli"
)

// A user has a home folder with an awkward name, and one stack. init checksums a provider but
// does not start it, so any text serves as a build.
type user struct {
	t           *testing.T
	home, stack string
}

func newUser(t *testing.T) user {
	u := user{t: t, home: filepath.Join(t.TempDir(), "it's $HOME"), stack: t.TempDir()}
	require.NoError(t, os.Mkdir(u.home, 0o755))

	return u
}

func (u user) write(name, content string) string {
	require.NoError(u.t, os.MkdirAll(filepath.Dir(name), 0o755))
	require.NoError(u.t, os.WriteFile(name, []byte(content), 0o755))

	return name
}

func (u user) try(command ...string) (string, error) {
	_, err := exec.LookPath(command[0])
	require.NoError(u.t, err, "run make test")

	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir = u.stack
	cmd.Env = []string{"HOME=" + u.home, "PATH=" + os.Getenv("PATH"), "CHECKPOINT_DISABLE=1"}
	output, err := cmd.CombinedOutput()

	return string(output), err
}

func (u user) run(command ...string) string {
	output, err := u.try(command...)
	require.NoError(u.t, err, output)

	return output
}

func (u user) makeCommand(build string, args ...string) []string {
	root, err := filepath.Abs("..")
	require.NoError(u.t, err)

	prebuilt := u.write(filepath.Join(u.t.TempDir(), "a build"), build)

	return append([]string{"make", "-C", root, "PREBUILT=" + prebuilt}, args...)
}

func (u user) make(build string, args ...string) string {
	return u.run(u.makeCommand(build, args...)...)
}

func (u user) require(source, version string) {
	u.write(filepath.Join(u.stack, "main.tf"),
		"terraform {\n required_providers {\n talos = { source = \""+source+"\", version = \""+version+"\" }\n }\n}\n")
}

// lockOldProvider leaves the stack as init left it with tensor5/talos 0.3.0.
func (u user) lockOldProvider(cli string) {
	mirror := u.t.TempDir()
	for _, host := range []string{"registry.opentofu.org", "registry.terraform.io"} {
		u.write(filepath.Join(mirror, host, "tensor5/talos/0.3.0", runtime.GOOS+"_"+runtime.GOARCH, "terraform-provider-talos_v0.3.0"), "old")
	}

	u.run(cli, "init", "-plugin-dir="+mirror)
	require.NoError(u.t, os.RemoveAll(filepath.Join(u.stack, ".terraform", "plugin_path")))
}

func (u user) requireInUse(version, build string) {
	programs, err := filepath.Glob(filepath.Join(u.stack, ".terraform/providers/*/*/talos", version, "*/*"))
	require.NoError(u.t, err)
	require.Len(u.t, programs, 1)

	content, err := os.ReadFile(programs[0])
	require.NoError(u.t, err)
	assert.Equal(u.t, build, string(content))
}

// follow runs the commands that make install printed.
func (u user) follow(cli, advice string) {
	for line := range strings.Lines(advice) {
		if command, ok := strings.CutPrefix(line, "  tofu "); ok {
			u.run("bash", "-c", cli+" "+command)
		}
	}
}

func eachCLI(t *testing.T, test func(u user, cli string)) {
	t.Parallel()

	for _, cli := range testcli.Names() {
		t.Run(cli, func(t *testing.T) {
			t.Parallel()
			test(newUser(t), cli)
		})
	}
}

func TestInstallThenReinstallAnotherBuild(t *testing.T) {
	eachCLI(t, func(u user, cli string) {
		advice := u.make("first", "install", "VERSION=1.2.3")
		_, rest, _ := strings.Cut(advice, `source = "`)
		source, _, _ := strings.Cut(rest, `"`)

		u.require(source, "1.2.3")
		u.follow(cli, advice)
		u.requireInUse("1.2.3", "first")

		u.follow(cli, u.make("second", "install", "VERSION=1.2.3"))
		u.requireInUse("1.2.3", "second")
	})
}

func TestInstallUnderTheOldNameWithItsLockFile(t *testing.T) {
	eachCLI(t, func(u user, cli string) {
		u.require("tensor5/talos", "~> 0.1")
		u.lockOldProvider(cli)

		u.follow(cli, u.make("new", "install", "AS=tensor5/talos", "VERSION=0.5.0"))
		u.requireInUse("0.5.0", "new")
	})
}

func TestInstallUnderTheOldNameWithoutUpgradingOthers(t *testing.T) {
	eachCLI(t, func(u user, cli string) {
		u.require("tensor5/talos", "~> 0.1")
		u.lockOldProvider(cli)

		u.make("new", "install", "AS=tensor5/talos", "VERSION=0.5.0")
		u.write(filepath.Join(u.stack, ".terraform.lock.hcl"), "# its only block is deleted\n")
		u.run(cli, "init")
		u.requireInUse("0.5.0", "new")
		assert.Contains(u.t, u.run(cli, "version"), "tensor5/talos v0.5.0")
	})
}

func TestUninstallLeavesOnlyOtherProviders(t *testing.T) {
	u := newUser(t)
	plugins := filepath.Join(u.home, ".terraform.d/plugins")
	other := u.write(filepath.Join(plugins, "registry.terraform.io/other/thing"), "")

	u.make("new", "install", "AS=tensor5/talos")
	u.make("new", "uninstall", "AS=tensor5/talos")

	assert.NoDirExists(t, filepath.Join(plugins, "registry.opentofu.org"))
	assert.NoDirExists(t, filepath.Join(plugins, "registry.terraform.io/tensor5"))
	assert.FileExists(t, other)
}

func TestInstallRefusesBadNames(t *testing.T) {
	u := newUser(t)

	for argument, want := range map[string]string{
		"AS=talos":          "is not a provider source",
		"AS=../../talos":    "is not a provider source",
		"AS=my name/talos":  "is not a provider source",
		"VERSION=v0.5.0":    "is not a version",
		"VERSION=0.5.0/../": "is not a version",
	} {
		output, err := u.try(u.makeCommand("new", "install", argument)...)
		require.Error(t, err, argument)
		assert.Contains(t, output, want)
	}

	assert.NoDirExists(t, filepath.Join(u.home, ".terraform.d"))
}

func TestInstallWarnsOfACLIConfigThatHidesIt(t *testing.T) {
	u := newUser(t)
	assert.NotContains(t, u.make("new", "install"), "Warning")

	u.write(filepath.Join(u.home, ".terraformrc"), "provider_installation {\n  direct {}\n}\n")
	assert.Contains(t, u.make("new", "install"), "filesystem_mirror")
}
