package rollout_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/talostest"
)

func TestFirstInstallsRunInParallelAndIgnoreTheMode(t *testing.T) {
	eachTalos(t, func(t *testing.T, f *fixture) {
		nodes := []*talostest.Node{f.blank(machineconfig.ControlPlane), f.blank(machineconfig.ControlPlane), f.blank(machineconfig.Worker)}
		meet(t, "ApplyConfiguration", 3, nodes...)

		changes := f.firstConfigs(nodes...)
		changes[0].Mode, changes[1].Mode = rollout.ModeStaged, rollout.ModeTry
		changes[2].Fingerprints = []string{nodes[2].Fingerprint()}

		assert.Equal(t, outcomes(rollout.Done, rollout.Done, rollout.Done), f.mustApply(changes...).Outcomes)
		require.NoError(t, f.Settle())
		f.assertHave("", nodes...)

		f.mustApply(changes...)
		assert.Equal(t, 3, calls("ApplyConfiguration", nodes...), "a configured node gets no first config")
	})
}

func TestAWorkerInstallsWithoutAControlPlane(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	sure, unsure := f.blank(machineconfig.Worker), f.blank(machineconfig.Worker)
	unsure.Inject(talostest.DropApplyReply)

	// Through 1.12 an installing node does not listen.
	report := f.mustApply(f.firstConfigs(sure, unsure)...)
	assert.Equal(t, outcomes(rollout.Assumed, rollout.Assumed), report.Outcomes)
	assert.Equal(t, 2, calls("ApplyConfiguration", sure, unsure))
	f.assertHave("", sure, unsure)
}

func TestAFailedInstallDoesNotStopTheOthers(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	dead, failing, dropping := f.blank(machineconfig.ControlPlane), f.blank(machineconfig.ControlPlane), f.blank(machineconfig.ControlPlane)
	dead.PowerOff()
	failing.Inject(talostest.InstallerFails)
	dropping.Inject(talostest.DropApplyReply)

	report, err := f.applyWhole(2*shortWait, f.firstConfigs(dead, failing, dropping)...)
	require.ErrorContains(t, err, "node "+dead.Address()+": still unreachable")
	require.ErrorContains(t, err, "install_disk")
	assert.Equal(t, outcomes(rollout.Untouched, rollout.Uncertain, rollout.Done), report.Outcomes)
	assert.Equal(t, 1, dropping.Calls("ApplyConfiguration"))

	f.mustApply(f.changes(livePatch, dropping)...)
}

func TestAWrongFingerprintSendsNothing(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	n := f.blank(machineconfig.ControlPlane)

	change := f.firstConfigs(n)[0]
	change.Fingerprints = []string{n.Fingerprint()}
	n.RotateFingerprint()

	_, err := f.applyWhole(patience, change)
	assert.Equal(t, node.WrongFingerprint, node.KindOf(err), err)
	assert.Zero(t, n.Calls("ApplyConfiguration"))
}

func TestAFirstConfigGoesToItsOwnMachineOnly(t *testing.T) {
	t.Parallel()

	t.Run("the endpoint is another machine in maintenance mode", func(t *testing.T) {
		t.Parallel()

		f := newFixture(t)
		endpoint, n := f.blank(machineconfig.ControlPlane), f.blank(machineconfig.ControlPlane)
		change := f.firstConfigs(n)[0]
		change.Machine = f.via(endpoint.Endpoint(), n.Address())

		n.PowerOff()

		_, err := f.applyWhole(shortWait, change)
		require.ErrorContains(t, err, "is not this node")

		n.PowerOn()
		f.mustApply(change)
		f.assertHave("", n)
		assert.Zero(t, endpoint.Calls("ApplyConfiguration"))
	})

	t.Run("the endpoint is a configured control plane", func(t *testing.T) {
		t.Parallel()

		f := newCluster(t, 1, 0)
		n := f.blank(machineconfig.Worker)
		change := f.firstConfigs(n)[0]
		change.Machine = f.via(f.controlPlanes[0].Endpoint(), n.Address())

		f.mustApply(change)
		f.assertHave("", n)
		assert.Zero(t, f.controlPlanes[0].Calls("ApplyConfiguration"))
	})

	t.Run("the endpoint is a port forward to the machine", func(t *testing.T) {
		t.Parallel()

		f := newFixture(t)
		n := f.add(machineconfig.ControlPlane, talostest.NodeOptions{Listen: "127.0.0.1:0"})

		f.mustApply(f.firstConfigs(n)...)
		f.mustApply(f.changes(livePatch, n)...)
		f.assertHave(livePatch, n)
	})
}

func TestANodeThatBootsFromUserData(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 3)
	same, other, absent, blank := f.workers[0], f.workers[1], f.workers[2], f.blank(machineconfig.Worker)
	absent.PowerOff()

	changes := append(f.changes("", same, absent, blank), f.changes(livePatch, other)...)
	for i := range changes {
		changes[i].MayBeAbsent = true
	}

	warnings, err := f.preview(changes)
	require.NoError(t, err)
	require.Len(t, warnings, 2)
	assert.Contains(t, warnings[0], absent.Address()+": whatever it runs will be overwritten, and it may reboot; it could not be asked")
	assert.Contains(t, warnings[1], other.Address()+": runs another config, and these paths will change: machine.nodeLabels")

	report, err := f.applyWhole(patience, changes...)
	require.ErrorContains(t, err, "node "+blank.Address()+": still in maintenance mode after 5s; give it a config, or set insecure = true")
	assert.Equal(t, outcomes(rollout.Done, rollout.Assumed, rollout.Untouched, rollout.Done), report.Outcomes)
	require.Len(t, report.Warnings, 1)
	assert.Contains(t, report.Warnings[0], absent.Address())
	assert.Equal(t, 1, calls("ApplyConfiguration", f.all()...))
}
