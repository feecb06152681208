package rollout_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/talostest"
)

func TestTheRulesHoldWhileAPeerCannotBeCountedOn(t *testing.T) {
	t.Parallel()

	for name, harm := range map[string]func(*talostest.Node){
		"off":       (*talostest.Node).PowerOff,
		"wiped":     (*talostest.Node).Wipe,
		"unhealthy": func(n *talostest.Node) { n.Inject(talostest.UnhealthyEtcd) },
		"silent":    func(n *talostest.Node) { n.Inject(talostest.Hang) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()

			f := newCluster(t, 3, 0)
			n, peer := f.controlPlanes[0], f.controlPlanes[2]
			harm(peer)

			report, err := f.applyWhole(shortWait, f.changes(rebootPatch, n)...)
			require.ErrorContains(t, err, peer.Address()+") is ")
			require.ErrorContains(t, err, "etcd would lose quorum without "+described(n))
			assert.Equal(t, outcomes(rollout.Untouched), report.Outcomes)

			// A refusal is no failure, and a harmless change is held by nothing.
			f.mustApply(f.changes(livePatch, n)...)
			assert.Zero(t, n.Reboots())
		})
	}
}

func TestTheRulesCoverNetworkAndEtcdChanges(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 3, 0)
	f.controlPlanes[2].PowerOff()

	n := f.controlPlanes[0]
	link := f.change(n, "", rollout.ModeAuto)
	link.Config += "---\napiVersion: v1alpha1\nkind: LinkConfig\nname: eth0\nmtu: 1400\n"

	for _, err := range f.applyEach(t.Context(), shortWait, link,
		f.change(n, networkPatch, rollout.ModeNoReboot),
		f.change(n, networkPatch, rollout.ModeTry),
		f.change(n, "cluster: {etcd: {extraArgs: {election-timeout: '5000'}}}", rollout.ModeAuto),
	) {
		require.ErrorContains(t, err, "would lose quorum")
	}

	f.mustApply(f.change(n, networkPatch, rollout.ModeStaged))
	assert.Equal(t, 1, n.Calls("ApplyConfiguration"))
}

func TestTheRulesCountNoPeerThatIsOnItsWayDown(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	slow := f.add(machineconfig.ControlPlane, talostest.NodeOptions{Config: f.config(machineconfig.ControlPlane, ""), RebootTime: shortWait})
	f.start(2, 0)

	// Two runs share no lock.
	changes := f.changes(rebootPatch, f.controlPlanes...)
	other := background(func() error {
		_, err := newRun(t, 1).Apply(t.Context(), rollout.Request{Changes: changes[:1], Timeout: patience})

		return err
	})

	f.await("the first reboot", func() bool { return slow.Reboots() == 1 })
	f.mustApply(changes[1])
	require.NoError(t, <-other)
	assert.Equal(t, 1, f.MaxControlPlanesDown())
}

func TestTheBrokenNodesRepairGetsThrough(t *testing.T) {
	t.Parallel()

	for name, apply := range map[string]func(*fixture, []rollout.Change) error{
		"whole": func(f *fixture, changes []rollout.Change) error {
			_, err := f.applyWhole(patience, changes...)

			return err
		},
		"each": func(f *fixture, changes []rollout.Change) error {
			return errors.Join(f.applyEach(f.t.Context(), patience, changes...)...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()

			for _, version := range []string{"v1.2.3", talostest.DefaultVersion} {
				f := newFixture(t)
				f.talos = version
				f.start(3, 0).controlPlanes[2].Inject(talostest.UnhealthyEtcdUntilReboot)

				require.NoError(t, apply(f, f.changes(rebootPatch, f.controlPlanes...)))
				f.assertHave(rebootPatch, f.controlPlanes...)
				assert.Equal(t, 1, f.MaxControlPlanesDown())
			}
		})
	}
}

func TestAClusterWithoutQuorumCanBeRepaired(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 3, 0)
	for _, n := range f.controlPlanes {
		n.Inject(talostest.UnhealthyEtcdUntilReboot)
	}

	f.mustApply(f.changes(rebootPatch, f.controlPlanes...)...)
	f.assertHave(rebootPatch, f.controlPlanes...)
}

func TestTheRulesLetThroughWhatTheyCannotProtect(t *testing.T) {
	t.Parallel()

	t.Run("before bootstrap", func(t *testing.T) {
		t.Parallel()

		f := newFixture(t).boot(3, 1)
		assert.Empty(t, f.mustApply(f.changes(rebootPatch, f.all()...)...).Warnings)
		f.assertHave(rebootPatch, f.all()...)
	})

	for size, want := range map[int]string{1: "the only etcd member", 2: "only two etcd members"} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()

			f := newCluster(t, size, 0)
			assert.Contains(t, strings.Join(f.mustApply(f.changes(rebootPatch, f.controlPlanes...)...).Warnings, "\n"), want)
			assert.Equal(t, 1, f.MaxControlPlanesDown())
		})
	}

	t.Run("no member", func(t *testing.T) {
		t.Parallel()

		f := newCluster(t, 3, 0)
		f.controlPlanes[2].PowerOff()

		n := f.unjoined()

		// It gets the change once it has had the time to join, and that is not yet a success.
		report, err := f.applyWhole(rollout.QuickPace().Join+shortWait, f.changes(rebootPatch, n)...)
		require.ErrorContains(t, err, "still without a vote in etcd")
		assert.Equal(t, outcomes(rollout.Unwell), report.Outcomes)
		f.assertHave(rebootPatch, n)
	})
}

func TestFiveMembersBearOneDeadButNotOneDown(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 5, 0)
	f.controlPlanes[4].PowerOff()
	_, err := f.applyWhole(shortWait, f.changes(rebootPatch, f.controlPlanes[0])...)
	require.ErrorContains(t, err, "must stay up")

	// A reboot removes no dead member, so the five are still five.
	f.listDead(f.controlPlanes[4])
	require.NoError(t, f.reboot(f.controlPlanes[0], patience))

	f.controlPlanes[3].PowerOff()

	require.ErrorContains(t, f.reboot(f.controlPlanes[1], shortWait), "would lose quorum")
}

func TestAMemberMustBeHealthyAgainBeforeTheNext(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 3, 0)
	n := f.controlPlanes[0]

	n.OnCall(func(method string) {
		if method == "ApplyConfiguration" {
			n.Inject(talostest.UnhealthyEtcd)
		}
	})

	report, err := f.applyWhole(shortWait, f.changes(rebootPatch, f.controlPlanes...)...)
	require.ErrorContains(t, err, "node "+n.Address()+": still failing the etcd check")
	assert.Equal(t, outcomes(rollout.Uncertain, rollout.Untouched, rollout.Untouched), report.Outcomes)
}
