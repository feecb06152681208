package talostest_test

import (
	"context"
	"crypto/tls"
	"io"
	"testing"
	"time"

	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/client"
	clientconfig "github.com/siderolabs/talos/pkg/machinery/client/config"
	"github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/config/configpatcher"
	"github.com/siderolabs/talos/pkg/machinery/config/encoder"
	"github.com/siderolabs/talos/pkg/machinery/config/generate"
	"github.com/siderolabs/talos/pkg/machinery/config/generate/secrets"
	machinetype "github.com/siderolabs/talos/pkg/machinery/config/machine"
	configresource "github.com/siderolabs/talos/pkg/machinery/resources/config"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	"github.com/siderolabs/talos/pkg/machinery/role"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"terraform-provider-talos/talos/talostest"
)

const (
	patience = 2 * time.Minute
	tick     = 10 * time.Millisecond

	livePatch   = "machine: {sysctls: {vm.swappiness: '1'}}"
	rebootPatch = "machine: {env: {HTTP_PASSWORD: hunter2}}"

	auto     = machine.ApplyConfigurationRequest_AUTO
	noReboot = machine.ApplyConfigurationRequest_NO_REBOOT
	staged   = machine.ApplyConfigurationRequest_STAGED
	try      = machine.ApplyConfigurationRequest_TRY
)

// fixture is a network, and the configs of one cluster for it.
type fixture struct {
	*talostest.Network

	t                    testing.TB
	ctx                  context.Context
	secrets              *secrets.Bundle
	controlPlane, worker string
}

func newFixture(t testing.TB, opts ...talostest.NetworkOption) *fixture {
	t.Helper()

	return newCluster(t, talostest.NewNetwork(t, opts...))
}

func newCluster(t testing.TB, network *talostest.Network) *fixture {
	t.Helper()

	// The v1.6 contract has an ECDSA service account key, which is quick to make.
	bundle, err := secrets.NewBundle(secrets.NewClock(), config.TalosVersion1_6)
	require.NoError(t, err)

	input, err := generate.NewInput("test", network.KubernetesEndpoint(), "1.34.3",
		generate.WithSecretsBundle(bundle), generate.WithVersionContract(config.TalosVersion1_11),
		generate.WithInstallDisk("/dev/sda"), generate.WithClusterDiscovery(true))
	require.NoError(t, err)

	render := func(kind machinetype.Type) string {
		cfg, err := input.Config(kind)
		require.NoError(t, err)

		text, err := cfg.EncodeString(encoder.WithComments(encoder.CommentsDisabled))
		require.NoError(t, err)

		return text
	}

	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	t.Cleanup(cancel)

	return &fixture{
		Network: network, t: t, ctx: ctx, secrets: bundle,
		controlPlane: render(machinetype.TypeControlPlane), worker: render(machinetype.TypeWorker),
	}
}

func (f *fixture) patched(base, patch string) string {
	f.t.Helper()

	loaded, err := configpatcher.LoadPatch([]byte(patch))
	require.NoError(f.t, err)

	output, err := configpatcher.Apply(configpatcher.WithBytes([]byte(base)), []configpatcher.Patch{loaded})
	require.NoError(f.t, err)

	text, err := output.Bytes()
	require.NoError(f.t, err)

	return string(text)
}

func (f *fixture) boot(cfg, version string) *talostest.Node {
	return f.Add(talostest.NodeOptions{Config: cfg, Version: version})
}

// running returns bootstrapped control planes.
func (f *fixture) running(count int, version string) (nodes []*talostest.Node) {
	f.t.Helper()

	for range count {
		nodes = append(nodes, f.boot(f.controlPlane, version))
	}

	require.NoError(f.t, nodes[0].Bootstrap())
	require.Len(f.t, f.EtcdMembers(), count)

	return nodes
}

func (f *fixture) talosconfig(as role.Role, endpoint string) *clientconfig.Config {
	f.t.Helper()

	certificate, err := f.secrets.GenerateTalosAPIClientCertificate(role.MakeSet(as))
	require.NoError(f.t, err)

	return clientconfig.NewConfig("test", []string{endpoint}, f.secrets.Certs.OS.Crt, certificate)
}

func (f *fixture) connect(opts ...client.OptionFunc) *client.Client {
	f.t.Helper()

	c, err := client.New(f.ctx, opts...)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = c.Close() })

	return c
}

func (f *fixture) dial(as role.Role, endpoint string) *client.Client {
	return f.connect(client.WithConfig(f.talosconfig(as, endpoint)))
}

func (f *fixture) admin(n *talostest.Node) *client.Client { return f.dial(role.Admin, n.Endpoint()) }

func (f *fixture) insecure(n *talostest.Node) *client.Client {
	return f.connect(client.WithEndpoints(n.Endpoint()), client.WithTLSConfig(&tls.Config{InsecureSkipVerify: true}))
}

func (f *fixture) apply(c *client.Client, mode machine.ApplyConfigurationRequest_Mode, cfg string) (*machine.ApplyConfiguration, error) {
	return f.send(c, &machine.ApplyConfigurationRequest{Mode: mode, Data: []byte(cfg)})
}

func (f *fixture) send(c *client.Client, request *machine.ApplyConfigurationRequest) (*machine.ApplyConfiguration, error) {
	reply, err := c.ApplyConfiguration(f.ctx, request)
	if err != nil {
		return nil, err
	}

	return reply.GetMessages()[0], nil
}

func (f *fixture) mustApply(n *talostest.Node, mode machine.ApplyConfigurationRequest_Mode, cfg string) *machine.ApplyConfiguration {
	f.t.Helper()

	reply, err := f.apply(f.admin(n), mode, cfg)
	require.NoError(f.t, err)

	return reply
}

func (f *fixture) readConfig(c *client.Client, id string) (string, error) {
	resource, err := safe.StateGetByID[*configresource.MachineConfig](f.ctx, c.COSI, id)
	if err != nil {
		return "", err
	}

	text, err := resource.Provider().Bytes()

	return string(text), err
}

func (f *fixture) bootID(c *client.Client) string {
	f.t.Helper()

	reader, err := c.Read(f.ctx, "/proc/sys/kernel/random/boot_id")
	require.NoError(f.t, err)

	id, err := io.ReadAll(reader)
	require.NoError(f.t, err)

	return string(id)
}

func (f *fixture) settle() {
	f.t.Helper()
	require.NoError(f.t, f.Settle())
}

func requireStatus(t testing.TB, err error, code codes.Code, text string) {
	t.Helper()
	require.ErrorContains(t, err, text)
	require.Equal(t, code, client.StatusCode(err), err)
}

func (f *fixture) machineStatus(c *client.Client) runtime.MachineStatusSpec {
	f.t.Helper()

	status, err := safe.StateGetByID[*runtime.MachineStatus](f.ctx, c.COSI, runtime.MachineStatusID)
	require.NoError(f.t, err)

	return *status.TypedSpec()
}

// serviceState gives a service's state and last event, or "absent".
func serviceState(ctx context.Context, c *client.Client, id string) (string, error) {
	services, err := c.ServiceInfo(ctx, id)
	if err != nil || len(services) == 0 {
		return "absent", err
	}

	return services[0].Service.GetState() + " / " + services[0].Service.GetEvents().GetEvents()[0].GetMsg(), nil
}

func (f *fixture) service(n *talostest.Node, id string) string {
	f.t.Helper()

	state, err := serviceState(f.ctx, f.admin(n), id)
	require.NoError(f.t, err)

	return state
}

func (f *fixture) eventually(condition func() bool) {
	f.t.Helper()

	for deadline := time.Now().Add(patience); !condition(); time.Sleep(tick) {
		require.True(f.t, time.Now().Before(deadline), "the condition never held")
	}
}
