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

// move gives a node of the role that follows its config, and the change that takes it to a new address.
func (f *fixture) move(role machineconfig.Role) (*talostest.Node, rollout.Change) {
	n := f.add(role, talostest.NodeOptions{Config: f.config(role, ""), FollowsConfig: true, RebootTime: 1500 * time.Millisecond})
	require.NoError(f.t, f.Settle())

	address := f.ReserveAddress()
	change := f.change(n, "machine: {network: {interfaces: [{interface: eth0, addresses: ["+address+"/8]}]}}", rollout.ModeAuto)
	change.From, change.Machine = new(change.Machine), f.via("", address)

	return n, change
}

func TestAWorkerThatMovesIsAwaitedUntilItHasItsNewCertificate(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 0)
	n, change := f.move(machineconfig.Worker)

	f.mustApply(change)
	assert.Equal(t, change.Target.String(), n.Address())

	// State may not have heard of it, and the old address may be silent.
	silent := f.blank(machineconfig.Worker)
	silent.Inject(talostest.Hang)
	change.From = new(f.machine(silent))

	warnings, err := f.preview([]rollout.Change{change})
	require.NoError(t, err)
	assert.Empty(t, warnings)
}

func TestALiveMoveOfAnEtcdMemberIsWarnedOf(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 2, 0)
	_, change := f.move(machineconfig.ControlPlane)

	warnings, err := f.preview([]rollout.Change{change})
	require.NoError(t, err)
	require.Len(t, warnings, 2)
	assert.Contains(t, warnings[1], `mode = "reboot"`)
}
