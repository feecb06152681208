package node_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/talostest"
)

// fixture is a simulated network and the secrets of one cluster.
type fixture struct {
	*talostest.Network

	t       *testing.T
	secrets *machineconfig.Secrets
	admin   node.Credentials
}

func newFixture(t *testing.T) *fixture {
	t.Helper()

	secrets, err := machineconfig.NewSecrets(machineconfig.Format{Major: 1, Minor: 6})
	require.NoError(t, err)

	f := &fixture{Network: talostest.NewNetwork(t), t: t, secrets: secrets}
	f.admin = f.credentials(f.issue("os:admin", time.Now()))

	return f
}

func (f *fixture) issue(role string, at time.Time) machineconfig.ClientCertificate {
	certificate, err := f.secrets.IssueClient([]string{role}, at, time.Hour)
	require.NoError(f.t, err)

	return certificate
}

func (f *fixture) credentials(certificate machineconfig.ClientCertificate) node.Credentials {
	credentials, err := node.NewCredentials(certificate.CA, certificate.Crt, certificate.Key)
	require.NoError(f.t, err)

	return credentials
}

func (f *fixture) boot(role machineconfig.Role, options talostest.NodeOptions) *talostest.Node {
	result, err := machineconfig.Generate(machineconfig.Options{
		ClusterName: "test", ClusterEndpoint: f.KubernetesEndpoint(), KubernetesVersion: "1.34.3",
		InstallDisk: "/dev/sda", InstallImage: machineconfig.DefaultInstallImage, DNSDomain: "cluster.local",
		Format: machineconfig.Format{Major: 1, Minor: 2},
	}, f.secrets, role, nil, machineconfig.PatchOptions{})
	require.NoError(f.t, err)

	options.Config = result.Config
	n := f.Add(options)
	require.NoError(f.t, f.Settle())

	return n
}

func (f *fixture) dial(endpoint, address string, credentials node.Credentials) *node.Client {
	target, err := node.NewTarget(endpoint, address)
	require.NoError(f.t, err)

	client, err := node.Dial(target, credentials)
	require.NoError(f.t, err)
	f.t.Cleanup(client.Close)

	return client
}

func (f *fixture) within(limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(f.t.Context(), limit)
	f.t.Cleanup(cancel)

	return ctx
}
