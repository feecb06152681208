package rollout_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/talostest"
)

func TestAWorkersSlowInstallIsAwaitedAndItsFailureSeen(t *testing.T) {
	t.Parallel()

	for _, version := range []string{"v1.12.6", "v1.13.9"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()

			f := newCluster(t, 1, 0)
			slow := talostest.NodeOptions{Version: version, InstallTime: 4 * time.Second}
			good, bad := f.add(machineconfig.Worker, slow), f.add(machineconfig.Worker, slow)
			bad.Inject(talostest.InstallerFails)

			report, err := f.applyWhole(patience, append(f.firstConfigs(good, bad), f.changes("", f.controlPlanes...)...)...)
			require.ErrorContains(t, err, "node "+bad.Address()+": took its config but is back in maintenance mode")
			assert.Equal(t, outcomes(rollout.Done, rollout.Uncertain, rollout.Done), report.Outcomes)
			assert.True(t, good.Installed())
			assert.Empty(t, report.Warnings)
		})
	}
}

func TestAnInstallThatCannotBeSeenIsOnlyAssumed(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	report := f.mustApply(f.firstConfigs(f.blank(machineconfig.Worker))...)

	assert.Equal(t, outcomes(rollout.Assumed), report.Outcomes)
	require.Len(t, report.Warnings, 1)
	assert.Contains(t, report.Warnings[0], "assumed")
}

func TestAControlPlaneIsNotDoneBeforeItsInstall(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	n := f.add(machineconfig.ControlPlane, talostest.NodeOptions{InstallDelay: time.Second, InstallTime: time.Second})

	report := f.mustApply(f.firstConfigs(n)...)
	assert.True(t, n.Installed())
	assert.NotEmpty(t, report.Findings[0].NodeID)
}

func TestAnAdminOutwaitsTheReaderRoleOfAFirstConfig(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	n := f.add(machineconfig.ControlPlane, talostest.NodeOptions{ReaderRoleTime: time.Second, InstallTime: 2 * time.Second})

	bootstrap := background(func() error {
		_, err := f.Bootstrap(t.Context(), rollout.BootstrapRequest{Machine: f.machine(n), Timeout: 30 * time.Second})

		return err
	})

	f.mustApply(f.firstConfigs(n)...)
	require.NoError(t, <-bootstrap)
}

func TestAnUpgradeDoesNotJudgeANodeByItsISO(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	n := f.add(machineconfig.ControlPlane, talostest.NodeOptions{
		Version: "v1.13.10", BootsInstaller: true, InstallDelay: time.Second, InstallTime: time.Second,
	})
	install := background(func() error {
		_, err := f.applyWhole(patience, f.firstConfigs(n)...)

		return err
	})

	f.await("the config", func() bool { return n.Config() != "" })
	require.NoError(t, f.upgrade(n, "v1.13.10", patience))
	require.NoError(t, <-install)
	require.NoError(t, f.Settle())
	assert.Equal(t, "v1.13.10", n.Version())
}

func TestAFirstConfigThatCannotWorkIsNeverSent(t *testing.T) {
	t.Parallel()

	for name, test := range map[string]struct {
		options                 talostest.NodeOptions
		patch, kubernetes, want string
	}{
		"a missing disk":   {patch: "machine: {install: {disk: /dev/vda}}", want: "has no disk /dev/vda to install to; set install_disk to one of /dev/sda, /dev/sdb"},
		"a read-only disk": {patch: "machine: {install: {disk: /dev/sr0}}", want: "has no disk /dev/sr0"},
		"an old ISO":       {options: talostest.NodeOptions{Version: "v1.12.6"}, kubernetes: "1.36.3", want: "too new to be used with Talos 1.12.6; set kubernetes_version"},
		"an old installer": {patch: "machine: {install: {image: ghcr.io/siderolabs/installer:v1.12.6}}", kubernetes: "1.36.3", want: "too new to be used with Talos 1.12.6"},
		"an installed node, which needs no disk and no installer": {
			options: talostest.NodeOptions{Installed: true}, kubernetes: "1.36.3",
			patch: "machine: {install: {disk: /dev/vda, image: ghcr.io/siderolabs/installer:v1.12.6}}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()

			f := newFixture(t)
			if test.kubernetes != "" {
				f.kubernetes = test.kubernetes
			}

			n := f.add(machineconfig.ControlPlane, test.options)
			change := f.change(n, test.patch, rollout.ModeAuto)
			change.Insecure = true

			_, planErr := f.preview([]rollout.Change{change})
			_, applyErr := f.applyWhole(30*time.Second, change)

			if test.want == "" {
				require.NoError(t, planErr)
				require.NoError(t, applyErr)

				return
			}

			require.ErrorContains(t, planErr, test.want)
			require.ErrorContains(t, applyErr, test.want)
			assert.Zero(t, n.Calls("ApplyConfiguration")+n.Calls("ApplyConfiguration/dry-run"))

			_, err := f.Bootstrap(t.Context(), rollout.BootstrapRequest{Machine: f.machine(n), Timeout: shortWait})
			require.ErrorContains(t, err, test.want, "a bootstrap in the same run gives the cause")
		})
	}
}

func TestAFirstInstallForAnotherPlatformIsWarnedOf(t *testing.T) {
	t.Parallel()

	f := newFixture(t)

	warnings, err := f.preview(f.firstConfigs(f.add(machineconfig.Worker, talostest.NodeOptions{Platform: "nocloud"})))
	require.NoError(t, err)
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0], "nocloud-installer")
}

func TestNodesInContainersAreSeparateMachines(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	for _, role := range []machineconfig.Role{machineconfig.ControlPlane, machineconfig.Worker} {
		f.add(role, talostest.NodeOptions{Config: f.config(role, ""), Platform: talostest.PlatformContainer})
	}

	f.start(0, 0)

	report, err := f.Reset(t.Context(), rollout.ResetRequest{
		Removals: f.removals(f.workers...), Staying: []rollout.Staying{{Machine: f.machine(f.controlPlanes[0])}}, Timeout: patience,
	})
	require.ErrorContains(t, err, "is not located")
	assert.Empty(t, report.Warnings)
}

func TestAWorkerIsAwaitedWhereOnlyKubernetesShowsThatAControlPlaneIsUp(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 0)
	n := f.add(machineconfig.Worker, talostest.NodeOptions{Version: "v1.12.6", InstallTime: 4 * time.Second})
	n.Inject(talostest.InstallerFails)

	_, err := f.applyWhole(patience, f.firstConfigs(n)...)
	require.ErrorContains(t, err, "the install failed")
}
