package talostest_test

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"terraform-provider-talos/talos/talostest"
)

const installer = "registry.invalid/installer"

var systemContainerd = &common.ContainerdInstance{Driver: common.ContainerDriver_CRI, Namespace: common.ContainerdNamespace_NS_SYSTEM}

func (f *fixture) pull(n *talostest.Node, image string) (string, error) {
	stream, err := f.admin(n).ImageClient.Pull(f.ctx, &machine.ImageServicePullRequest{Containerd: systemContainerd, ImageRef: image})
	require.NoError(f.t, err)

	reply, err := stream.Recv()

	return reply.GetName(), err
}

func (f *fixture) install(n *talostest.Node, image string) (exitCode int32, err error) {
	stream, err := f.admin(n).LifecycleClient.Upgrade(f.ctx, &machine.LifecycleServiceUpgradeRequest{
		Containerd: systemContainerd, Source: &machine.InstallArtifactsSource{ImageName: image},
	})
	require.NoError(f.t, err)

	for {
		reply, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return exitCode, nil
		} else if err != nil {
			return 0, err
		}

		exitCode = reply.GetProgress().GetExitCode()
	}
}

func (f *fixture) upgrade(n *talostest.Node, image string) error {
	_, err := f.admin(n).MachineClient.Upgrade(f.ctx, &machine.UpgradeRequest{Image: image}) //nolint:staticcheck // the call of older releases
	f.settle()

	return err
}

func TestLifecycleUpgradeOnlyInstalls(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	n, schematic := f.boot(f.controlPlane, "v1.13.0"), strings.Repeat("ab", 32)
	image := installer + "/" + schematic + ":v1.13.9"

	_, err := f.install(n, image)
	requireStatus(t, err, codes.Internal, "not found in containerd store")

	pinned, err := f.pull(n, image)
	require.NoError(t, err)
	assert.Contains(t, pinned, schematic+"@sha256:")

	n.Inject(talostest.InstallerFails)

	exitCode, err := f.install(n, pinned)
	require.NoError(t, err)
	assert.EqualValues(t, 1, exitCode)

	n.Heal()

	exitCode, err = f.install(n, pinned)
	require.NoError(t, err)
	assert.Zero(t, exitCode)
	f.settle()
	assert.Equal(t, "v1.13.0", n.Version())

	require.NoError(t, f.admin(n).Reboot(f.ctx))
	f.settle()
	assert.Equal(t, "v1.13.9", n.Version())

	extension, err := safe.StateGetByID[*runtime.ExtensionStatus](f.ctx, f.admin(n).COSI, "0")
	require.NoError(t, err)
	assert.Equal(t, schematic, extension.TypedSpec().Metadata.Version)

	require.NoError(t, f.admin(n).Rollback(f.ctx))
	f.settle()
	assert.Equal(t, []string{"v1.13.0", ""}, []string{n.Version(), n.Schematic()})
}

func TestOlderUpgradeCall(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	nodes, byDigest := f.running(2, "v1.12.6"), installer+"@sha256:"+strings.Repeat("0", 64)
	n := f.boot(f.worker, "v1.12.6")

	_, err := f.pull(n, installer+":v1.13.9")
	requireStatus(t, err, codes.Unimplemented, "unknown service")
	require.ErrorContains(t, f.upgrade(nodes[0], installer+":v1.13.9"), "insufficient to maintain quorum")
	require.ErrorContains(t, f.upgrade(n, byDigest), "not found")
	require.NoError(t, f.AddImage(byDigest, "v1.13.9", ""))

	for _, fault := range []talostest.Fault{talostest.InstallerFails, talostest.RollsBack} {
		n.Inject(fault)
		require.NoError(t, f.upgrade(n, byDigest))
		n.Heal()
	}

	require.NoError(t, f.upgrade(n, installer+":v1.15.0"), "too long a jump fails only in the installer")
	assert.Equal(t, "v1.12.6", n.Version())
	assert.Equal(t, 3, n.Reboots())

	require.NoError(t, f.upgrade(n, byDigest))
	assert.Equal(t, "v1.13.9", n.Version())

	require.NoError(t, n.Upgrade(installer+":v1.14.0"))
	assert.Equal(t, "v1.14.0", n.Version())
}
