package rollout_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/health"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/talostest"
)

func (f *fixture) addresses(nodes ...*talostest.Node) (addresses []node.Address) {
	for _, n := range nodes {
		addresses = append(addresses, f.machine(n).Target.Node)
	}

	return addresses
}

func (f *fixture) bootstrap(timeout time.Duration, n *talostest.Node, listed ...*talostest.Node) error {
	_, err := f.Bootstrap(f.t.Context(), rollout.BootstrapRequest{Machine: f.machine(n), ControlPlanes: f.addresses(listed...), Timeout: timeout})

	return err
}

func (f *fixture) waitReady(timeout time.Duration, request health.Request) error {
	ctx, cancel := context.WithTimeout(f.t.Context(), timeout)
	defer cancel()

	request.Machine = f.machine(f.controlPlanes[0])

	return f.wait(ctx, request)
}

func TestBootstrapWaitsThroughMaintenanceAndInstall(t *testing.T) {
	eachTalos(t, func(t *testing.T, f *fixture) {
		n, unconfigured := f.blank(machineconfig.ControlPlane), f.blank(machineconfig.ControlPlane)
		done := background(func() error { return f.bootstrap(patience, n, n, unconfigured) })

		f.await("a look at the node", func() bool { return n.Calls("") > 0 })
		f.mustApply(f.firstConfigs(n)...)
		require.NoError(t, <-done)
		require.NoError(t, f.waitReady(patience, health.Request{WaitFor: health.ReadyEtcd}))

		f.nextRun()
		require.NoError(t, f.bootstrap(patience, n))
		assert.Equal(t, 1, n.Calls("Bootstrap"))
	})
}

func TestTwoBootstrapsInOneRunMakeOneCluster(t *testing.T) {
	t.Parallel()

	f := newFixture(t).boot(3, 0)

	var results []<-chan error
	for _, n := range append(f.controlPlanes, f.controlPlanes...) {
		results = append(results, background(func() error { return f.bootstrap(patience, n) }))
	}

	for _, result := range results {
		require.NoError(t, <-result)
	}

	assert.Equal(t, 1, calls("Bootstrap", f.controlPlanes...))
	assert.Equal(t, 1, f.EtcdClusters())
}

func TestBootstrapNeverStartsASecondCluster(t *testing.T) {
	t.Parallel()

	for name, tc := range map[string]struct {
		harm func(*talostest.Node)
		want string
	}{
		"healthy peer":   {func(*talostest.Node) {}, "waiting to join the cluster of"},
		"unhealthy peer": {func(n *talostest.Node) { n.Inject(talostest.UnhealthyEtcd) }, "waiting to join the cluster of"},
		"dead peer":      {(*talostest.Node).PowerOff, "may have etcd data and is unreachable"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()

			f := newCluster(t, 1, 0)
			peer, n := f.controlPlanes[0], f.unjoined()
			tc.harm(peer)

			require.ErrorContains(t, f.bootstrap(shortWait, n, peer), tc.want)

			peer.Heal()
			peer.PowerOn()
			require.ErrorContains(t, f.bootstrap(shortWait, n), "waiting to join", "discovery alone finds the peer")

			n.Heal()
			require.NoError(t, f.bootstrap(patience, n))
			assert.Zero(t, n.Calls("Bootstrap"))
			assert.Equal(t, 1, f.EtcdClusters())
		})
	}
}

func TestBootstrapSurvivesRetryableErrors(t *testing.T) {
	t.Parallel()

	f := newFixture(t).boot(1, 0)
	n := f.controlPlanes[0]
	n.Inject(talostest.ClockNotSynced)

	done := background(func() error { return f.bootstrap(patience, n) })

	f.await("a refused call", func() bool { return n.Calls("Bootstrap") > 1 })
	n.OnCall(func(method string) {
		if method == "Bootstrap" {
			n.Heal()
			n.Inject(talostest.DropBootstrapReply)
		}
	})
	require.NoError(t, <-done)
	assert.Equal(t, []string{n.Address()}, f.EtcdMembers())
}

func TestABootstrapWhoseReplyIsLostKeepsTheLock(t *testing.T) {
	t.Parallel()

	f := newFixture(t).boot(1, 0)
	other := f.controlPlanes[0]
	slow := f.add(machineconfig.ControlPlane, talostest.NodeOptions{Config: f.config(machineconfig.ControlPlane, ""), RebootTime: 3 * time.Second})
	slow.Inject(talostest.DropBootstrapReply)

	folder, second := t.TempDir(), newRun(t, 1)
	f.ShareFolder(folder)
	second.ShareFolder(folder)

	first := background(func() error { return f.bootstrap(patience, slow) })

	f.await("the call", func() bool { return slow.Calls("Bootstrap") > 0 })

	_, err := second.Bootstrap(t.Context(), rollout.BootstrapRequest{Machine: f.machine(other), Timeout: patience})
	require.NoError(t, err)
	require.NoError(t, <-first)
	assert.Zero(t, other.Calls("Bootstrap"))
	assert.Equal(t, 1, f.EtcdClusters())
}

func TestABootstrapThatNeverArrivedIsSentAgain(t *testing.T) {
	t.Parallel()

	f := newFixture(t).boot(1, 0)
	n := f.controlPlanes[0]

	n.OnCall(func(method string) {
		if method == "Bootstrap" {
			n.OnCall(nil)
			n.PowerOff()
			n.PowerOn()
		}
	})

	require.NoError(t, f.bootstrap(patience, n))
	assert.Equal(t, []string{n.Address()}, f.EtcdMembers())
}

func TestBootstrapSaysWhatIsWrong(t *testing.T) {
	t.Parallel()

	f := newFixture(t).boot(1, 1)
	foreign := newFixtureOn(t, f.Network).boot(1, 0).controlPlanes[0]

	assert.Equal(t, node.Worker, node.KindOf(f.bootstrap(patience, f.workers[0])))
	assert.Equal(t, node.ForeignCA, node.KindOf(f.bootstrap(patience, foreign)))
	require.ErrorContains(t, f.bootstrap(patience, f.controlPlanes[0], f.workers[0]), "is a worker")
	require.ErrorContains(t, f.bootstrap(patience, f.controlPlanes[0], foreign), "foreign CA")
	require.ErrorContains(t, f.bootstrap(shortWait, f.blank(machineconfig.ControlPlane)), "still in maintenance mode after "+shortWait.String()+"; give it a config")
	assert.Zero(t, f.EtcdClusters())
}

func TestRecoveryChecksTheSnapshotAndThePeers(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 0)
	n, path := f.controlPlanes[0], filepath.Join(t.TempDir(), "etcd.snapshot")
	request := rollout.BootstrapRequest{Machine: f.machine(n), RecoverFrom: path, Timeout: patience}

	require.NoError(t, os.WriteFile(path, make([]byte, 544), 0o600))

	_, err := f.Bootstrap(t.Context(), request)
	require.Error(t, err)
	assert.Zero(t, n.Calls(""))

	client, err := node.Dial(request.Target, f.credentials)
	require.NoError(t, err)

	defer client.Close()

	_, err = client.SaveSnapshot(t.Context(), path, nil)
	require.NoError(t, err)

	warnings, err := f.Bootstrap(t.Context(), request)
	require.NoError(t, err)
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0], "not restored")

	n.Wipe()
	f.mustApply(f.firstConfigs(n)...)

	warnings, err = f.Bootstrap(t.Context(), request)
	require.NoError(t, err)
	assert.Empty(t, warnings)
	assert.Equal(t, 1, n.Calls("EtcdRecover"))
}

func TestWaitReadyNamesTheCheckAndTheNode(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 3, 1)
	peer, worker := f.controlPlanes[2], f.workers[0]
	listed := f.addresses(f.controlPlanes...)

	for _, request := range []health.Request{{}, {ControlPlanes: listed}, {Workers: f.addresses(worker)}} {
		request.WaitFor = health.ReadyHealthy
		require.NoError(t, f.waitReady(patience, request))
	}

	worker.Inject(talostest.NodeNotReady)
	require.NoError(t, f.waitReady(patience, health.Request{WaitFor: health.ReadyAPI}))

	err := f.waitReady(shortWait, health.Request{WaitFor: health.ReadyHealthy})
	require.ErrorContains(t, err, "ready")
	require.ErrorContains(t, err, worker.Hostname())

	peer.Inject(talostest.UnhealthyEtcd)
	require.ErrorContains(t, f.waitReady(shortWait, health.Request{WaitFor: health.ReadyEtcd, ControlPlanes: listed}),
		"node "+peer.Address()+": still failing the etcd check")

	err = f.wait(t.Context(), health.Request{Machine: f.machine(worker), WaitFor: health.ReadyEtcd})
	assert.Equal(t, node.Worker, node.KindOf(err))
}

func TestWaitReadyNeedsAnAPIServerForAPI(t *testing.T) {
	t.Parallel()

	f := newFixture(t).boot(1, 0)
	f.controlPlanes[0].Inject(talostest.APIServerFails)
	require.NoError(t, f.bootstrap(patience, f.controlPlanes[0]))
	require.NoError(t, f.waitReady(patience, health.Request{WaitFor: health.ReadyEtcd}))
	require.ErrorContains(t, f.waitReady(shortWait, health.Request{WaitFor: health.ReadyAPI}), "still failing the api check")
}
