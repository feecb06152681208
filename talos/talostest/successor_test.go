package talostest_test

import (
	"testing"
	"time"

	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/resources/cluster"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/talostest"
)

func TestAWipeChangesTheDefaultHostnameAndLeavesAMemberAndANode(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	nodes := f.running(3, "")
	n, oldName := nodes[2], nodes[2].Hostname()

	n.Wipe()
	require.NoError(t, n.SetConfig(f.controlPlane))
	f.settle()

	assert.NotEqual(t, oldName, n.Hostname())
	assert.Len(t, f.EtcdVoters(), 3)
	assert.Contains(t, f.service(n, "etcd"), "Preparing", "the old member keeps it out")

	for _, name := range []string{oldName, n.Hostname()} {
		assert.NoError(t, f.Kubernetes().Get("/api/v1/nodes/"+name, new(struct{})))
	}
}

func TestAJoinerHasAMemberBeforeItHasData(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	first := f.running(1, "")[0]
	joiner := f.Add(talostest.NodeOptions{Config: f.controlPlane, DataDelay: time.Hour})
	f.eventually(func() bool { return len(f.EtcdMembers()) == 2 })

	reply, err := f.admin(first).EtcdMemberList(f.ctx, &machine.EtcdMemberListRequest{})
	require.NoError(t, err)

	member := reply.GetMessages()[0].GetMembers()[1]
	assert.True(t, member.GetIsLearner())
	assert.Empty(t, member.GetHostname())
	assert.Contains(t, f.service(joiner, "etcd"), "Preparing")
}

func TestDiscoveryKeepsAReplacedMachine(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	first := f.running(1, "")[0]
	c := f.admin(first)

	count := func() []int {
		affiliates, err := safe.StateListAll[*cluster.Affiliate](f.ctx, c.COSI)
		require.NoError(t, err)

		members, err := safe.StateListAll[*cluster.Member](f.ctx, c.COSI)
		require.NoError(t, err)

		return []int{affiliates.Len(), members.Len()}
	}

	old := f.boot(f.worker, "")
	f.settle()

	successor := old.Replace(talostest.NodeOptions{Config: f.worker})
	f.settle()
	assert.Equal(t, []int{3, 3}, count())
	assert.Contains(t, f.health(first, nil, "not ready"), old.Hostname())

	require.NoError(t, f.Kubernetes().Delete("/api/v1/nodes/"+old.Hostname()))
	assert.Contains(t, f.health(first, nil, "can't find"), successor.Address(), "the address is expected twice")

	f.Add(talostest.NodeOptions{Config: f.worker, Hostname: old.Hostname()})
	assert.Equal(t, []int{4, 3}, count())
	assert.Equal(t, []string{old.Address()}, f.discoveredAt(first, old), "it hides its namesake")
}

func TestASlowVIPComesUpAfterTheAPIServer(t *testing.T) {
	t.Parallel()

	f := newFixture(t, talostest.SlowVIP(time.Hour))
	n := f.boot(f.controlPlane, "")
	c := f.admin(n)

	require.NoError(t, c.Bootstrap(f.ctx, &machine.BootstrapRequest{}))
	f.eventually(func() bool { return f.machineStatus(c).Status.Ready })

	output, err := f.kubectl(n, "get", "--raw=/readyz", "--request-timeout=1s")
	assert.Error(t, err, output)
}
