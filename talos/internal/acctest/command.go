package acctest

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"

	"terraform-provider-talos/internal/testcli"
)

// Command is a running CLI.
type Command struct {
	stack  *Stack
	cmd    *exec.Cmd
	output bytes.Buffer
	stop   func()
}

// Start runs init if this is the first command, and starts the command without waiting for it.
func (s *Stack) Start(command string, args ...string) *Command {
	s.t.Helper()

	if first := !s.initialised; first {
		s.initialised = true

		if command != "init" && s.needsInit() {
			s.Run("init")
		}
	}

	words := []string{command}

	switch command {
	case "apply", "destroy":
		words = append(words, "-auto-approve", "-input=false", "-no-color")
	case "plan", "init", "import":
		words = append(words, "-input=false", "-no-color")
	}

	c := &Command{stack: s, stop: func() {}}
	c.cmd = exec.CommandContext(s.t.Context(), testcli.Tool(s.t, s.CLI), append(words, args...)...)
	c.cmd.Dir, c.cmd.Env, c.cmd.Stdout, c.cmd.Stderr = s.Dir, s.Environ(), &c.output, &c.output

	// As on a fresh runner. The aliases of one command still share their locks.
	c.cmd.Env = append(c.cmd.Env, "TMPDIR="+s.emptyFolder())

	if !s.asProcess {
		var reattach string

		reattach, c.stop = serveInProcess(s.t, providerOptions(c.cmd.Env))
		c.cmd.Env = append(c.cmd.Env, "TF_REATTACH_PROVIDERS="+reattach)
	}

	require.NoError(s.t, c.cmd.Start())

	return c
}

// needsInit spares a command where the provider is attached and there is no module to install.
func (s *Stack) needsInit() bool {
	modules, _ := filepath.Glob(filepath.Join(s.Dir, "*", "*.tf"))
	nested, _ := filepath.Glob(filepath.Join(s.Dir, "*", "*", "*.tf"))

	return s.asProcess || len(modules)+len(nested) > 0
}

// Environ is the environment of the stack's commands, cut off from the user's own settings.
func (s *Stack) Environ() []string {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "TF_") || strings.HasPrefix(variable, "XDG_")
	})

	return slices.Concat(env, []string{
		"HOME=" + s.home, "TF_CLI_CONFIG_FILE=" + filepath.Join(s.home, "cli.tfrc"), "CHECKPOINT_DISABLE=1", "TF_IN_AUTOMATION=1",
		"GORACE=halt_on_error=1 atexit_sleep_ms=0", "GOGC=400", pidFileVariable + "=" + filepath.Join(s.home, "provider.pid"),
		// Each start of a provider would make a P-521 key, which the race detector slows greatly. The demo keeps TLS.
		"TF_DISABLE_PLUGIN_TLS=1",
	}, s.env)
}

// Shell runs a script that must succeed, in which tofu is the stack's CLI and asks nothing.
func (s *Stack) Shell(script string) string {
	s.t.Helper()

	bin := s.t.TempDir()
	require.NoError(s.t, os.Symlink(testcli.Tool(s.t, s.CLI), filepath.Join(bin, "tofu")))

	cmd := exec.CommandContext(s.t.Context(), "sh", "-ec", script)
	cmd.Dir = s.Dir
	cmd.Env = append(s.Environ(), "PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"), "TF_CLI_ARGS_plan=-no-color",
		"TF_CLI_ARGS_apply=-auto-approve -no-color", "TF_CLI_ARGS_state_replace_provider=-auto-approve")

	output, err := cmd.CombinedOutput()
	require.NoError(s.t, err, "%s\n%s", script, output)

	return string(output)
}

// Wait gives what the command printed, and its failure.
func (c *Command) Wait() (string, error) {
	defer c.stop()

	err := c.cmd.Wait()

	return c.output.String(), err
}

// Interrupt is Ctrl-C.
func (c *Command) Interrupt() {
	require.NoError(c.stack.t, c.cmd.Process.Signal(os.Interrupt))
}

// KillProvider kills the provider process that the command started last. It needs AsProcess.
func (c *Command) KillProvider() { require.NoError(c.stack.t, c.provider().Kill()) }

func (c *Command) provider() *os.Process {
	t := c.stack.t

	content, err := os.ReadFile(filepath.Join(c.stack.home, "provider.pid"))
	require.NoError(t, err)

	pid, err := strconv.Atoi(string(content))
	require.NoError(t, err)

	process, err := os.FindProcess(pid)
	require.NoError(t, err)
	return process
}

// Kill ends the CLI and then its provider, as the death of a runner does. It needs AsProcess.
func (c *Command) Kill() {
	require.NoError(c.stack.t, c.cmd.Process.Kill())
	_, _ = c.Wait()

	// The provider may have died with the CLI's pipes.
	_ = c.provider().Kill()
}
