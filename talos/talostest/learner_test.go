package talostest_test

import (
	"context"
	"testing"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"terraform-provider-talos/talos/talostest"
)

// long outlasts every test, for a phase that a test looks at.
const long = time.Hour

func (f *fixture) wipe(n *talostest.Node, graceful bool) error {
	return f.admin(n).ResetGeneric(f.ctx, &machine.ResetRequest{
		Graceful: graceful, Reboot: true,
		SystemPartitionsToWipe: []*machine.ResetPartitionSpec{{Label: "STATE", Wipe: true}, {Label: "EPHEMERAL", Wipe: true}},
	})
}

func TestALearnerThatRebootsStaysOneAndBlocksOthers(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	first := f.running(1, "")[0]
	learner := f.Add(talostest.NodeOptions{Config: f.controlPlane, JoinTime: long})

	const unhealthy = "Running / Health check failed: etcdserver: rpc not supported for learner"

	f.eventually(func() bool { return f.service(learner, "etcd") == unhealthy })
	require.NoError(t, f.admin(learner).Reboot(f.ctx))

	third := f.boot(f.controlPlane, "")
	f.settle()
	assert.Equal(t, []string{first.Address()}, f.EtcdVoters())
	assert.ElementsMatch(t, []string{first.Address(), learner.Address()}, f.EtcdMembers())
	assert.Equal(t, unhealthy, f.service(learner, "etcd"))

	status, err := f.admin(learner).EtcdStatus(f.ctx)
	require.NoError(t, err)
	assert.True(t, status.GetMessages()[0].GetMemberStatus().GetIsLearner())

	_, err = f.admin(learner).EtcdMemberList(f.ctx, &machine.EtcdMemberListRequest{QueryLocal: true})
	require.ErrorContains(t, err, "not supported for learner")

	require.NoError(t, f.wipe(learner, true))
	f.settle()
	assert.False(t, learner.InMaintenance(), "a learner cannot leave, so a graceful reset only reboots it")

	require.NoError(t, f.wipe(learner, false))
	f.settle()
	assert.True(t, learner.InMaintenance())
	assert.Equal(t, []string{first.Address()}, f.EtcdVoters(), "its stale member still blocks the third")

	require.NoError(t, f.admin(first).EtcdRemoveMemberByID(f.ctx,
		&machine.EtcdRemoveMemberByIDRequest{MemberId: status.GetMessages()[0].GetMemberStatus().GetMemberId()}))
	f.settle()
	assert.ElementsMatch(t, []string{first.Address(), third.Address()}, f.EtcdVoters())
}

func TestUpgradeBlocksWhileThereIsNoEtcd(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	n := f.boot(f.controlPlane, "v1.12.6")

	upgrade := func(limit time.Duration) error {
		ctx, cancel := context.WithTimeout(f.ctx, limit)
		defer cancel()

		_, err := f.admin(n).MachineClient.Upgrade(ctx, &machine.UpgradeRequest{Image: "registry.invalid/installer:v1.13.9"}) //nolint:staticcheck // Talos 1.12 has no other.

		return err
	}

	requireStatus(t, upgrade(time.Second), codes.DeadlineExceeded, "")
	assert.Zero(t, n.Reboots())

	require.NoError(t, n.Bootstrap())
	require.NoError(t, upgrade(patience))
	f.settle()
	assert.Equal(t, "v1.13.9", n.Version())
}
