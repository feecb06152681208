package rollout_test

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/health"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/talostest"
)

const withoutDiscovery = "cluster: {discovery: {enabled: false}}"

// dialledAt lists nodes as their user reaches them.
func dialledAt(t *testing.T, nodes ...*talostest.Node) (addresses []node.Address) {
	t.Helper()

	for _, n := range nodes {
		address, err := node.ParseAddress(n.Endpoint())
		require.NoError(t, err)

		addresses = append(addresses, address)
	}

	return addresses
}

func (f *fixture) awaitHealthy(limit time.Duration, controlPlanes, workers []node.Address) error {
	ctx, cancel := context.WithTimeout(f.t.Context(), limit)
	defer cancel()

	return f.wait(ctx, health.Request{
		Machine: f.via(f.controlPlanes[0].Endpoint(), ""), WaitFor: health.ReadyHealthy, ControlPlanes: controlPlanes, Workers: workers,
	})
}

func TestHealthyPassesWhereTalosctlHealthDoes(t *testing.T) {
	t.Parallel()

	private := func(f *fixture) (talostest.NodeOptions, string) {
		address := f.ReserveAddress()

		return talostest.NodeOptions{ExtraAddresses: []string{address}, KubeletAddress: address, EtcdAddress: address}, ""
	}

	for name, describe := range map[string]func(*fixture) (options talostest.NodeOptions, patch string){
		"discovery off":     func(*fixture) (talostest.NodeOptions, string) { return talostest.NodeOptions{}, withoutDiscovery },
		"a private network": private,
		"a private network and discovery off": func(f *fixture) (talostest.NodeOptions, string) {
			options, _ := private(f)

			return options, withoutDiscovery
		},
		"etcd on a network of its own": func(f *fixture) (talostest.NodeOptions, string) {
			address := f.ReserveAddress()

			return talostest.NodeOptions{ExtraAddresses: []string{address}, EtcdAddress: address}, ""
		},
		"NAT": func(f *fixture) (talostest.NodeOptions, string) {
			public := f.ReserveAddress()

			return talostest.NodeOptions{Listen: net.JoinHostPort(public, "50000")}, "machine: {certSANs: [" + public + "]}"
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()

			f := newFixture(t)

			for _, role := range []machineconfig.Role{machineconfig.ControlPlane, machineconfig.ControlPlane, machineconfig.Worker} {
				options, patch := describe(f)
				options.Config = f.config(role, patch)
				f.add(role, options)
			}

			f.start(0, 0)

			controlPlanes, workers := dialledAt(t, f.controlPlanes...), dialledAt(t, f.workers...)
			require.NoError(t, f.awaitHealthy(patience, nil, nil))
			require.NoError(t, f.awaitHealthy(patience, controlPlanes, nil))
			require.NoError(t, f.awaitHealthy(patience, nil, workers))
			require.NoError(t, f.awaitHealthy(patience, controlPlanes, workers))
		})
	}
}

func TestHealthyNoticesANodeThatRegistersDuringTheCheck(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	first := f.add(machineconfig.ControlPlane, talostest.NodeOptions{Config: f.config(machineconfig.ControlPlane, withoutDiscovery)})
	worker := talostest.NodeOptions{Config: f.config(machineconfig.Worker, withoutDiscovery)}
	early := f.add(machineconfig.Worker, worker)
	f.start(0, 0)

	// The check stops at a node that is down, before it compares its list with Kubernetes's.
	early.PowerOff()

	result := background(func() error { return f.awaitHealthy(patience, nil, nil) })

	f.await("the check starts", func() bool { return first.Calls("HealthCheck") > 0 })
	f.Add(worker)
	early.PowerOn()
	require.NoError(t, <-result)
}

func TestHealthyWaitsForAListedNodeThatTheClusterDoesNotKnow(t *testing.T) {
	t.Parallel()

	// With etcd on an address of its own, Talos cannot be given lists.
	f := newFixture(t)
	etcd := f.ReserveAddress()
	f.add(machineconfig.ControlPlane, talostest.NodeOptions{
		Config: f.config(machineconfig.ControlPlane, ""), ExtraAddresses: []string{etcd}, EtcdAddress: etcd,
	})
	f.start(0, 0)

	outsider := f.Add(talostest.NodeOptions{})
	outsider.KubeletFailsWhen(func(string) bool { return true })
	require.NoError(t, outsider.SetConfig(f.config(machineconfig.Worker, withoutDiscovery)))

	err := f.awaitHealthy(shortWait, nil, dialledAt(t, outsider))
	require.ErrorContains(t, err, outsider.Address())
	assert.ErrorContains(t, err, "missing from the nodes that the cluster knows")
}

func TestHealthyWithBothListsIgnoresADeadDiscoveryRecord(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 2)
	f.workers[1].PowerOff()
	require.NoError(t, f.Kubernetes().Delete("/api/v1/nodes/"+f.workers[1].Hostname()))
	require.NoError(t, f.awaitHealthy(patience, dialledAt(t, f.controlPlanes...), dialledAt(t, f.workers[0])))
}

func TestHealthyFindsASuccessorThatDiscoveryListsBesideOrBehindADeadMachine(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 2)
	replaced, dead := f.workers[0], f.workers[1]
	worker := talostest.NodeOptions{Config: f.config(machineconfig.Worker, "")}

	replaced.Replace(worker)
	require.NoError(t, f.Kubernetes().Delete("/api/v1/nodes/"+replaced.Hostname()))
	require.NoError(t, f.awaitHealthy(patience, nil, nil))
	require.NoError(t, f.awaitHealthy(patience, dialledAt(t, f.controlPlanes...), nil))

	dead.PowerOff()

	worker.Hostname = dead.Hostname()
	f.Add(worker)
	f.listDead(dead, replaced)
	require.NoError(t, f.waitReady(patience, health.Request{WaitFor: health.ReadyHealthy}))
}

func TestHealthyRefusesAReaderAtOnce(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 0)

	certificate, err := f.secrets.IssueClient([]string{"os:reader"}, time.Now(), time.Hour)
	require.NoError(t, err)

	f.credentials, err = node.NewCredentials(certificate.CA, certificate.Crt, certificate.Key)
	require.NoError(t, err)

	err = f.awaitHealthy(patience, nil, nil)
	require.ErrorContains(t, err, "role (os:reader) is too weak")
	assert.NotErrorIs(t, err, context.DeadlineExceeded)
}
