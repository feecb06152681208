package acctest

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"github.com/hashicorp/terraform-plugin-go/tfprotov5"
	"github.com/hashicorp/terraform-plugin-go/tfprotov5/tf5server"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos"
	"terraform-provider-talos/talos/internal/provider"
	"terraform-provider-talos/talos/internal/rollout"
)

const (
	version            = "0.7.0"
	quickPaceVariable  = "ACCTEST_QUICK_PACE"
	clockShiftVariable = "ACCTEST_CLOCK_SHIFT"
	pidFileVariable    = "ACCTEST_PROVIDER_PID_FILE"
)

// addresses are the names that the provider is served under. It stands in for the official one,
// which a CLI wants installed while state names it, and never asks about a moved resource.
var addresses = append([]string{talos.Address, "registry.terraform.io/tensor5/talos", "registry.opentofu.org/tensor5/talos"}, officialAddresses...)

var officialAddresses = []string{"registry.terraform.io/siderolabs/talos", "registry.opentofu.org/siderolabs/talos"}

// Main is a test package's TestMain. When a CLI starts the test binary, it is the provider, so the
// race detector covers that too.
func Main(m *testing.M) {
	if os.Getenv("TF_PLUGIN_MAGIC_COOKIE") != "" {
		if path := os.Getenv(pidFileVariable); path != "" {
			must(os.WriteFile(path, []byte(strconv.Itoa(os.Getpid())), 0o600))
		}

		must(provider.Serve(talos.Address, providerOptions(os.Environ()).StartedByCLI()))

		return
	}

	// The provider's locks go there.
	folder, err := os.MkdirTemp("", "")
	must(err)

	defer os.RemoveAll(folder)

	// A dead proxy on loopback catches whatever a faulty test or provider would dial elsewhere.
	for name, value := range map[string]string{
		"HTTPS_PROXY": "http://127.0.0.1:1", "HTTP_PROXY": "http://127.0.0.1:1", "NO_PROXY": "", "no_proxy": "",
		"TALOSCONFIG": "", "TF_LOG_SDK": "off", "TF_LOG_PROVIDER_TALOS": "off", "TMPDIR": folder,
	} {
		must(os.Setenv(name, value))
	}

	log.SetOutput(io.Discard)
	m.Run()
}

// QuickMain is Main for tests on simulated nodes: the provider's fixed waits are cut to suit them.
func QuickMain(m *testing.M) {
	// A provider process has the setting of its stack.
	if _, inherited := os.LookupEnv(quickPaceVariable); !inherited {
		must(os.Setenv(quickPaceVariable, "true"))
	}

	Main(m)
}

// RealPace undoes QuickMain for this stack, whose nodes run real programs or are slow on purpose.
func (s *Stack) RealPace() *Stack {
	s.Setenv(quickPaceVariable, "false")

	return s
}

// ShiftClock has the commands that follow issue and renew certificates as if it were that much later.
func (s *Stack) ShiftClock(shift time.Duration) { s.Setenv(clockShiftVariable, shift.String()) }

// providerOptions reads an environment, in which the last value of a variable counts.
func providerOptions(environment []string) provider.Options {
	variables := map[string]string{}

	for _, variable := range environment {
		name, value, _ := strings.Cut(variable, "=")
		variables[name] = value
	}

	options := provider.Options{Version: version, Temp: variables["TMPDIR"]}
	options.ClockShift, _ = time.ParseDuration(variables[clockShiftVariable]) // Zero where it is unset.

	if variables[quickPaceVariable] == "true" {
		options.Pace = rollout.QuickPace()
	}

	return options
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

// ProviderScript writes a small program that is the provider. The CLIs hash what they install,
// which would take long for the test binary itself.
func ProviderScript(t testing.TB, path string) {
	t.Helper()

	binary, err := os.Executable()
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))

	// A process forked while the file is open for writing would make it busy, so a child writes it.
	script := "#!/bin/sh\nexec '" + strings.ReplaceAll(binary, "'", `'\''`) + "'\n"
	Exec(t, "sh", "-c", `printf %s "$1" > "$2" && chmod +x "$2"`, "sh", script, path)
}

func (s *Stack) installProvider() {
	mirror := filepath.Join(s.home, "mirror")

	for _, address := range addresses {
		ProviderScript(s.t, filepath.Join(mirror, address, version, runtime.GOOS+"_"+runtime.GOARCH, "terraform-provider-talos_v"+version))
	}

	config := fmt.Sprintf("provider_installation {\n  filesystem_mirror {\n    path = %s\n  }\n}\n", Quote(mirror))
	require.NoError(s.t, os.WriteFile(filepath.Join(s.home, "cli.tfrc"), []byte(config), 0o600))
}

// ServeAsOfficial has a server answer for siderolabs/talos until the test ends. It implies AsProcess.
func (s *Stack) ServeAsOfficial(server func() tfprotov5.ProviderServer) {
	s.t.Helper()

	reattach, stop := attach(s.t, officialAddresses, func(serveOptions ...tf5server.ServeOpt) error {
		return tf5server.Serve(officialAddresses[0], server, serveOptions...)
	})
	s.t.Cleanup(stop)
	s.AsProcess().Setenv("TF_REATTACH_PROVIDERS", reattach)
}

func serveInProcess(t testing.TB, options provider.Options) (string, func()) {
	t.Helper()

	return attach(t, addresses, func(serveOptions ...tf5server.ServeOpt) error {
		return provider.Serve(talos.Address, options, serveOptions...)
	})
}

// attach gives the value of TF_REATTACH_PROVIDERS for a provider in this process, and the way to stop it.
func attach(t testing.TB, names []string, serve func(...tf5server.ServeOpt) error) (string, func()) {
	t.Helper()

	ctx, cancel := context.WithCancel(t.Context())
	started, failed := make(chan *plugin.ReattachConfig, 1), make(chan error, 1)

	go func() {
		failed <- serve(tf5server.WithDebug(ctx, started, make(chan struct{})),
			tf5server.WithGoPluginLogger(hclog.NewNullLogger()), tf5server.WithoutLogStderrOverride())
	}()

	var config *plugin.ReattachConfig

	select {
	case config = <-started:
	case err := <-failed:
		require.FailNow(t, "the provider did not start", "%v", err)
	}

	type address struct{ Network, String string }

	type attachment struct {
		Protocol             plugin.Protocol
		ProtocolVersion, Pid int
		Test                 bool
		Addr                 address
	}

	attachments := map[string]attachment{}
	for _, name := range names {
		attachments[name] = attachment{config.Protocol, config.ProtocolVersion, config.Pid, true, address{config.Addr.Network(), config.Addr.String()}}
	}

	encoded, err := json.Marshal(attachments)
	require.NoError(t, err)

	return string(encoded), cancel
}
