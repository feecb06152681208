package rollout_test

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/health"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/talostest"
)

func (f *fixture) removals(nodes ...*talostest.Node) (removals []rollout.Removal) {
	for _, n := range nodes {
		removals = append(removals, rollout.Removal{Machine: f.machine(n), Wipe: rollout.WipeState, Role: f.roles[n]})
	}

	return removals
}

func (f *fixture) reset(timeout time.Duration, removals ...rollout.Removal) (rollout.Report, error) {
	return f.Reset(f.t.Context(), rollout.ResetRequest{Removals: removals, Timeout: timeout})
}

func (f *fixture) resetEach(removals ...rollout.Removal) (err error) {
	var results []<-chan error

	for _, removal := range removals {
		results = append(results, background(func() error {
			_, err := f.reset(patience, removal)

			return err
		}))
	}

	for _, result := range results {
		err = errors.Join(err, <-result)
	}

	return err
}

func assertReset(t *testing.T, nodes ...*talostest.Node) {
	t.Helper()

	for _, n := range nodes {
		assert.True(t, n.InMaintenance(), n.Address())
		assert.True(t, n.Installed(), n.Address())
		assert.Equal(t, 1, n.Calls("Reset"), n.Address())
	}
}

func TestScalingDownAndThenDestroying(t *testing.T) {
	eachTalos(t, func(t *testing.T, f *fixture) {
		f.start(3, 1)

		require.NoError(t, f.resetEach(f.removals(f.controlPlanes[1:]...)...))
		assert.Equal(t, []string{f.controlPlanes[0].Address()}, f.EtcdMembers())
		require.NoError(t, f.waitReady(patience, health.Request{WaitFor: health.ReadyEtcd}))

		report, err := f.reset(patience, f.removals(f.all()...)...)
		require.NoError(t, err)
		assert.Equal(t, outcomes(rollout.Done, rollout.Done, rollout.Done, rollout.Done), report.Outcomes)
		assertReset(t, f.all()...)
	})
}

func TestAnEndpointIsResetAfterTheNodesBehindIt(t *testing.T) {
	t.Parallel()

	for _, each := range []bool{false, true} {
		f := newFixture(t)
		endpoint := f.boot(1, 0).controlPlanes[0]

		// These cannot be dialled at their own addresses.
		for _, role := range []machineconfig.Role{machineconfig.ControlPlane, machineconfig.ControlPlane, machineconfig.Worker} {
			f.add(role, talostest.NodeOptions{Config: f.config(role, ""), Listen: "127.0.0.1:0"})
		}

		nodes := f.start(0, 0).all()
		removals := f.removals(nodes...)

		for i, n := range nodes {
			removals[i].Machine = f.via(endpoint.Endpoint(), n.Address())
		}

		if each {
			require.NoError(t, f.resetEach(removals...))
		} else {
			_, err := f.reset(patience, removals...)
			require.NoError(t, err)
		}

		assertReset(t, nodes...)
	}
}

func TestANodeIsResetAlthoughItsEndpointIsGone(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 1)
	removal := f.removals(f.workers[0])[0]
	removal.Machine = f.via(f.controlPlanes[0].Endpoint(), f.workers[0].Address())
	f.controlPlanes[0].PowerOff()

	report, err := f.reset(patience, removal)
	require.NoError(t, err)
	assert.Equal(t, outcomes(rollout.Done), report.Outcomes)
	assertReset(t, f.workers...)
}

func TestABlankNodeThatOnlyItsEndpointReachesIsAssumedToBeWiped(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 0)
	hidden := f.add(machineconfig.Worker, talostest.NodeOptions{Listen: "127.0.0.1:0"})

	report, err := f.reset(patience, rollout.Removal{Machine: f.via(f.controlPlanes[0].Endpoint(), hidden.Address()), Wipe: rollout.WipeState})
	require.NoError(t, err)
	assert.Equal(t, outcomes(rollout.Done), report.Outcomes)
	require.Len(t, report.Warnings, 1)
	assert.Contains(t, report.Warnings[0], "is assumed to be wiped already")
	assert.Zero(t, hidden.Calls("Reset"))
}

func TestResetKeepsQuorumAndRemovesTheBrokenMember(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 3, 0)
	healthy, broken := f.controlPlanes[1], f.controlPlanes[2]
	broken.Inject(talostest.UnhealthyEtcd)

	report, err := f.reset(shortWait, f.removals(healthy)...)
	require.ErrorContains(t, err, "would lose quorum")
	require.ErrorContains(t, err, "reset_on_destroy = false")
	assert.Equal(t, outcomes(rollout.Untouched), report.Outcomes)

	_, err = f.reset(patience, f.removals(healthy, broken)...)
	require.NoError(t, err)
	assertReset(t, healthy, broken)
	assert.Equal(t, []string{f.controlPlanes[0].Address()}, f.EtcdMembers())
}

func TestABrokenMemberThatCannotListEtcdIsStillRemovedFromIt(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 3, 0)
	broken := f.controlPlanes[2]
	broken.Inject(talostest.UnhealthyEtcd)
	broken.OnCall(func(method string) {
		if method == "EtcdMemberList" {
			<-t.Context().Done()
		}
	})

	_, err := f.reset(patience, f.removals(broken)...)
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{f.controlPlanes[0].Address(), f.controlPlanes[1].Address()}, f.EtcdMembers())
}

func TestResetWithoutQuorumStrandsNoMember(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 2, 0)
	f.controlPlanes[0].Inject(talostest.UnhealthyEtcd)

	_, err := f.reset(3*shortWait, f.removals(f.controlPlanes[1])...)
	require.ErrorContains(t, err, "unable to leave etcd, which has no quorum")
	assert.Zero(t, calls("Reset", f.controlPlanes...))

	_, err = f.reset(patience, f.removals(f.controlPlanes...)...)
	require.NoError(t, err)
	assertReset(t, f.controlPlanes...)
}

func TestResetBeforeBootstrapAndOfTheSystemDisk(t *testing.T) {
	t.Parallel()

	f := newFixture(t).boot(2, 0)
	removals := f.removals(f.controlPlanes...)
	removals[1].Wipe = rollout.WipeSystemDisk
	f.controlPlanes[1].Inject(talostest.NeverReturns)

	report, err := f.reset(patience, removals...)
	require.NoError(t, err)
	assertReset(t, f.controlPlanes[0])
	assert.False(t, f.controlPlanes[1].Installed())
	require.Len(t, report.Warnings, 1)
	assert.Contains(t, report.Warnings[0], "went silent")
}

func TestAResetThatDidNotHappenIsAnError(t *testing.T) {
	t.Parallel()

	for want, harm := range map[string]func(*talostest.Node){
		"still unreachable":            (*talostest.Node).PowerOff,
		"not back in maintenance mode": func(n *talostest.Node) { n.Inject(talostest.NeverReturns) },
		"rebooted without being wiped": func(n *talostest.Node) {
			n.OnCall(func(method string) {
				if method == "Reset" {
					n.PowerOff()
					n.PowerOn()
				}
			})
		},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()

			f := newCluster(t, 1, 1)
			harm(f.workers[0])

			report, err := f.reset(shortWait, f.removals(f.all()...)...)
			require.ErrorContains(t, err, want)
			require.ErrorContains(t, err, "reset_on_destroy = false")
			assert.NotContains(t, report.Outcomes, rollout.Done)
			assert.Zero(t, f.controlPlanes[0].Calls("Reset"))
		})
	}
}

func TestANodeThatBootsFromUserDataAgainDoesNotStayAMember(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 3, 0)
	n := f.controlPlanes[2]
	userData := n.Config()

	n.Inject(talostest.NeverReturns)

	var report rollout.Report

	done := background(func() (err error) {
		report, err = f.reset(patience, f.removals(n)...)

		return err
	})

	f.await("the wipe", func() bool { return !n.Up() && !slices.Contains(f.EtcdMembers(), n.Address()) })
	require.NoError(t, n.SetConfig(userData))

	var membersAtSecondReset atomic.Int32

	n.OnCall(func(method string) {
		if method == "Reset" {
			membersAtSecondReset.Store(int32(len(f.EtcdMembers())))
		}
	})
	n.Heal()

	require.NoError(t, <-done)
	assert.EqualValues(t, 3, membersAtSecondReset.Load(), "it must not be reset while it joins")
	require.Len(t, report.Warnings, 1)
	assert.Contains(t, report.Warnings[0], "powered off")
	assert.False(t, n.Up())
	assert.Len(t, f.EtcdMembers(), 2)
}

func TestARemovalThatIsAKeptMachineIsSpared(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	n := f.add(machineconfig.ControlPlane, talostest.NodeOptions{Config: f.config(machineconfig.ControlPlane, ""), Listen: "127.0.0.1:0"})
	f.start(0, 0)

	forwarded, own := f.via(n.Endpoint(), ""), f.machine(n)

	for _, pair := range [][2]observe.Machine{{forwarded, own}, {own, forwarded}, {own, own}} {
		report, err := f.Reset(t.Context(), rollout.ResetRequest{
			Removals: []rollout.Removal{{Machine: pair[0], Wipe: rollout.WipeState}}, Staying: []rollout.Staying{{Machine: pair[1]}}, Timeout: patience,
		})
		require.NoError(t, err)
		assert.Equal(t, outcomes(rollout.Done), report.Outcomes)
		require.Len(t, report.Warnings, 1)
		assert.Contains(t, report.Warnings[0], "same machine")
	}

	assert.Zero(t, n.Calls("Reset"))
}

func TestOnlyItsOwnHardwareCountsAtAMaintenanceAddress(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 1)
	worker, stranger := f.workers[0], f.blank(machineconfig.Worker)
	worker.PowerOff()

	removal := f.removals(worker)[0]
	removal.Maintenance, removal.Hardware = f.machine(stranger).Target.Node, node.Hardware{UUID: worker.UUID(), MACs: []string{worker.MAC()}}

	change := f.firstConfigs(worker)[0]
	change.Machine = removal.Machine

	assert.Equal(t, node.OtherHardware, node.KindOf(observe.Observe(t.Context(), removal.Machine).Err))

	_, err := f.applyWhole(shortWait, change)
	require.ErrorContains(t, err, "other hardware")
	assert.Empty(t, stranger.Config())

	_, err = f.Reset(t.Context(), rollout.ResetRequest{Removals: []rollout.Removal{removal}, Timeout: shortWait})
	require.ErrorContains(t, err, "other hardware")

	removal.Hardware = node.Hardware{UUID: stranger.UUID(), MACs: []string{stranger.MAC()}}
	_, err = f.Reset(t.Context(), rollout.ResetRequest{Removals: []rollout.Removal{removal}, Timeout: shortWait})
	require.NoError(t, err)
}
