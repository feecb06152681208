package talostest_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"io"
	"testing"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"terraform-provider-talos/talos/talostest"
)

func (f *fixture) status(n *talostest.Node) *runtime.MachineStatusSpec {
	return new(f.machineStatus(f.admin(n)))
}

func (f *fixture) reset(n *talostest.Node, graceful bool) {
	f.t.Helper()
	require.NoError(f.t, f.wipe(n, graceful))
	f.settle()
}

func (f *fixture) snapshot(n *talostest.Node) []byte {
	f.t.Helper()

	reader, err := f.admin(n).EtcdSnapshot(f.ctx, &machine.EtcdSnapshotRequest{})
	require.NoError(f.t, err)

	snapshot, err := io.ReadAll(reader)
	require.NoError(f.t, err)

	return snapshot
}

func (f *fixture) recoverFrom(n *talostest.Node, snapshot []byte) {
	f.t.Helper()

	_, err := f.admin(n).EtcdRecover(f.ctx, bytes.NewReader(snapshot))
	require.NoError(f.t, err)
	require.NoError(f.t, f.admin(n).Bootstrap(f.ctx, &machine.BootstrapRequest{RecoverEtcd: true}))
	f.settle()
}

func TestPeersJoinUnaidedAndASecondBootstrapSplits(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	first, joiner, straggler := f.boot(f.controlPlane, ""), f.boot(f.controlPlane, ""), f.boot(f.controlPlane, "")
	stranger := f.boot(newCluster(t, f.Network).controlPlane, "")
	straggler.Inject(talostest.NeverJoins)
	assert.Equal(t, runtime.MachineStageBooting, f.status(first).Stage)

	require.NoError(t, f.admin(first).Bootstrap(f.ctx, &machine.BootstrapRequest{}))
	f.settle()
	assert.ElementsMatch(t, []string{first.Address(), joiner.Address()}, f.EtcdMembers(), "not %s", stranger.Address())
	assert.Equal(t, &runtime.MachineStatusSpec{Stage: runtime.MachineStageRunning, Status: runtime.MachineStatusStatus{Ready: true}}, f.status(joiner))
	assert.Zero(t, f.MaxControlPlanesDown())

	requireStatus(t, f.admin(joiner).Bootstrap(f.ctx, &machine.BootstrapRequest{}), codes.AlreadyExists, "not empty")
	assert.Equal(t, 1, f.EtcdClusters())

	require.NoError(t, f.admin(straggler).Bootstrap(f.ctx, &machine.BootstrapRequest{}))
	f.settle()
	assert.Equal(t, 2, f.EtcdClusters())
}

func TestBeforeBootstrap(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	n := f.boot(f.controlPlane, "")

	kubeconfig, err := f.admin(n).Kubeconfig(f.ctx)
	require.NoError(t, err)
	assert.Contains(t, string(kubeconfig), "server: "+f.KubernetesEndpoint())
	assert.Contains(t, string(kubeconfig), "current-context: admin@test")

	ctx, cancel := context.WithTimeout(f.ctx, 200*time.Millisecond)
	defer cancel()

	_, err = f.admin(n).EtcdMemberList(ctx, &machine.EtcdMemberListRequest{})
	requireStatus(t, err, codes.DeadlineExceeded, "")

	n.Inject(talostest.ClockNotSynced)
	requireStatus(t, f.admin(n).Bootstrap(f.ctx, &machine.BootstrapRequest{}), codes.FailedPrecondition, "time is not in sync")

	for version, code := range map[string]codes.Code{"v1.12.6": codes.FailedPrecondition, "v1.13.9": codes.Unimplemented} {
		requireStatus(t, f.admin(f.boot(f.worker, version)).Bootstrap(f.ctx, &machine.BootstrapRequest{}), code, "control plane")
	}
}

func TestQuorumAndCounters(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	nodes, worker := f.running(3, ""), f.boot(f.worker, "")
	c := f.admin(nodes[0])

	nodes[1].Inject(talostest.NeverReturns)
	require.NoError(t, f.admin(nodes[1]).Reboot(f.ctx))
	require.NoError(t, f.admin(worker).Reboot(f.ctx))
	f.settle()
	assert.False(t, nodes[1].Up())
	assert.Equal(t, []int{1, 1}, []int{f.MaxControlPlanesDown(), f.MaxWorkersDown()})

	members, err := c.EtcdMemberList(f.ctx, &machine.EtcdMemberListRequest{QueryLocal: true})
	require.NoError(t, err)
	assert.Len(t, members.GetMessages()[0].GetMembers(), 3)
	require.ErrorContains(t, c.EtcdLeaveCluster(f.ctx, &machine.EtcdLeaveClusterRequest{}), "unhealthy cluster")

	nodes[2].Inject(talostest.UnhealthyEtcd)
	assert.Equal(t, 2, f.MaxControlPlanesDown())

	_, err = c.EtcdMemberList(f.ctx, &machine.EtcdMemberListRequest{QueryLocal: true})
	require.ErrorContains(t, err, "no leader")
	assert.False(t, f.status(nodes[0]).Status.Ready)

	nodes[1].Heal()
	nodes[2].Heal()
	f.settle()
	f.ResetCounters()
	assert.Equal(t, []int{0, 0, 0}, []int{f.MaxControlPlanesDown(), f.MaxWorkersDown(), nodes[1].Reboots()})
	assert.True(t, f.status(nodes[0]).Status.Ready)
}

func TestLeadershipMoves(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	nodes := f.running(2, "")

	for _, successor := range []string{nodes[1].Hostname(), ""} {
		reply, err := f.admin(nodes[0]).EtcdForfeitLeadership(f.ctx, &machine.EtcdForfeitLeadershipRequest{})
		require.NoError(t, err)
		assert.Equal(t, successor, reply.GetMessages()[0].GetMember())
	}
}

func TestResets(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	nodes := append(f.running(2, ""), f.Add(talostest.NodeOptions{Config: f.controlPlane, Hostname: "fixed"}))
	f.settle()

	f.reset(nodes[2], false)
	assert.True(t, nodes[2].InMaintenance())
	assert.Len(t, f.EtcdMembers(), 3, "a reset that is not graceful leaves a stale member")

	require.NoError(t, nodes[2].SetConfig(f.controlPlane))
	f.settle()
	assert.Len(t, f.EtcdMembers(), 3, "the node evicts its namesake")
	assert.True(t, f.status(nodes[2]).Status.Ready)

	f.reset(nodes[2], true)
	f.reset(nodes[1], true)
	assert.Equal(t, []string{nodes[0].Address()}, f.EtcdMembers())

	f.reset(nodes[0], true)
	assert.Equal(t, f.controlPlane, nodes[0].Config(), "the last member cannot leave, and reboots unwiped")
	assert.Equal(t, 1, nodes[0].Reboots())

	require.NoError(t, f.admin(nodes[0]).ResetGeneric(f.ctx, &machine.ResetRequest{}))
	f.settle()
	assert.False(t, nodes[0].Up(), "the default powers off")
	assert.False(t, nodes[0].Installed(), "the default wipes Talos itself")
	assert.Zero(t, f.EtcdClusters())
}

func TestRecoveryAcceptsACorruptSnapshotAndThenFails(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	n := f.running(1, "")[0]
	good := f.snapshot(n)
	sum := sha256.Sum256(good[:len(good)-sha256.Size])
	assert.Equal(t, sha256.Size, len(good)%512)
	assert.True(t, bytes.HasSuffix(good, sum[:]))

	n.Inject(talostest.CorruptSnapshot)
	corrupt := f.snapshot(n)
	n.Wipe()
	require.NoError(t, n.SetConfig(f.controlPlane))

	f.recoverFrom(n, corrupt)

	etcd, err := f.admin(n).ServiceInfo(f.ctx, "etcd")
	require.NoError(t, err)
	assert.Equal(t, "Failed", etcd[0].Service.GetState())

	f.recoverFrom(n, good)
	assert.Equal(t, []string{n.Address()}, f.EtcdMembers())
}
