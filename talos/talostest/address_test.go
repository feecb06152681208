package talostest_test

import (
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/cosi-project/runtime/pkg/safe"
	clusterapi "github.com/siderolabs/talos/pkg/machinery/api/cluster"
	"github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/siderolabs/talos/pkg/machinery/resources/cluster"
	"github.com/siderolabs/talos/pkg/machinery/role"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/talostest"
)

func accepts(endpoint string) bool {
	conn, err := net.Dial("tcp", endpoint)

	return err == nil && conn.Close() == nil
}

func (f *fixture) discoveredAt(via, n *talostest.Node) (addresses []string) {
	f.t.Helper()

	member, err := safe.StateGetByID[*cluster.Member](f.ctx, f.admin(via).COSI, n.Hostname())
	require.NoError(f.t, err)

	for _, address := range member.TypedSpec().Addresses {
		addresses = append(addresses, address.String())
	}

	return addresses
}

func TestANodeWithSeveralAddresses(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	private := f.ReserveAddress()
	n := f.Add(talostest.NodeOptions{Config: f.controlPlane, ExtraAddresses: []string{private}, KubeletAddress: private, EtcdAddress: private})
	require.NoError(t, n.Bootstrap())
	assert.Equal(t, []string{private}, f.EtcdMembers())
	assert.ElementsMatch(t, []string{n.Address(), private}, f.discoveredAt(n, n))

	c := f.dial(role.Admin, private)
	health := func(limit time.Duration, controlPlanes ...string) (string, error) {
		lines, err := receive(c.ClusterHealthCheck(f.ctx, limit, &clusterapi.ClusterInfo{ControlPlaneNodes: controlPlanes}))

		return fmt.Sprint(lines), err
	}

	_, err := health(patience)
	require.NoError(t, err)

	_, err = health(patience, private)
	require.NoError(t, err)

	progress, err := health(time.Second, n.Address())
	require.Error(t, err)
	assert.Contains(t, progress, "are not subset of control plane node ips")

	_, err = f.Start(talostest.NodeOptions{KubeletAddress: private})
	assert.ErrorContains(t, err, "nor one of its ExtraAddresses")
}

func TestAnAddressFollowsTheConfig(t *testing.T) {
	t.Parallel()

	const (
		device   = "machine: {network: {interfaces: [{interface: eth0, addresses: [%s/8]}]}}"
		document = "apiVersion: v1alpha1\nkind: LinkConfig\nname: eth0\naddresses: [{address: %s/8}]"
	)

	f := newFixture(t)
	first := f.running(1, "")[0]
	n := f.Add(talostest.NodeOptions{FollowsConfig: true})
	lease, c := n.Address(), f.insecure(n)

	for _, patch := range []string{device, document} {
		before, static := n.Endpoint(), f.ReserveAddress()

		_, err := f.apply(c, auto, f.patched(f.controlPlane, fmt.Sprintf(patch, static)))
		require.NoError(t, err)
		assert.False(t, accepts(before))
		f.settle()

		assert.Equal(t, static, n.Address())
		assert.ElementsMatch(t, []string{first.Address(), static}, f.EtcdVoters())
		assert.Equal(t, []string{static}, f.discoveredAt(first, n))

		_, err = f.admin(first).Version(client.WithNode(f.ctx, static))
		require.NoError(t, err)

		_, err = f.admin(first).Version(client.WithNode(f.ctx, lease))
		require.ErrorContains(t, err, "no route to host")

		c = f.admin(n)
	}

	require.NoError(t, f.wipe(n, true))
	f.settle()
	assert.Equal(t, lease, n.Address())

	_, err := f.insecure(n).Version(f.ctx)
	assert.NoError(t, err)
}

func TestANodeNeverTakesAnAddressOutsideLoopback(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	n := f.Add(talostest.NodeOptions{Config: f.controlPlane, FollowsConfig: true})
	lease := n.Endpoint()

	f.mustApply(n, noReboot, f.patched(f.controlPlane, "machine: {network: {interfaces: [{interface: eth0, addresses: [192.0.2.1/24]}]}}"))
	assert.False(t, n.Up())
	assert.Equal(t, lease, n.Endpoint())

	n.Wipe()
	assert.True(t, accepts(lease))
}
