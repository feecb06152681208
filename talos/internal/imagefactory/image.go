package imagefactory

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	"github.com/siderolabs/talos/pkg/machinery/platforms"

	"terraform-provider-talos/talos/internal/imageref"
	"terraform-provider-talos/talos/internal/machineconfig/schema"
)

// Target is the release and the kind of machine that a schematic is built for.
type Target struct {
	// Version is as ParseVersion gives it.
	Version      string
	Platform     platforms.Platform
	Architecture string
	SecureBoot   bool
}

// Assets say where a factory serves one image. What the platform does not have is "".
type Assets struct {
	Installer, ISO, DiskImage, PXE, Kernel, Initramfs string
}

// ParseVersion reads a full Talos version, and gives it with its "v".
func ParseVersion(text string) (string, error) {
	version, err := semver.Parse(strings.TrimPrefix(strings.TrimSpace(text), "v"))
	if err != nil || len(version.Build) > 0 {
		return "", errors.New("must be a full Talos version, such as v1.13.9")
	}

	return "v" + version.String(), nil
}

// ParsePlatform finds a platform by its name in Talos.
func ParsePlatform(name string) (platforms.Platform, error) {
	// Talos 1.14 adds alibabacloud, which this machinery lacks.
	known := append(platforms.CloudPlatforms(), platforms.MetalPlatform(), platforms.Platform{Name: "alibabacloud", DiskImageSuffix: "qcow2"})
	names := make([]string, len(known))

	for i, platform := range known {
		if platform.Name == name {
			return platform, nil
		}

		names[i] = platform.Name
	}

	if nearest, slip := schema.Nearest(name, names); slip {
		return platforms.Platform{}, fmt.Errorf("is not a platform of Talos; did you mean %s?", nearest)
	}

	slices.Sort(names)

	return platforms.Platform{}, fmt.Errorf("must be one of %s", strings.Join(names, ", "))
}

// BoardImage is the image that holds the official overlay of this name, or "" if machinery knows none.
func BoardImage(overlay string) string {
	for _, board := range platforms.SBCs() {
		if board.OverlayName == overlay {
			return board.OverlayImage
		}
	}

	return ""
}

// Assets names the images of the schematic with this ID. It dials nothing.
func (c *Client) Assets(id string, overlay Overlay, target Target) Assets {
	platform, arch := target.Platform, target.Architecture

	// Boards are flashed with tools that read xz.
	if overlay.Name != "" {
		platform.DiskImageSuffix = "raw.xz"
	}

	installer := platform.Name + "-installer"
	iso, disk, pxe := platform.ISOPath(arch), platform.DiskImageDefaultPath(arch), platform.PXEScriptPath(arch)

	if target.SecureBoot {
		installer += "-secureboot"
		iso, disk, pxe = platform.SecureBootISOPath(arch), platform.SecureBootDiskImageDefaultPath(arch), platform.SecureBootPXEScriptPath(arch)
	}

	file := func(name string) string { return c.base.JoinPath("image", id, target.Version, name).String() }

	// The public factory serves iPXE on a host of its own.
	pxeHost := *c.base
	if pxeHost.Host == imageref.PublicFactory {
		pxeHost.Host = "pxe." + pxeHost.Host
	}

	assets := Assets{
		ISO:       file(iso),
		PXE:       pxeHost.JoinPath("pxe", id, target.Version, pxe).String(),
		Kernel:    file(platform.KernelPath(arch)),
		Initramfs: file(platform.InitramfsPath(arch)),
	}

	// An image reference cannot hold the capital of equinixMetal.
	if installer == strings.ToLower(installer) {
		assets.Installer = fmt.Sprintf("%s/%s/%s:%s", c.base.Host, installer, id, target.Version)
	}

	if platform.DiskImageSuffix != "" {
		assets.DiskImage = file(disk)
	}

	return assets
}
