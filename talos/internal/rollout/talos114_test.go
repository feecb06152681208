package rollout_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/machineconfig/talos114test"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/preflight"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/talostest"
)

const (
	installer114 = "machine: {install: {image: 'registry.example.com/installer:v1.14.0'}}"
	bootOnly     = "machine: {env: {GOGC: '50'}}"
)

func newFixture114(t *testing.T) *fixture {
	f := newFixture(t)
	f.talos = "v1.14.0"

	return f
}

func patched(config string, texts ...string) (string, error) {
	patches := make([]machineconfig.Patch, len(texts))

	for i, text := range texts {
		var err error
		patches[i], err = machineconfig.ReadPatch("config_patch", text)
		if err != nil {
			return "", err
		}
	}

	result, err := machineconfig.ApplyPatches(config, patches, machineconfig.PatchOptions{})

	return result.Config, err
}

// newLayout gives changes to configs as talosctl 1.14 writes them.
func (f *fixture) newLayout(patch string, nodes ...*talostest.Node) []rollout.Change {
	changes := f.changes(installer114, nodes...)
	for i := range changes {
		config, err := patched(talos114test.Rewrite(f.t, changes[i].Config), patch)
		require.NoError(f.t, err)

		changes[i].Config = config
	}

	return changes
}

func (f *fixture) dial(n *talostest.Node) *node.Client {
	client, err := node.Dial(f.machine(n).Target, f.credentials)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { client.Close() })

	return client
}

func TestClusterInTheLayoutOf114(t *testing.T) {
	t.Parallel()

	f := newFixture114(t)
	f.blank(machineconfig.ControlPlane)
	f.blank(machineconfig.Worker)

	first := f.newLayout("", f.all()...)
	for i := range first {
		first[i].Insecure = true
	}

	f.mustApply(first...)
	require.NoError(t, f.controlPlanes[0].Bootstrap())
	require.NoError(t, f.Settle())
	f.ResetCounters()

	f.kubernetes = "1.38.0"
	_, err := f.preview(f.newLayout("", f.all()...))
	require.ErrorContains(t, err, "too new to be used with Talos 1.14")

	f.kubernetes = "1.35.0"
	f.nextRun()
	f.mustApply(f.newLayout("", f.all()...)...)
	assert.Contains(t, f.controlPlanes[0].APIServerVersion(), "1.35.0")
	assert.Contains(t, f.workers[0].Config(), "kubelet:v1.35.0")
	assert.Zero(t, reboots(f.all()...))

	f.controlPlanes[0].APIServerFailsWhen(func(config string) bool { return strings.Contains(config, "no-such-flag") })
	f.nextRun()
	_, err = f.applyWhole(shortWait, f.newLayout("apiVersion: v1alpha1\nkind: KubeAPIServerConfig\nextraArgs: {no-such-flag: x}", f.controlPlanes...)...)
	require.ErrorContains(t, err, "API server")
}

func TestFirstConfigWaitsForAnUnattendedInstall(t *testing.T) {
	t.Parallel()

	f := newFixture114(t)
	change := f.newLayout("", f.add(machineconfig.ControlPlane, talostest.NodeOptions{InstallTime: time.Hour}))[0]
	change.Insecure = true

	_, err := f.applyWhole(2*shortWait, change)
	require.ErrorContains(t, err, "the image of its UnattendedInstallConfig")
}

func TestFirstConfigOf114NeedsThatTalos(t *testing.T) {
	t.Parallel()

	f := newFixture114(t)
	older, newer := f.add(machineconfig.Worker, talostest.NodeOptions{Version: "v1.13.9"}), f.blank(machineconfig.Worker)
	olderInstaller := "apiVersion: v1alpha1\nkind: UnattendedInstallConfig\ninstaller: {image: 'registry.example.com/installer:v1.13.9'}"

	for _, changes := range [][]rollout.Change{f.newLayout("", older), f.newLayout(olderInstaller, newer)} {
		changes[0].Insecure = true
		_, err := f.preview(changes)
		require.ErrorContains(t, err, "Talos v1.13.9 does not know")
	}
}

func TestBootOnlyChangesAreNeverSilent(t *testing.T) {
	t.Parallel()

	const pending = "a reboot is pending after this change, as Talos reads these only at boot: machine.env.GOGC"

	for mode, want := range map[rollout.Mode]struct {
		warning        string
		reboots        int
		staged, awaits bool
	}{
		rollout.ModeAuto:           {warning: "will reboot to take this change, as Talos reads these only at boot: machine.env.GOGC", reboots: 1},
		rollout.ModeReboot:         {warning: "will reboot", reboots: 1},
		rollout.ModeNoReboot:       {warning: pending, awaits: true},
		rollout.ModeTry:            {warning: pending, awaits: true},
		rollout.ModeStaged:         {warning: pending, staged: true},
		rollout.ModeStagedIfReboot: {warning: pending, staged: true},
	} {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()

			f := newFixture114(t).start(1, 1)
			n := f.workers[0]
			change := f.change(n, bootOnly, mode)

			warnings, err := f.preview([]rollout.Change{change})
			require.NoError(t, err)
			assert.Contains(t, strings.Join(warnings, "\n"), want.warning)

			report := f.mustApply(change)
			assert.Equal(t, want.reboots == 0, strings.Contains(strings.Join(report.Warnings, "\n"), pending))
			assert.Equal(t, want.reboots, n.Reboots())
			assert.Equal(t, want.staged, n.StagedConfig() != "")
			assert.Equal(t, want.awaits, n.AwaitsReboot())
		})
	}
}

func TestOnlyBootOnlyChangesReboot114(t *testing.T) {
	t.Parallel()

	const etcd = "cluster: {etcd: {extraArgs: {election-timeout: '2000'}}}"

	for _, test := range []struct {
		talos, patch string
		reboots      int
	}{{"v1.14.0", etcd, 1}, {"v1.13.9", etcd, 0}, {"v1.14.0", "machine: {udev: {rules: [a]}, kernel: {modules: [{name: nbd}]}}", 0}} {
		f := newFixture(t)
		f.talos = test.talos
		n := f.start(1, 0).controlPlanes[0]

		f.mustApply(f.change(n, test.patch, rollout.ModeAuto))
		assert.Equal(t, test.reboots, n.Reboots(), test)
	}
}

func TestResetWipesTheEtcdVolume(t *testing.T) {
	t.Parallel()

	f := newFixture114(t)
	config := f.config(machineconfig.ControlPlane, "apiVersion: v1alpha1\nkind: VolumeConfig\nname: ETCD\nprovisioning: {maxSize: 8GiB}")
	n := f.add(machineconfig.ControlPlane, talostest.NodeOptions{Config: config})
	require.NoError(t, n.Bootstrap())

	require.NoError(t, f.dial(n).Reset(t.Context(), node.ResetOptions{}))
	f.await("maintenance mode", n.InMaintenance)
	require.NoError(t, n.SetConfig(config))
	require.NoError(t, f.Settle())
	assert.NoError(t, n.Bootstrap(), "its etcd data must be gone")
}

func TestUpgradesToAndFrom114(t *testing.T) {
	t.Parallel()

	f := newFixture(t).boot(1, 0)
	n := f.controlPlanes[0]

	for _, test := range []struct{ from, image, want string }{
		{"v1.11.6", "registry.example.com/installer:v1.14.0", "does not support an upgrade"},
		{"v1.12.0", "registry.example.com/installer:v1.14.0", "will reboot"},
		{"v1.14.2", "registry.example.com/installer:v1.13.9", "will reboot"},
		{"v1.14.2", "registry.example.com/installer:v1.12.6", "does not support a downgrade"},
		{"v1.13.9", "ghcr.io/siderolabs/installer:v1.14.0", "is not published"},
	} {
		image, err := node.ParseImage(test.image)
		require.NoError(t, err)

		upgrade := preflight.Upgrade{Machine: f.running(n, image)}
		warnings, err := observe.Ask(t.Context(), upgrade.Machine, func(ctx context.Context, c *node.Client) ([]string, error) {
			return upgrade.Check(ctx, c, node.Release{Version: node.Version(test.from)})
		})
		assert.Contains(t, fmt.Sprint(warnings, err), test.want)
	}
}
