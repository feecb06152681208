package talostest_test

import (
	"strings"
	"testing"
	"time"

	"github.com/cosi-project/runtime/pkg/state"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	"terraform-provider-talos/talos/talostest"
)

func TestFirstConfigInstallsAndReboots(t *testing.T) {
	t.Parallel()

	for version, reported := range map[string]string{"v1.12.6": "REBOOT", "v1.13.9": "NO_REBOOT", "v1.14.0": "NO_REBOOT"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()

			f := newFixture(t)
			n := f.boot("", version)
			require.True(t, n.InMaintenance())

			reply, err := f.apply(f.insecure(n), auto, f.controlPlane)
			require.NoError(t, err)
			assert.Equal(t, reported, reply.GetMode().String())

			f.settle()
			assert.Equal(t, 1, n.Reboots())

			active, err := f.readConfig(f.admin(n), "v1alpha1")
			require.NoError(t, err)
			assert.Equal(t, f.controlPlane, active)

			_, err = f.insecure(n).Version(f.ctx)
			assert.Error(t, err)
		})
	}
}

func TestFailedInstallIsNotInTheReply(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	n := f.boot("", "")
	n.Inject(talostest.InstallerFails)

	_, err := f.apply(f.insecure(n), auto, f.controlPlane)
	require.NoError(t, err)
	f.settle()
	assert.True(t, n.InMaintenance())
}

func TestMaintenanceModeByVersion(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	old, current := f.boot("", "v1.12.6"), f.boot("", "v1.13.9")

	_, err := f.insecure(old).Version(f.ctx)
	requireStatus(t, err, codes.Unimplemented, "maintenance mode")
	_, err = f.apply(f.insecure(old), staged, f.controlPlane)
	requireStatus(t, err, codes.Unimplemented, "not supported in maintenance mode")
	requireStatus(t, f.insecure(old).Reboot(f.ctx), codes.Unimplemented, "Reboot")

	_, err = f.insecure(current).Version(f.ctx)
	require.NoError(t, err)
	requireStatus(t, f.insecure(current).Reboot(f.ctx), codes.PermissionDenied, "not authorized")
	_, err = f.readConfig(f.insecure(current), "v1alpha1")
	requireStatus(t, err, codes.PermissionDenied, "not authorized")

	_, err = f.apply(f.insecure(current), staged, f.controlPlane)
	require.NoError(t, err)
	f.settle()
	assert.True(t, current.InMaintenance())
}

func TestUnsetModeRebootsAndDropsTheConnection(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	n := f.Add(talostest.NodeOptions{Config: f.controlPlane, RebootTime: time.Hour})
	c := f.admin(n)
	before := f.bootID(c)

	reply, err := f.send(c, &machine.ApplyConfigurationRequest{Data: []byte(f.controlPlane)})
	require.NoError(t, err)
	assert.Equal(t, "Applied configuration with a reboot", reply.GetModeDetails())

	require.Eventually(t, func() bool { return !n.Up() }, patience, tick)

	_, err = c.Version(f.ctx)
	requireStatus(t, err, codes.Unavailable, "")

	n.PowerOn()
	assert.NotEqual(t, before, f.bootID(f.admin(n)))
}

func TestTheOldBootReportsReadyWhileItStops(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	n := f.Add(talostest.NodeOptions{Config: f.controlPlane, RebootTime: time.Hour})
	c := f.admin(n)

	events := make(chan client.EventResult, 100)
	require.NoError(t, c.EventsWatchV2(f.ctx, events))
	require.NoError(t, c.Reboot(f.ctx))

	for result := range events {
		require.NoError(t, result.Error)

		if status, ok := result.Event.Payload.(*machine.MachineStatusEvent); ok {
			assert.Equal(t, machine.MachineStatusEvent_REBOOTING, status.GetStage())
			assert.True(t, status.GetStatus().GetReady(), "conditions count only while booting or running")

			break
		}
	}
}

func TestRebootDecision(t *testing.T) {
	t.Parallel()

	for _, tc := range []struct{ version, patch, mode string }{
		{"v1.13.9", livePatch, "NO_REBOOT"},
		{"v1.13.9", rebootPatch, "REBOOT"},
		{"v1.13.9", "cluster: {allowSchedulingOnControlPlanes: true}", "NO_REBOOT"},
		{"v1.13.9", "machine: {features: {kubePrism: {port: 7446}}}", "NO_REBOOT"},
		{"v1.13.9", "machine: {features: {diskQuotaSupport: false}}", "REBOOT"},
		{"v1.13.9", "{apiVersion: v1alpha1, kind: KmsgLogConfig, name: a, url: 'udp://127.0.0.1:9'}", "NO_REBOOT"},
		{"v1.8.0", "machine: {nodeAnnotations: {a: b}}", "NO_REBOOT"},
		{"v1.7.0", "machine: {nodeAnnotations: {a: b}}", "REBOOT"},
		{"v1.14.0", rebootPatch, "NO_REBOOT"},
	} {
		f := newFixture(t)
		n := f.boot(f.controlPlane, tc.version)
		next := f.patched(f.controlPlane, tc.patch)

		assert.Equal(t, tc.mode, f.mustApply(n, auto, next).GetMode().String(), tc)
		f.settle()
		assert.Equal(t, next, n.Config(), tc)
		assert.Equal(t, tc.mode == "REBOOT", n.Reboots() == 1, tc)
	}
}

func TestDiffsExposeSecrets(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	n := f.boot(f.controlPlane, "")
	c, next := f.admin(n), f.patched(f.controlPlane, rebootPatch)

	_, err := f.apply(c, noReboot, next)
	requireStatus(t, err, codes.InvalidArgument, "can't be applied in immediate mode")
	require.ErrorContains(t, err, "hunter2")

	reply, err := f.send(c, &machine.ApplyConfigurationRequest{Mode: auto, DryRun: true, Data: []byte(next)})
	require.NoError(t, err)
	assert.Contains(t, reply.GetModeDetails(), "with a reboot (skipped in dry-run).\nConfig diff:")
	assert.Contains(t, reply.GetModeDetails(), "hunter2")
	assert.Equal(t, f.controlPlane, n.Config())
	assert.Equal(t, []int{1, 1}, []int{n.Calls("ApplyConfiguration"), n.Calls("ApplyConfiguration/dry-run")})

	reply, err = f.apply(c, auto, next)
	require.NoError(t, err)
	assert.Contains(t, reply.GetModeDetails(), "hunter2")
}

func TestInvalidConfigsAndWarnings(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	c := f.admin(f.boot(f.controlPlane, "v1.12.6"))

	for text, cfg := range map[string]string{
		"unknown keys":             strings.Replace(f.controlPlane, "machine:\n", "machine:\n    nonsense: 1\n", 1),
		"not registered":           f.controlPlane + "---\n{apiVersion: v1alpha1, kind: FutureConfig}\n",
		"doesn't contain v1alpha1": "{apiVersion: v1alpha1, kind: KmsgLogConfig, name: a, url: 'udp://127.0.0.1:9'}",
		"too new":                  strings.ReplaceAll(f.controlPlane, "v1.34.3", "v1.36.3"),
		"too old":                  strings.ReplaceAll(f.controlPlane, "v1.34.3", "v1.24.0"),
	} {
		_, err := f.apply(c, auto, cfg)
		requireStatus(t, err, codes.InvalidArgument, text)
	}

	_, err := f.apply(f.insecure(f.boot("", "")), auto, f.patched(f.controlPlane, "machine: {install: {diskSelector: {model: absent}}}"))
	requireStatus(t, err, codes.InvalidArgument, "no disks matched the expression")

	deprecated := f.patched(f.controlPlane, "machine: {install: {extensions: [{image: example}]}}")
	reply, err := f.send(c, &machine.ApplyConfigurationRequest{Mode: auto, DryRun: true, Data: []byte(deprecated)})
	require.NoError(t, err)
	assert.Empty(t, reply.GetWarnings())

	reply, err = f.apply(c, auto, deprecated)
	require.NoError(t, err)
	assert.Contains(t, strings.Join(reply.GetWarnings(), "\n"), "extensions is deprecated")
}

func TestStagedConfigWaitsForAReboot(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	n := f.boot(f.controlPlane, "")
	next := "# kept as sent\n" + f.patched(f.controlPlane, rebootPatch)

	f.mustApply(n, staged, next)
	assert.Equal(t, []string{f.controlPlane, next}, []string{n.Config(), n.StagedConfig()})

	persistent, err := f.readConfig(f.admin(n), "persistent")
	require.NoError(t, err)
	assert.Equal(t, next, persistent)

	require.NoError(t, f.admin(n).Reboot(f.ctx))
	f.settle()
	assert.Equal(t, []string{next, ""}, []string{n.Config(), n.StagedConfig()})

	_, err = f.readConfig(f.admin(n), "persistent")
	assert.True(t, state.IsNotFoundError(err), err)
}

func TestTryRevertsAnUnreachableNode(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	n := f.boot(f.controlPlane, "")
	n.UnreachableWhen(func(cfg string) bool { return strings.Contains(cfg, "swappiness") })

	reply, err := f.send(f.admin(n), &machine.ApplyConfigurationRequest{
		Mode: try, Data: []byte(f.patched(f.controlPlane, livePatch)), TryModeTimeout: durationpb.New(100 * time.Millisecond),
	})
	require.NoError(t, err)
	assert.Contains(t, reply.GetModeDetails(), "reverted back in 100ms")

	require.Eventually(t, func() bool { return n.Config() == f.controlPlane }, patience, tick)

	_, err = f.admin(n).Version(f.ctx)
	assert.NoError(t, err)
}

func TestADryRunCancelsTheRevertButSavesNothing(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	cancelled, control := f.boot(f.controlPlane, ""), f.boot(f.controlPlane, "")
	c, next := f.admin(cancelled), f.patched(f.controlPlane, livePatch)
	trial := &machine.ApplyConfigurationRequest{Mode: try, Data: []byte(next), TryModeTimeout: durationpb.New(5 * time.Second)}

	_, err := f.send(c, trial)
	require.NoError(t, err)
	_, err = f.send(c, &machine.ApplyConfigurationRequest{Mode: auto, DryRun: true, Data: []byte("invalid")})
	require.Error(t, err)
	_, err = f.send(f.admin(control), trial)
	require.NoError(t, err)

	require.Eventually(t, func() bool { return control.Config() == f.controlPlane }, patience, tick)
	assert.Equal(t, next, cancelled.Config())

	cancelled.PowerOff()
	cancelled.PowerOn()
	assert.Equal(t, f.controlPlane, cancelled.Config())
}

func TestTalos114(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	n := f.boot(f.controlPlane, "v1.14.0")

	_, err := f.apply(f.admin(n), machine.ApplyConfigurationRequest_REBOOT, f.controlPlane)
	requireStatus(t, err, codes.Unimplemented, "REBOOT mode is not supported")

	future := f.controlPlane + "---\napiVersion: v1alpha1\nkind: SysctlConfig\n"
	f.mustApply(n, auto, future)
	assert.Equal(t, future, n.Config())

	_, err = f.readConfig(f.admin(n), "v1alpha1")
	assert.ErrorContains(t, err, "not registered")
}

func TestDroppedReplyStillApplies(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	n := f.boot(f.controlPlane, "")
	next := f.patched(f.controlPlane, livePatch)
	n.Inject(talostest.DropApplyReply)

	_, err := f.apply(f.admin(n), auto, next)
	requireStatus(t, err, codes.Unavailable, "")
	assert.Equal(t, next, n.Config())
}

func TestSetConfigKeepsUnknownKeys(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	n := f.boot("", "")
	edited := strings.Replace(f.controlPlane, "machine:\n", "machine:\n    fromTheFuture: 1\n", 1)

	require.NoError(t, n.SetConfig(edited))
	assert.Equal(t, edited, n.Config())

	_, err := f.admin(n).Version(f.ctx)
	require.NoError(t, err)

	for _, broken := range []string{"{", "machine: hunter2", "{version: v1alpha1, machine: {type: controlplane}, cluster: {}}"} {
		err = n.SetConfig(broken)
		require.Error(t, err, broken)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
