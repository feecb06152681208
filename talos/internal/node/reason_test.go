package node_test

import (
	"context"
	"testing"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/talostest"
)

func (f *fixture) image(reference string) node.Image {
	image, err := node.ParseImage(reference)
	require.NoError(f.t, err)

	return image
}

func TestAFailedPullKeepsItsReason(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	n := f.boot(machineconfig.ControlPlane, talostest.NodeOptions{})
	c, ctx, image := f.dial(n.Endpoint(), n.Address(), f.admin), f.within(time.Minute), f.image("registry.invalid/installer:nope")

	_, pullErr := c.Pull(ctx, image)

	for _, err := range []error{pullErr, c.Upgrade(ctx, "v1.12.6", image, node.RebootDefault, false)} {
		require.ErrorContains(t, err, "not found")
		assert.NotContains(t, err.Error(), "occurred")
		assert.NotContains(t, err.Error(), "\n")
		assert.False(t, node.IsRetryable(err))
	}
}

func TestAnEtcdErrorKeepsItsReason(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	n := f.boot(machineconfig.ControlPlane, talostest.NodeOptions{})
	require.NoError(t, n.Bootstrap())

	err := f.dial(n.Endpoint(), n.Address(), f.admin).Call(f.within(time.Minute), 0, func(ctx context.Context, talos *client.Client) error {
		return talos.EtcdLeaveCluster(ctx, &machine.EtcdLeaveClusterRequest{})
	})
	assert.ErrorContains(t, err, "not enough started members")
}

func TestAReasonHoldsNoConfigValue(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	c := f.dial("127.0.0.1:1", "", f.admin)

	for message, want := range map[string]string{
		"2 error(s) occurred:\n\tHead \"https://me:hunter2@hunter2.invalid/v2/?token=hunter2\": " +
			"dial tcp: lookup hunter2.invalid on 127.0.0.53:53: no such host\n\ttimeout": "no such host; timeout",
		"1 error(s) occurred:\n\tunknown keys found:\nmachine:\n\tkey: hunter2": "unknown keys found",
		"1 error occurred:\n\t* v1alpha1.Config: invalid value hunter2\n\n":     "1 error occurred",
		"cannot be applied\n\tdiff: hunter2":                                    "cannot be applied",
	} {
		err := c.Call(t.Context(), 0, func(context.Context, *client.Client) error { return status.Error(codes.Unknown, message) })
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestInstallerOutputIsReadAcrossChunks(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	n := f.boot(machineconfig.ControlPlane, talostest.NodeOptions{})
	c, ctx := f.dial(n.Endpoint(), n.Address(), f.admin), f.within(time.Minute)

	name, err := c.Pull(ctx, f.image("registry.invalid/installer:v1.13.10"))
	require.NoError(t, err)

	announced, err := c.Install(ctx, name)
	require.NoError(t, err)
	assert.Equal(t, node.Version("v1.13.10"), announced)

	n.Inject(talostest.InstallerFails)

	_, err = c.Install(ctx, name)
	assert.ErrorContains(t, err, "(no space left on device)")
}

func TestARefusedResetIsFinal(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	n := f.boot(machineconfig.ControlPlane, talostest.NodeOptions{Platform: talostest.PlatformContainer})
	c, ctx := f.dial(n.Endpoint(), n.Address(), f.admin), f.within(time.Minute)

	err := c.Reset(ctx, node.ResetOptions{})
	require.ErrorContains(t, err, `refused the reset: failed to reset: volume "STATE" is not located`)
	assert.False(t, node.IsRetryable(err))

	err = f.dial(n.Endpoint(), n.Address(), f.credentials(f.issue("os:reader", time.Now()))).Reset(ctx, node.ResetOptions{})
	assert.Equal(t, node.WeakRole, node.KindOf(err))

	n.PowerOff()
	assert.Equal(t, node.Unreachable, node.KindOf(c.Reset(ctx, node.ResetOptions{})))
}
