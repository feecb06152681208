package rollout_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/preflight"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/talostest"
)

func (f *fixture) joiner(joinTime time.Duration) *talostest.Node {
	return f.add(machineconfig.ControlPlane, talostest.NodeOptions{Config: f.config(machineconfig.ControlPlane, ""), JoinTime: joinTime})
}

func (f *fixture) upgrade(n *talostest.Node, version string, timeout time.Duration) error {
	image, err := node.ParseImage("ghcr.io/siderolabs/installer:" + version)
	require.NoError(f.t, err)

	_, _, err = f.Upgrade(f.t.Context(), rollout.UpgradeRequest{Upgrade: preflight.Upgrade{Machine: f.running(n, image)}, Timeout: timeout})

	return err
}

func TestABootstrapAndUpgradesInOneRunEndWithThreeVoters(t *testing.T) {
	t.Parallel()

	for from, to := range map[string]string{"v1.12.6": "v1.12.11", "v1.13.8": "v1.13.9"} {
		t.Run(from, func(t *testing.T) {
			t.Parallel()

			f := newFixture(t)
			f.talos = from

			for range 3 {
				f.joiner(2 * time.Second)
			}

			_, err := f.Bootstrap(t.Context(), rollout.BootstrapRequest{Machine: f.machine(f.controlPlanes[0])})
			require.NoError(t, err)

			var upgrades []<-chan error
			for _, n := range f.controlPlanes {
				upgrades = append(upgrades, background(func() error { return f.upgrade(n, to, 30*time.Second) }))
			}

			for _, upgrade := range upgrades {
				require.NoError(t, <-upgrade)
			}

			require.NoError(t, f.Settle())
			assert.Len(t, f.EtcdVoters(), 3)
		})
	}
}

func TestANodeThatJoinsWhileItInstallsIsNotRebootedAsALearner(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	founder := f.boot(1, 0).controlPlanes[0]
	n := f.add(machineconfig.ControlPlane, talostest.NodeOptions{
		Config: f.config(machineconfig.ControlPlane, ""), Version: "v1.13.8", JoinTime: 3 * time.Second, InstallTime: 1500 * time.Millisecond,
	})

	upgrade := background(func() error { return f.upgrade(n, "v1.13.9", 30*time.Second) })

	f.await("the installer", func() bool { return n.Calls("LifecycleService/Upgrade") > 0 })

	byHand, err := node.Dial(f.machine(founder).Target, f.credentials)
	require.NoError(t, err)

	defer byHand.Close()

	require.NoError(t, byHand.Bootstrap(t.Context(), false))
	require.NoError(t, <-upgrade)
	require.NoError(t, f.Settle())
	assert.Len(t, f.EtcdVoters(), 2)
}

func TestALearnerIsNotRebootedAndItsCureIsNamed(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 0)
	n := f.joiner(time.Hour)
	f.await("the learner", n.HasEtcdData)

	_, err := f.applyWhole(2*shortWait, f.change(n, rebootPatch, rollout.ModeAuto))
	require.ErrorContains(t, err, "learner")
	require.ErrorContains(t, err, "talosctl reset")
	assert.Zero(t, n.Reboots())

	// A change that needs no reboot may be what lets it catch up.
	_, err = f.applyWhole(3*shortWait, f.change(n, networkPatch, rollout.ModeAuto))
	require.ErrorContains(t, err, "still without a vote in etcd")
	f.assertHave(networkPatch, n)
}

func TestAnUpgradeBeforeBootstrapNeedsNoEtcd(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	f.talos = "v1.12.6"
	n := f.boot(1, 0).controlPlanes[0]

	require.NoError(t, f.upgrade(n, "v1.12.11", 20*time.Second))
	assert.Equal(t, "v1.12.11", n.Version())

	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()

	_, err := f.Bootstrap(ctx, rollout.BootstrapRequest{Machine: f.machine(n)})
	require.NoError(t, err)
}

func TestTheLastMemberLeavesWhenItsSuccessorGetsItsVoteDuringTheCheck(t *testing.T) {
	t.Parallel()

	for held := range 4 {
		t.Run(fmt.Sprintf("before member list %d", held+1), func(t *testing.T) {
			t.Parallel()

			f := newCluster(t, 1, 0)
			old, successor := f.controlPlanes[0], f.joiner(time.Second)
			f.await("the learner", successor.HasEtcdData)

			old.OnCall(func(method string) {
				if method == "EtcdMemberList" && old.Calls(method) == held+1 {
					assert.NoError(t, f.Settle())
				}
			})

			_, err := f.Reset(t.Context(), rollout.ResetRequest{
				Removals: f.removals(old), Staying: []rollout.Staying{{Machine: f.machine(successor), Role: machineconfig.ControlPlane}}, Timeout: patience,
			})
			require.NoError(t, err)
			assert.Equal(t, []string{successor.Address()}, f.EtcdMembers())
		})
	}
}

func TestOneOfTwoVotersIsNotRebootedWhileAThirdIsAboutToJoin(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 2, 0)
	third := f.add(machineconfig.ControlPlane, talostest.NodeOptions{InstallTime: 3 * time.Second})
	install := background(func() error {
		_, err := f.applyWhole(patience, append(f.firstConfigs(third), f.changes("", f.controlPlanes[:2]...)...)...)

		return err
	})

	f.await("the config", func() bool { return third.Config() != "" })

	report, err := f.Reboot(t.Context(), rollout.RebootRequest{Machine: f.machine(f.controlPlanes[0]), Timeout: patience})
	require.NoError(t, err)
	require.NoError(t, <-install)
	assert.Empty(t, report.Warnings)
}

func TestAThirdControlPlaneCountsThoughTheRunOnlyRebootsIt(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 2, 0)
	first, second, third := f.controlPlanes[0], f.controlPlanes[1], f.unjoined()

	reboot := func(n *talostest.Node) (rollout.Report, error) {
		return f.Reboot(t.Context(), rollout.RebootRequest{Machine: f.machine(n), Timeout: patience})
	}

	_, err := reboot(first)
	require.NoError(t, err)
	f.ResetCounters()

	joiner := background(func() error {
		_, failure := reboot(third)

		return failure
	})
	f.await("the rules to look at the third", func() bool { return third.Calls("ServiceList") > 0 })

	// It joins only if the run, having seen two voters, comes back to look again.
	second.OnCall(func(string) {
		if second.Calls("EtcdStatus") > 1 {
			third.Heal()
		}
	})

	report, err := reboot(second)
	require.NoError(t, err)
	require.NoError(t, <-joiner)
	assert.Empty(t, report.Warnings)
}
