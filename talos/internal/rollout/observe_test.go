package rollout_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/parallel"
	"terraform-provider-talos/talos/internal/plan"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/talostest"
)

func (f *fixture) machines(nodes ...*talostest.Node) (members []observe.Machine) {
	for _, n := range nodes {
		members = append(members, f.machine(n))
	}

	return members
}

func TestObserveTellsEveryStateApart(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 4)
	staged, future, off, hanging := f.workers[0], f.workers[1], f.workers[2], f.workers[3]
	base := staged.Config()
	newer := base + "---\napiVersion: v1alpha1\nkind: FutureConfig\nkey: value\n"
	old := f.add(machineconfig.Worker, talostest.NodeOptions{Version: "v1.2.3", Config: base})
	blank := f.blank(machineconfig.Worker)
	foreign := newFixtureOn(t, f.Network).boot(1, 0).controlPlanes[0]

	f.mustApply(f.change(staged, rebootPatch, rollout.ModeStaged))
	require.NoError(t, future.SetConfig(newer))
	off.PowerOff()
	hanging.Inject(talostest.Hang)

	nodes := []*talostest.Node{staged, future, old, blank, off, hanging, foreign}
	members := f.machines(nodes...)

	for _, n := range nodes {
		members = append(members, f.via(f.controlPlanes[0].Endpoint(), n.Address()))
	}

	all := f.Refresh(t.Context(), members...)

	for _, seen := range [][]observe.Observation{all[:len(nodes)], all[len(nodes):]} {
		for i := range 3 {
			assert.NotEmpty(t, seen[i].NodeID)
			assert.NotEqual(t, seen[i].NodeID, seen[i+1].NodeID)
			assert.Equal(t, node.Hardware{UUID: nodes[i].UUID(), MACs: []string{nodes[i].MAC()}}, seen[i].Hardware)
			seen[i].NodeID, seen[i].Hardware, seen[i].Hostname = "", node.Hardware{}, ""
		}

		assert.Equal(t, []observe.Observation{
			{Active: base, Staged: f.config(machineconfig.Worker, rebootPatch), PendingReboot: true},
			{Active: newer},
			{Active: base, StagedUnknown: true},
			{Maintenance: true},
		}, seen[:4])

		for i, want := range []node.Kind{node.Unreachable, node.Unreachable, node.ForeignCA} {
			assert.Equal(t, want, node.KindOf(seen[4+i].Err), seen[4+i].Err)
			assert.False(t, seen[4+i].Maintenance)
		}
	}
}

func TestPreviewSaysWhoWillRebootAndChangesNothing(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 5)
	f.workers[4].PowerOff()

	warnings, err := f.preview([]rollout.Change{
		f.change(f.controlPlanes[0], rebootPatch, rollout.ModeAuto),
		f.change(f.workers[0], livePatch, rollout.ModeReboot),
		f.change(f.workers[1], livePatch, rollout.ModeAuto),
		f.change(f.workers[2], rebootPatch, rollout.ModeStaged),
		f.change(f.workers[3], "", rollout.ModeReboot),
		f.change(f.workers[4], rebootPatch, rollout.ModeNoReboot),
		f.firstConfigs(f.blank(machineconfig.Worker))[0],
	})
	require.NoError(t, err)
	assert.Equal(t, []string{
		"node " + f.controlPlanes[0].Address() + ": will reboot to take this change",
		"node " + f.workers[0].Address() + ": will reboot to take this change",
		"node " + f.controlPlanes[0].Address() + ": is the only etcd member, so Kubernetes is down for as long as it is",
	}, warnings[:3])
	assert.Len(t, warnings, 4)
	assert.Contains(t, warnings[3], "node "+f.workers[0].Address()+": is held back, as "+f.workers[4].Hostname())
	assert.Zero(t, calls("ApplyConfiguration", f.all()...))
}

func TestThePlanIsNotHeldBackByWhatTheApplyClearsAway(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 5, 0)
	unjoined := f.unjoined()
	f.kill(f.controlPlanes[3:5]...)

	_, warnings, err := f.Plan(t.Context(), plan.Intent{
		Wanted: []plan.Wanted{{Change: f.changes(rebootPatch, f.controlPlanes[0])[0], Pending: true}}, Releases: f.removals(unjoined),
	})
	require.NoError(t, err)
	assert.Contains(t, strings.Join(warnings, "\n"), "will reboot")
	assert.NotContains(t, strings.Join(warnings, "\n"), "held back")
}

func BenchmarkObserve(b *testing.B) {
	run := func(name string, count int, harm func(*talostest.Node)) {
		b.Run(fmt.Sprintf("%s=%d", name, count), func(b *testing.B) {
			f := newFixture(b).boot(1, count)
			members := f.machines(f.workers...)

			if harm != nil {
				for _, n := range f.workers {
					harm(n)
				}
			}

			b.ReportAllocs()

			for b.Loop() {
				for _, seen := range parallel.Map(members, func(m observe.Machine) observe.Observation { return observe.Observe(b.Context(), m) }) {
					require.Equal(b, harm != nil, seen.Err != nil, seen.Err)
				}
			}
		})
	}

	for _, count := range []int{10, 100, 1000} {
		run("nodes", count, nil)
	}

	run("refusing", 100, (*talostest.Node).PowerOff)
	run("hanging", 100, func(n *talostest.Node) { n.Inject(talostest.Hang) })
}
