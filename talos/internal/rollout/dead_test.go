package rollout_test

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/health"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/plan"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/talostest"
)

func TestADeadControlPlaneIsSwappedInEitherOrder(t *testing.T) {
	t.Parallel()

	for _, order := range []string{"removal first", "successor first"} {
		t.Run(order, func(t *testing.T) {
			t.Parallel()

			f := newCluster(t, 3, 1)
			dead, successor := f.controlPlanes[0], f.blank(machineconfig.ControlPlane)
			f.kill(dead)

			// A destroy knows only its own node, and the control planes that the plan saw.
			_, _, err := f.Plan(t.Context(), plan.Intent{Wanted: []plan.Wanted{{Change: f.changes("", f.controlPlanes[1])[0], Role: machineconfig.ControlPlane}}})
			require.NoError(t, err)

			planned := f.SeenControlPlanes(t.Context())
			f.listDead(dead)
			f.AddPlannedControlPlanes(planned...)

			if order == "successor first" {
				f.mustApply(f.firstConfigs(successor)...)
				f.assertMembers(f.controlPlanes[1:]...)
			}

			report, err := f.reset(patience, f.removals(dead)...)
			require.NoError(t, err)
			assert.Equal(t, outcomes(rollout.Done), report.Outcomes)
			assert.Empty(t, report.Warnings)
			assert.NotContains(t, f.EtcdMembers(), dead.Address())

			f.mustApply(f.firstConfigs(successor)...)
			f.assertMembers(f.controlPlanes[1:]...)
			f.assertNodeObjects(append(f.controlPlanes[1:], f.workers...)...)

			// Discovery still has the dead one.
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()

			require.NoError(t, f.wait(ctx, health.Request{Machine: f.machine(successor), WaitFor: health.ReadyHealthy}))
		})
	}
}

func TestAListedNodeThatAnswersStopsEveryRemoval(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 3, 1)
	dead := f.controlPlanes[2]
	f.kill(dead)

	for _, alive := range []*talostest.Node{f.controlPlanes[1], f.workers[0]} {
		f.listDead(dead, alive)
		want := "node " + alive.Address() + ": is listed in dead_nodes, but it answers"

		_, _, err := f.Plan(t.Context(), plan.Intent{Holds: f.removals(f.controlPlanes[0])})
		require.ErrorContains(t, err, want)

		for _, removed := range []*talostest.Node{dead, alive} {
			report, err := f.Reset(t.Context(), rollout.ResetRequest{Removals: f.removals(removed), Staying: f.keptOf(f.controlPlanes[0])})
			require.ErrorContains(t, err, want)
			assert.Equal(t, outcomes(rollout.Untouched), report.Outcomes)
		}

		_, err = f.RemoveDead(t.Context(), f.machines(f.controlPlanes[0]), patience)
		require.ErrorContains(t, err, want)
	}

	f.assertMembers(f.controlPlanes...)
	f.assertNodeObjects(f.all()...)
	assert.Zero(t, calls("Reset", f.all()...))
}

func TestAListedWorkerThatAnswersAtAnotherAddressKeepsItsNode(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 1)
	removal := rollout.Removal{Machine: f.via("", f.ReserveAddress()), Role: machineconfig.Worker}
	removal.NodeID = f.mustApply(f.changes("", f.workers...)...).Findings[0].NodeID
	f.DeadNodes = []node.Address{removal.Target.Node}

	_, err := f.Reset(t.Context(), rollout.ResetRequest{Removals: []rollout.Removal{removal}, Staying: f.keptOf(f.controlPlanes...)})
	require.ErrorContains(t, err, "but it answers")
	f.assertNodeObjects(f.all()...)
}

func TestAMemberThatNothingHoldsIsWarnedOfUntilItIsListedAndRemoved(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 5, 1)
	alive, dead := f.controlPlanes[:3], slices.Concat(f.controlPlanes[3:], f.workers)
	observe := func() (pending []string, warnings string) {
		pending, lines := f.Cluster(f.credentials).ObserveDead(t.Context(), f.machine(alive[0]))

		return pending, strings.Join(lines, "\n")
	}

	pending, warnings := observe()
	assert.Empty(t, pending)
	assert.Empty(t, warnings)

	f.kill(dead...)
	f.listDead()

	pending, warnings = observe()
	assert.Empty(t, pending)
	assert.Contains(t, warnings, `add "`+dead[0].Address()+`" to the provider's dead_nodes`)
	assert.Contains(t, warnings, `add "`+dead[1].Address()+`" to the provider's dead_nodes`)

	f.listDead(dead...)

	pending, warnings = observe()
	assert.ElementsMatch(t, []string{dead[0].Address(), dead[1].Address(), dead[2].Address()}, pending)
	assert.Contains(t, warnings, dead[0].Address()+": is listed in dead_nodes, so the apply removes its etcd member and its Kubernetes Node")
	assert.Contains(t, warnings, dead[2].Address()+": is listed in dead_nodes, so the apply removes its Kubernetes Node")

	_, err := f.RemoveDead(t.Context(), f.machines(alive[0]), patience)
	require.NoError(t, err)
	f.assertMembers(alive...)
	f.assertNodeObjects(alive...)
	f.listDead(dead...)

	pending, warnings = observe()
	assert.Empty(t, pending)
	assert.Empty(t, warnings)
}

func TestADeadMemberIsFoundUnderItsOtherAddresses(t *testing.T) {
	t.Parallel()

	for _, name := range []string{"a second address", "behind NAT"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()

			f := newFixture(t).boot(2, 0)
			public := f.ReserveAddress()
			options := talostest.NodeOptions{Config: f.config(machineconfig.ControlPlane, ""), ExtraAddresses: []string{public}}

			if name == "behind NAT" {
				options.Listen = "127.0.0.1:0"
			}

			dead := f.add(machineconfig.ControlPlane, options)
			f.start(0, 0)

			removal := rollout.Removal{Machine: f.via("", public), Role: machineconfig.ControlPlane}
			if name == "behind NAT" {
				removal.Machine = f.via("", dead.Endpoint())
				removal.NodeID = f.mustApply(rollout.Change{Machine: removal.Machine, Config: dead.Config()}).Findings[0].NodeID
			}

			f.kill(dead)
			f.DeadNodes = []node.Address{removal.Target.Node}

			_, err := f.Reset(t.Context(), rollout.ResetRequest{Removals: []rollout.Removal{removal}, Endpoints: []node.Address{f.machine(f.controlPlanes[0]).Target.Node}})
			require.NoError(t, err)
			f.assertMembers(f.controlPlanes[:2]...)
			f.assertNodeObjects(f.controlPlanes[:2]...)
		})
	}
}

func TestANewMachineAtADeadAddressJoinsAndKeepsItsNode(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 3, 0)
	n := f.controlPlanes[2]
	n.Wipe()
	require.NoError(t, f.Settle())
	f.listDead(n)

	change := f.change(n, "machine: {network: {hostname: successor}}", rollout.ModeAuto)
	change.Insecure = true
	f.mustApply(change)
	f.assertMembers(f.controlPlanes...)
	assert.Len(t, f.EtcdVoters(), 3)

	_, err := f.RemoveDead(t.Context(), f.machines(f.controlPlanes[0]), patience)
	require.NoError(t, err)
	f.assertMembers(f.controlPlanes...)
	f.assertNodeObjects(f.controlPlanes...)
}

// joinSlowly adds a control plane that has a member and never gets its data.
func (f *fixture) joinSlowly() *talostest.Node {
	members := len(f.EtcdMembers())
	n := f.add(machineconfig.ControlPlane, talostest.NodeOptions{Config: f.config(machineconfig.ControlPlane, ""), DataDelay: time.Hour})
	f.await("its member", func() bool { return len(f.EtcdMembers()) > members })

	return n
}

func TestALearnerThatNeverStartedGoesOnlyIfItWasThereBeforeTheMachine(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 2, 0)
	joiner := f.joinSlowly()
	f.listDead(joiner)

	warnings, err := f.RemoveDead(t.Context(), f.machines(f.controlPlanes[0]), patience)
	require.NoError(t, err)
	assert.Contains(t, strings.Join(warnings, "\n"), "may have just added it")
	assert.Len(t, f.EtcdMembers(), 3)

	successor := joiner.Replace(talostest.NodeOptions{})
	f.roles[successor] = machineconfig.ControlPlane
	f.listDead(successor)

	_, err = f.Apply(t.Context(), rollout.Request{Changes: f.firstConfigs(successor), Endpoints: f.addresses(f.controlPlanes[0])})
	require.NoError(t, err)
	f.assertNodeObjects(f.controlPlanes[0], f.controlPlanes[1], successor)
	assert.Len(t, f.EtcdVoters(), 3)
}

func TestASuccessorFromUserDataKeepsItsMemberAlsoWhileItIsSilent(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 3, 0)
	successor := f.controlPlanes[2].Replace(talostest.NodeOptions{Config: f.config(machineconfig.ControlPlane, "")})
	require.NoError(t, f.Settle())
	f.listDead(successor)

	sweep := func() {
		_, err := f.RemoveDead(t.Context(), f.machines(f.controlPlanes[0]), patience)
		require.NoError(t, err)
		require.NoError(t, f.Settle())
	}

	sweep()
	sweep()
	require.NoError(t, f.Cluster(f.credentials).CheckDead(t.Context(), f.machine(f.controlPlanes[0])))

	successor.PowerOff()
	sweep()
	assert.Len(t, f.EtcdVoters(), 3)
	f.assertNodeObjects(f.controlPlanes[0], f.controlPlanes[1], successor)
}

func TestAWorkerAtADeadControlPlanesAddressDoesNotShieldItsMember(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 3, 0)
	worker := f.controlPlanes[2].Replace(talostest.NodeOptions{})
	f.roles[worker] = machineconfig.Worker
	f.listDead(worker)

	f.mustApply(f.firstConfigs(worker)...)
	require.NoError(t, f.Settle())
	require.Len(t, f.EtcdMembers(), 3, "the install knows no control plane")

	_, err := f.RemoveDead(t.Context(), f.machines(f.controlPlanes[0]), patience)
	require.NoError(t, err)
	f.assertMembers(f.controlPlanes[:2]...)
	f.assertNodeObjects(f.controlPlanes[0], f.controlPlanes[1], worker)
}

func TestAListedMachineThatRepliesAndThenStallsIsNotTakenForDead(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 3, 0)
	n := f.controlPlanes[2]
	f.listDead(n)

	n.OnCall(func(method string) {
		if method == "ServiceList" {
			n.Inject(talostest.Hang)
		}
	})

	_, err := f.RemoveDead(t.Context(), f.machines(f.controlPlanes[0]), shortWait)
	require.ErrorContains(t, err, "slow to answer")
	f.assertMembers(f.controlPlanes...)
}

func TestARestoreDeletesOnlyTheNodesOfMachinesThatWereWiped(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 2)
	named := f.add(machineconfig.Worker, talostest.NodeOptions{Config: f.config(machineconfig.Worker, ""), Hostname: "fixed"})
	require.NoError(t, f.Settle())

	n, off, blank := f.controlPlanes[0], f.workers[0], f.workers[1]
	request := rollout.BootstrapRequest{Machine: f.machine(n), RecoverFrom: filepath.Join(t.TempDir(), "etcd.snapshot"), Timeout: patience}

	client, err := node.Dial(request.Target, f.credentials)
	require.NoError(t, err)

	defer client.Close()

	_, err = client.SaveSnapshot(t.Context(), request.RecoverFrom, nil)
	require.NoError(t, err)

	off.PowerOff()
	blank.Wipe()
	named.Wipe()
	n.Wipe()
	f.mustApply(f.firstConfigs(n)...)

	warnings, err := f.Bootstrap(t.Context(), request)
	require.NoError(t, err)
	assert.Empty(t, warnings)
	f.assertNodeObjects(n, off, named)
}

func TestWithoutQuorumADeadMemberStaysUnlessTheWholeClusterGoes(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 3, 0)
	dead := f.controlPlanes[1:]
	f.kill(dead...)

	_, err := f.Reset(t.Context(), rollout.ResetRequest{Removals: f.removals(dead...), Staying: f.keptOf(f.controlPlanes[0]), Timeout: 3 * shortWait})
	require.ErrorContains(t, err, "etcd has no quorum")
	require.ErrorContains(t, err, "restore a snapshot")

	f.listDead(dead...)

	_, err = f.reset(patience, f.removals(f.controlPlanes...)...)
	require.NoError(t, err)
	assertReset(t, f.controlPlanes[0])
}

func TestABootstrapWaitsForNoDeadNodeButStillAsksIt(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 0)
	old := f.controlPlanes[0]
	fresh := f.unjoined()

	f.listDead(old)
	require.Error(t, f.bootstrap(shortWait, fresh))

	f.kill(old)
	f.listDead()
	require.ErrorContains(t, f.bootstrap(shortWait, fresh), "list it in the provider's dead_nodes")
	assert.Zero(t, fresh.Calls("Bootstrap"))

	f.listDead(old)
	require.NoError(t, f.bootstrap(patience, fresh))
	assert.Equal(t, 1, fresh.Calls("Bootstrap"))
}

func TestANodeThatNeverGotAConfigIsNotWaitedFor(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 1)
	f.blank(machineconfig.Worker).PowerOff()
	slices.Reverse(f.workers)

	removals := f.removals(f.workers...)
	removals[0].Unconfigured, removals[1].Unconfigured = true, true

	report, err := f.reset(patience, removals...)
	require.NoError(t, err)
	assert.Equal(t, []string{"node " + f.workers[0].Address() + ": was not reset, because it has never been seen with a config"}, report.Warnings)
	assertReset(t, f.workers[1])
}

func TestADeadMemberIsNoCopyOfEtcd(t *testing.T) {
	t.Parallel()

	for _, alive := range []int{2, 1} {
		f := newCluster(t, 3, 1)
		f.kill(f.controlPlanes[alive:]...)

		_, _, err := f.Plan(t.Context(), plan.Intent{Wanted: []plan.Wanted{{Change: f.changes("", f.workers...)[0], Role: machineconfig.Worker}}})
		require.NoError(t, err)

		_, _, err = f.Plan(t.Context(), plan.Intent{Releases: f.removals(f.controlPlanes...)})
		require.ErrorContains(t, err, "would wipe etcd's last copy")
	}
}
