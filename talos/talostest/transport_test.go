package talostest_test

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	stdx509 "crypto/x509"
	"encoding/base64"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/cosi-project/runtime/pkg/state"
	"github.com/siderolabs/crypto/x509"
	"github.com/siderolabs/talos/pkg/machinery/client"
	clientconfig "github.com/siderolabs/talos/pkg/machinery/client/config"
	"github.com/siderolabs/talos/pkg/machinery/resources/cluster"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	"github.com/siderolabs/talos/pkg/machinery/role"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"terraform-provider-talos/talos/talostest"
)

func TestOnlyLoopbackIsListenedOn(t *testing.T) {
	t.Parallel()

	network := talostest.NewNetwork(t)

	for _, opts := range []talostest.NodeOptions{{Address: "192.0.2.1"}, {Address: "example.invalid"}, {Listen: "0.0.0.0:0"}, {Listen: ":0"}} {
		_, err := network.Start(opts)
		require.ErrorContains(t, err, "not a loopback address", opts)
	}

	_, err := talostest.Open(talostest.KubernetesListen(":0"))
	assert.ErrorContains(t, err, "not a loopback address")
}

func TestMaintenanceFingerprint(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	n := f.boot("", "")

	dialer := tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true, NextProtos: []string{"h2"}}}
	conn, err := dialer.DialContext(f.ctx, "tcp", n.Endpoint())
	require.NoError(t, err)

	secured, ok := conn.(*tls.Conn)
	require.True(t, ok)

	sum := sha256.Sum256(secured.ConnectionState().PeerCertificates[0].RawSubjectPublicKeyInfo)
	assert.Equal(t, base64.StdEncoding.EncodeToString(sum[:]), n.Fingerprint())
	require.NoError(t, conn.Close())

	n.RotateFingerprint()
	assert.NotEqual(t, base64.StdEncoding.EncodeToString(sum[:]), n.Fingerprint())

	_, err = f.admin(n).Version(f.ctx)
	requireStatus(t, err, codes.Unavailable, "certificate signed by unknown authority")
}

func TestNamesInTheCertificate(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	six := f.Add(talostest.NodeOptions{Address: "::1", Listen: "[::1]:0", Config: f.controlPlane})
	_, err := f.admin(six).Version(client.WithNode(f.ctx, "::1"))
	require.NoError(t, err)

	n := f.Add(talostest.NodeOptions{Listen: "127.0.0.1:0", Config: f.controlPlane})
	_, port, err := net.SplitHostPort(n.Endpoint())
	require.NoError(t, err)

	_, err = f.admin(n).Version(client.WithNode(f.ctx, "localhost"))
	requireStatus(t, err, codes.Unavailable, "not localhost")

	f.mustApply(n, auto, f.patched(f.controlPlane, "machine: {certSANs: [localhost]}"))

	_, err = f.dial(role.Admin, "localhost:"+port).Version(client.WithNode(f.ctx, "localhost"))
	assert.NoError(t, err)
}

func TestClientCertificates(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	ca, err := x509.NewCertificateAuthorityFromCertificateAndKey(f.secrets.Certs.OS)
	require.NoError(t, err)

	version := func(n *talostest.Node, opts ...x509.Option) error {
		pair, err := x509.NewKeyPair(ca, append([]x509.Option{x509.Organization("os:admin"), x509.NotBefore(time.Now().Add(-time.Hour))}, opts...)...)
		require.NoError(t, err)

		cfg := clientconfig.NewConfig("test", []string{n.Endpoint()}, ca.CrtPEM, x509.NewCertificateAndKeyFromKeyPair(pair))
		_, err = f.connect(client.WithConfig(cfg)).Version(f.ctx)

		return err
	}

	current, old := f.boot(f.controlPlane, ""), f.boot(f.controlPlane, "v1.2.3")
	single := x509.ExtKeyUsage([]stdx509.ExtKeyUsage{stdx509.ExtKeyUsageClientAuth})
	dual := x509.ExtKeyUsage([]stdx509.ExtKeyUsage{stdx509.ExtKeyUsageClientAuth, stdx509.ExtKeyUsageServerAuth})

	require.NoError(t, version(current, single))
	require.NoError(t, version(old, dual))
	requireStatus(t, version(current, dual), codes.Unavailable, "")

	checking := func(check string) string {
		return f.patched(f.controlPlane, "machine: {features: {apidCheckExtKeyUsage: "+check+"}}")
	}

	require.NoError(t, version(f.boot(checking("false"), "v1.11.0"), dual))
	requireStatus(t, version(f.boot(checking("true"), "v1.11.0"), dual), codes.Unavailable, "")
	requireStatus(t, version(f.boot(checking("false"), "v1.12.6"), dual), codes.Unavailable, "")
	requireStatus(t, version(current, single, x509.NotAfter(time.Now().Add(-time.Minute))), codes.Unavailable, "")
}

func TestRoles(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	n := f.running(1, "")[0]
	reader, backup := f.dial(role.Reader, n.Endpoint()), f.dial(role.EtcdBackup, n.Endpoint())

	_, err := reader.Version(f.ctx)
	require.NoError(t, err)
	_, err = f.readConfig(reader, "v1alpha1")
	requireStatus(t, err, codes.PermissionDenied, "not authorized")
	_, err = f.apply(reader, auto, f.controlPlane)
	requireStatus(t, err, codes.PermissionDenied, "not authorized")
	requireStatus(t, reader.Reboot(f.ctx), codes.PermissionDenied, "not authorized")

	_, err = backup.EtcdStatus(f.ctx)
	require.NoError(t, err)
	_, err = backup.Version(f.ctx)
	requireStatus(t, err, codes.PermissionDenied, "not authorized")

	_, err = f.admin(n).COSI.Get(f.ctx, resource.NewMetadata("runtime", "Absent.talos.dev", "id", resource.VersionUndefined))
	requireStatus(t, err, codes.PermissionDenied, "is not supported")

	lax := f.boot(f.patched(f.controlPlane, "machine: {features: {rbac: false}}"), "v1.11.0")
	assert.NoError(t, f.dial(role.Reader, lax.Endpoint()).Reboot(f.ctx))
}

func TestRouting(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	worker := f.boot(f.worker, "v1.12.6")
	assert.False(t, worker.Up(), "a worker waits for trustd")

	controlPlane, blank := f.boot(f.controlPlane, ""), f.boot("", "v1.13.1")
	elsewhere := talostest.NewNetwork(t).Add(talostest.NodeOptions{Config: f.controlPlane})
	c := f.admin(controlPlane)

	reply, err := c.Version(client.WithNode(f.ctx, worker.Address()))
	require.NoError(t, err)
	assert.Equal(t, "v1.12.6", reply.GetMessages()[0].GetVersion().GetTag())
	assert.Equal(t, []int{1, 0}, []int{worker.Calls("Version"), controlPlane.Calls("")})

	_, err = c.Version(client.WithNode(f.ctx, worker.Endpoint()))
	requireStatus(t, err, codes.Internal, "invalid target")
	_, err = c.Version(client.WithNode(f.ctx, blank.Address()))
	requireStatus(t, err, codes.Unavailable, "unknown authority")
	_, err = c.Version(client.WithNode(f.ctx, elsewhere.Address()))
	requireStatus(t, err, codes.Unavailable, "no route to host")
	_, err = f.admin(worker).Version(client.WithNode(f.ctx, controlPlane.Address()))
	requireStatus(t, err, codes.PermissionDenied, "no request forwarding")

	reply, err = f.insecure(blank).Version(client.WithNode(f.ctx, worker.Address()))
	require.NoError(t, err)
	assert.Equal(t, "v1.13.1", reply.GetMessages()[0].GetVersion().GetTag(), "maintenance mode ignores routing")

	many := client.WithNodes(f.ctx, worker.Address(), blank.Address())
	reply, err = c.Version(many)
	require.ErrorContains(t, err, blank.Address())
	require.Len(t, reply.GetMessages(), 1)
	assert.Equal(t, worker.Address(), reply.GetMessages()[0].GetMetadata().GetHostname())
	assert.Equal(t, "v1.12.6", reply.GetMessages()[0].GetVersion().GetTag())

	_, err = safe.StateListAll[*cluster.Member](many, c.COSI)
	requireStatus(t, err, codes.InvalidArgument, "one-2-many")

	members, err := safe.StateListAll[*cluster.Member](f.ctx, c.COSI)
	require.NoError(t, err)
	assert.Equal(t, 2, members.Len())
}

func TestHangAnswersNothingUntilHealed(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	n := f.boot(f.controlPlane, "")
	n.Inject(talostest.Hang)

	ctx, cancel := context.WithTimeout(f.ctx, 200*time.Millisecond)
	defer cancel()

	_, err := f.admin(n).Version(ctx)
	requireStatus(t, err, codes.DeadlineExceeded, "")

	var seen []string

	n.Heal()
	n.OnCall(func(method string) { seen = append(seen, fmt.Sprint(method, n.Calls(method))) })

	_, err = f.admin(n).Version(f.ctx)
	require.NoError(t, err)
	n.OnCall(nil)
	assert.Equal(t, []string{"Version1"}, seen)
}

func TestWatchFollowsTheNode(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	n := f.boot(f.controlPlane, "")
	events := make(chan state.Event)
	require.NoError(t, f.admin(n).COSI.Watch(f.ctx, runtime.NewMachineStatus().Metadata(), events))
	require.NoError(t, n.Bootstrap())

	for event := range events {
		status, ok := event.Resource.(*runtime.MachineStatus)
		require.True(t, ok, event.Error)

		if status.TypedSpec().Stage == runtime.MachineStageRunning {
			break
		}
	}
}

func BenchmarkThousandNodes(b *testing.B) {
	f := newFixture(b)

	for b.Loop() {
		network, err := talostest.Open()
		require.NoError(b, err)
		network.Add(talostest.NodeOptions{Config: f.controlPlane})

		for range 999 {
			network.Add(talostest.NodeOptions{Config: f.worker})
		}

		network.Close()
	}
}
