package talostest_test

import (
	"strings"
	"testing"

	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/siderolabs/talos/pkg/machinery/resources/block"
	"github.com/siderolabs/talos/pkg/machinery/resources/cluster"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"terraform-provider-talos/talos/talostest"
)

var factoryID = strings.Repeat("ab", 32)

func (f *fixture) firstConfig(opts talostest.NodeOptions, cfg string) *talostest.Node {
	f.t.Helper()

	n := f.Add(opts)
	_, err := f.apply(f.insecure(n), auto, cfg)
	require.NoError(f.t, err)

	return n
}

func (f *fixture) identity(c *client.Client) error {
	_, err := safe.StateGetByID[*cluster.Identity](f.ctx, c.COSI, cluster.LocalIdentity)

	return err
}

func TestANodeAnswersAsItsISOUntilTheInstallIsDone(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	f.boot(f.controlPlane, "")
	worker := f.patched(f.worker, "machine: {install: {image: 'registry.invalid/installer:v1.14.0'}}")

	for stage, opts := range map[runtime.MachineStage]talostest.NodeOptions{
		runtime.MachineStageBooting:    {InstallDelay: long, BootsInstaller: true},
		runtime.MachineStageInstalling: {InstallTime: long, BootsInstaller: true},
	} {
		n := f.firstConfig(opts, worker)
		c := f.admin(n)
		assert.Equal(t, stage, f.machineStatus(c).Stage)
		assert.Equal(t, "absent", f.service(n, "kubelet"))
		assert.Equal(t, "absent", f.service(n, "cri"))
		require.ErrorContains(t, f.identity(c), "doesn't exist")

		version, err := c.Version(f.ctx)
		require.NoError(t, err)
		assert.Equal(t, talostest.DefaultVersion, version.GetMessages()[0].GetVersion().GetTag())

		n.PowerOff()
		n.PowerOn()
		assert.True(t, n.InMaintenance(), "no disk held the config")
	}
}

func TestAnInstallNeedsItsDisk(t *testing.T) {
	t.Parallel()

	f := newFixture(t)

	for name, device := range map[string]string{
		"/dev/nvme0n1": "", "/dev/sr0": "", "/dev/vda": "/dev/vda", "/dev/disk/by-id/ata-SIM-HDD": "/dev/sdb",
	} {
		n := f.firstConfig(talostest.NodeOptions{ExtraDisks: []string{"/dev/vda"}}, f.patched(f.controlPlane, "machine: {install: {disk: "+name+"}}"))
		f.settle()
		require.Equal(t, device == "", n.InMaintenance(), name)
		assert.Equal(t, 1, n.Reboots())

		if device != "" {
			disk, err := safe.StateGetByID[*block.SystemDisk](f.ctx, f.admin(n).COSI, block.SystemDiskID)
			require.NoError(t, err)
			assert.Equal(t, device, disk.TypedSpec().DevPath)
		}
	}
}

func TestAnInstalledBlankNodeDoesNotInstall(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	n := f.Add(talostest.NodeOptions{Installed: true, InstallTime: long})
	require.ErrorContains(t, f.identity(f.insecure(n)), "doesn't exist")

	_, err := f.apply(f.insecure(n), auto, f.patched(f.controlPlane, "machine: {install: {disk: /dev/none}}"))
	require.NoError(t, err)
	f.settle()
	assert.Zero(t, n.Reboots())
	assert.NoError(t, f.identity(f.admin(n)))
}

func TestAnInstallBootsItsInstaller(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	cfg := f.patched(f.controlPlane, "machine: {install: {image: 'factory.invalid/installer/"+factoryID+":v1.13.2'}}")
	opts := talostest.NodeOptions{Version: "v1.12.6", Platform: "nocloud", BootsInstaller: true}
	uki := f.firstConfig(opts, cfg)
	opts.GRUB = true
	grub := f.firstConfig(opts, cfg)
	grubCopying := f.firstConfig(opts, f.patched(cfg, "machine: {install: {grubUseUKICmdline: true}}"))
	missing := f.firstConfig(opts, strings.ReplaceAll(cfg, ":v1.13.2", ":nope"))
	f.settle()

	assert.Equal(t, []string{"v1.13.2", factoryID, "metal"}, []string{uki.Version(), uki.Schematic(), uki.Platform()})
	assert.Equal(t, "nocloud", grub.Platform())
	assert.Equal(t, "metal", grubCopying.Platform())
	assert.True(t, missing.InMaintenance())
}

func TestAnAdminIsAReaderJustAfterTheFirstConfig(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	c := f.admin(f.firstConfig(talostest.NodeOptions{ReaderRoleTime: long, InstallTime: long}, f.controlPlane))

	_, err := c.Version(f.ctx)
	require.NoError(t, err)

	_, err = f.readConfig(c, "v1alpha1")
	requireStatus(t, err, codes.PermissionDenied, "not authorized")
}

func TestPlatformAndSecureBoot(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	c := f.insecure(f.Add(talostest.NodeOptions{Platform: "hcloud", SecureBoot: true}))

	version, err := c.Version(f.ctx)
	require.NoError(t, err)
	assert.Equal(t, "hcloud", version.GetMessages()[0].GetPlatform().GetName())
	assert.Equal(t, "cloud", version.GetMessages()[0].GetPlatform().GetMode())

	platform, err := safe.StateGetByID[*runtime.PlatformMetadata](f.ctx, c.COSI, runtime.PlatformMetadataID)
	require.NoError(t, err)
	assert.Equal(t, "hcloud", platform.TypedSpec().Platform)

	security, err := safe.StateGetByID[*runtime.SecurityState](f.ctx, c.COSI, runtime.SecurityStateID)
	require.NoError(t, err)
	assert.True(t, security.TypedSpec().SecureBoot)
}

func TestContainersShareABootIDAndRefuseWhatNeedsAMachine(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	opts := talostest.NodeOptions{Config: f.controlPlane, Platform: talostest.PlatformContainer}
	n := f.Add(opts)
	c := f.admin(n)
	assert.Equal(t, f.bootID(c), f.bootID(f.admin(f.Add(opts))))

	_, legacyErr := c.MachineClient.Upgrade(f.ctx, &machine.UpgradeRequest{}) //nolint:staticcheck // Nodes still serve it.
	_, lifecycleErr := receive(c.LifecycleClient.Upgrade(f.ctx, &machine.LifecycleServiceUpgradeRequest{}))

	for _, err := range []error{c.Reboot(f.ctx), c.Shutdown(f.ctx), legacyErr, lifecycleErr} {
		requireStatus(t, err, codes.FailedPrecondition, "not supported in container mode")
	}

	requireStatus(t, f.wipe(n, false), codes.Unknown, `volume "STATE" is not located`)
}

func TestPullErrorsSpanLinesAndInstallerOutputComesInChunks(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	c := f.admin(f.boot(f.controlPlane, ""))
	store := &common.ContainerdInstance{Driver: common.ContainerDriver_CRI, Namespace: common.ContainerdNamespace_NS_SYSTEM}

	_, err := receive(c.ImageClient.Pull(f.ctx, &machine.ImageServicePullRequest{Containerd: store, ImageRef: "registry.invalid/installer:nope"}))
	requireStatus(t, err, codes.NotFound, "error pulling image: 1 error(s) occurred:\n\tfailed to pull image")

	const image, banner = "registry.invalid/installer:v1.13.10", "running Talos installer v1.13.10\n"

	_, err = receive(c.ImageClient.Pull(f.ctx, &machine.ImageServicePullRequest{Containerd: store, ImageRef: image}))
	require.NoError(t, err)

	replies, err := receive(c.LifecycleClient.Upgrade(f.ctx, &machine.LifecycleServiceUpgradeRequest{
		Containerd: store, Source: &machine.InstallArtifactsSource{ImageName: image},
	}))
	require.NoError(t, err)

	var output string

	for _, reply := range replies {
		chunk := reply.GetProgress().GetMessage()
		assert.LessOrEqual(t, len(chunk), 512)
		assert.NotContains(t, chunk, banner)

		output += chunk
	}

	assert.Contains(t, output, banner)
}
