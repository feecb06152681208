package imagefactory

import (
	"net/http"
	"testing"

	"github.com/siderolabs/talos/pkg/machinery/platforms"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/talostest"
)

func target(t *testing.T, platform, architecture string, secureBoot bool) Target {
	t.Helper()

	parsed, err := ParsePlatform(platform)
	require.NoError(t, err)

	return Target{"v1.14.4", parsed, architecture, secureBoot}
}

func TestAssetNames(t *testing.T) {
	t.Parallel()

	const files = "https://factory.talos.dev/image/ID/v1.14.4/"

	public := newClient(t, Options{})

	assert.Equal(t, Assets{
		Installer: "factory.talos.dev/metal-installer/ID:v1.14.4", PXE: "https://pxe.factory.talos.dev/pxe/ID/v1.14.4/metal-amd64",
		ISO: files + "metal-amd64.iso", DiskImage: files + "metal-amd64.raw.zst", Kernel: files + "kernel-amd64", Initramfs: files + "initramfs-amd64.xz",
	}, public.Assets("ID", Overlay{}, target(t, "metal", "amd64", false)))

	assert.Equal(t, Assets{
		Installer: "factory.talos.dev/nocloud-installer-secureboot/ID:v1.14.4", PXE: "https://pxe.factory.talos.dev/pxe/ID/v1.14.4/nocloud-arm64-secureboot",
		ISO: files + "nocloud-arm64-secureboot.iso", DiskImage: files + "nocloud-arm64-secureboot.raw.xz",
		Kernel: files + "kernel-arm64", Initramfs: files + "initramfs-arm64.xz",
	}, public.Assets("ID", Overlay{}, target(t, "nocloud", "arm64", true)))

	assert.Equal(t, files+"metal-arm64.raw.xz", public.Assets("ID", Overlay{Name: "rock64"}, target(t, "metal", "arm64", false)).DiskImage)
	assert.Equal(t, files+"alibabacloud-amd64.qcow2", public.Assets("ID", Overlay{}, target(t, "alibabacloud", "amd64", false)).DiskImage)
	assert.Empty(t, public.Assets("ID", Overlay{}, target(t, "vultr", "amd64", false)).DiskImage)
	assert.Empty(t, public.Assets("ID", Overlay{}, target(t, "equinixMetal", "amd64", false)).Installer)

	own := newClient(t, Options{URL: "https://images.example.com:8443/"}).Assets("ID", Overlay{}, target(t, "aws", "amd64", false))
	assert.Equal(t, "images.example.com:8443/aws-installer/ID:v1.14.4", own.Installer)
	assert.Equal(t, "https://images.example.com:8443/image/ID/v1.14.4/aws-amd64.raw.xz", own.DiskImage)
}

func TestEveryPlatformsFilesAreServedOnceRegistered(t *testing.T) {
	t.Parallel()

	client := newClient(t, Options{URL: talostest.NewFactory(t, talostest.FactoryOptions{}).URL()})
	status := func(url string) int {
		response, err := http.Head(url)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())

		return response.StatusCode
	}

	assert.Equal(t, http.StatusNotFound, status(client.Assets(emptyID, Overlay{}, target(t, "metal", "amd64", false)).ISO))

	_, err := client.Register(t.Context(), Schematic{})
	require.NoError(t, err)

	for i, platform := range platforms.CloudPlatforms() {
		assets := client.Assets(emptyID, Overlay{}, target(t, platform.Name, "amd64", i%2 == 0))

		for _, url := range []string{assets.ISO, assets.DiskImage, assets.PXE, assets.Kernel, assets.Initramfs} {
			if url != "" {
				assert.Equal(t, http.StatusOK, status(url), url)
			}
		}
	}
}

func TestTargetsAreChecked(t *testing.T) {
	t.Parallel()

	for text, want := range map[string]string{
		"1.13.9": "v1.13.9", "v1.15.0-beta.0": "v1.15.0-beta.0", "v1.13": "", "latest": "", "": "", "v1.13.9+x": "", "v1.13.9/../x": "", "v1.13.9-a?b": "",
	} {
		got, err := ParseVersion(text)
		assert.Equal(t, want, got, text)
		assert.Equal(t, want == "", err != nil, text)
	}

	_, err := ParsePlatform("digitalocean")
	assert.ErrorContains(t, err, "did you mean digital-ocean?")

	_, err = ParsePlatform("proxmox")
	assert.ErrorContains(t, err, "metal, nocloud, ")
	assert.Equal(t, "siderolabs/sbc-raspberrypi", BoardImage("rpi_generic"))
}
