//go:build e2e

package talostest_test

import (
	"context"
	"net"
	"strconv"
	"testing"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/talostest"
)

func listens(n *talostest.Node, port string) bool {
	conn, err := new(net.Dialer).DialContext(context.Background(), "tcp", net.JoinHostPort(n.Address(), port))

	return err == nil && conn.Close() == nil
}

func TestE2ERealEtcdFollowsTheNodes(t *testing.T) {
	f := newFixture(t, talostest.RealEtcd())
	nodes := f.running(3, "")

	etcd, err := f.EtcdClient()
	require.NoError(t, err)

	for i, n := range nodes {
		require.NoError(t, f.admin(n).Reboot(f.ctx))
		require.NoError(t, etcd.Put(f.ctx, "/test/"+strconv.Itoa(i), "written"))
		f.settle()
	}

	status, err := f.admin(nodes[2]).EtcdStatus(f.ctx)
	require.NoError(t, err)
	assert.NotZero(t, status.GetMessages()[0].GetMemberStatus().GetLeader())

	for _, n := range nodes {
		_, err = f.admin(n).EtcdForfeitLeadership(f.ctx, &machine.EtcdForfeitLeadershipRequest{})
		require.NoError(t, err)
	}

	f.reset(nodes[2], true)
	f.reset(nodes[1], true)
	assert.Equal(t, []string{nodes[0].Address()}, f.EtcdMembers())

	values, err := etcd.List(f.ctx, "/test/")
	require.NoError(t, err, "the real etcd, too, is down to one member")
	assert.Len(t, values, 3)

	require.NoError(t, nodes[1].SetConfig(f.controlPlane))
	f.settle()
	require.NoError(t, etcd.Put(f.ctx, "/test/rejoined", "written"))

	nodes[1].PowerOff()
	require.Eventually(t, func() bool { return !listens(nodes[1], "2379") }, patience, tick)

	ctx, cancel := context.WithTimeout(f.ctx, time.Second)
	defer cancel()

	require.Error(t, etcd.Put(ctx, "/test/without-quorum", "refused"))

	f.Close()
	assert.False(t, listens(nodes[0], "2379"))
}

func TestE2ERealKubernetes(t *testing.T) {
	f := newFixture(t, talostest.RealKubernetes())
	worker, nodes := f.boot(f.worker, ""), f.running(1, "")

	output, err := f.kubectl(nodes[0], "get", "namespaces,nodes,daemonsets", "--all-namespaces", "-o", "name")
	require.NoError(t, err, output)
	assert.Contains(t, output, "namespace/kube-system")
	assert.Contains(t, output, "node/"+worker.Hostname())
	assert.Contains(t, output, "daemonset.apps/kube-proxy")

	f.requireEvictionFollowsBudgets(worker)
	f.requireSecretSurvivesRecovery(nodes)

	etcd, err := f.EtcdClient()
	require.NoError(t, err)

	stored, err := etcd.List(f.ctx, "/registry/secrets/default/")
	require.NoError(t, err)
	assert.Contains(t, stored["/registry/secrets/default/kept"], "k8s:enc:secretbox:v1:key2:")

	require.NoError(t, f.admin(nodes[0]).Reboot(f.ctx))
	f.settle()

	version, err := f.Kubernetes().KubeletVersion(worker)
	require.NoError(t, err)
	assert.Equal(t, "v1.34.3", version)

	f.Close()
	assert.False(t, listens(nodes[0], "6443"))
}
