//go:build talos

package lifecycle

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/blang/semver/v4"
	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/siderolabs/talos/pkg/machinery/resources/block"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
)

const (
	emptySchematic = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba"
	smallestDisk   = 8e9
	callTimeout    = 30 * time.Second
)

// machine is what a node in maintenance mode tells of itself.
type machine struct {
	address      string
	controlPlane bool

	version             semver.Version
	platform, schematic string
	secureBoot          bool
	disk                string
}

// inspect fails unless the machine is in maintenance mode. It reads resources, as Talos 1.12 answers little else there.
func inspect(ctx context.Context, address string) (machine, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()

	// A configured node refuses a client without a certificate.
	c, err := client.New(ctx, client.WithEndpoints(address), client.WithTLSConfig(&tls.Config{InsecureSkipVerify: true}))
	if err != nil {
		return machine{}, err
	}

	defer c.Close()

	version, versionErr := safe.StateGetByID[*runtime.Version](ctx, c.COSI, runtime.NewVersion().Metadata().ID())
	if versionErr != nil {
		return machine{}, versionErr
	}

	platform, platformErr := safe.StateGetByID[*runtime.PlatformMetadata](ctx, c.COSI, runtime.PlatformMetadataID)
	security, securityErr := safe.StateGetByID[*runtime.SecurityState](ctx, c.COSI, runtime.SecurityStateID)
	extensions, extensionsErr := safe.StateListAll[*runtime.ExtensionStatus](ctx, c.COSI)
	disk, diskErr := installDisk(ctx, c)

	if err = errors.Join(platformErr, securityErr, extensionsErr, diskErr); err != nil {
		return machine{}, err
	}

	m := machine{address: address, platform: platform.TypedSpec().Platform, secureBoot: security.TypedSpec().SecureBoot, disk: disk}

	for extension := range extensions.All() {
		if metadata := extension.TypedSpec().Metadata; metadata.Name == "schematic" {
			m.schematic = metadata.Version
		}
	}

	m.version, err = semver.ParseTolerant(version.TypedSpec().Version)

	return m, err
}

// installDisk is DISK, or the disk that holds Talos already, or the first built-in one that is large enough.
func installDisk(ctx context.Context, c *client.Client) (string, error) {
	if disk := os.Getenv("DISK"); disk != "" {
		return disk, nil
	}

	system, err := block.GetSystemDisk(ctx, c.COSI)
	if err != nil {
		return "", err
	}

	if system != nil {
		return system.DevPath, nil
	}

	disks, err := safe.StateListAll[*block.Disk](ctx, c.COSI)
	if err != nil {
		return "", err
	}

	for disk := range disks.All() {
		spec := disk.TypedSpec()
		if !spec.Readonly && !spec.CDROM && spec.Transport != "" && spec.Transport != "usb" && spec.Size >= smallestDisk {
			return spec.DevPath, nil
		}
	}

	return "", errors.New("it has no built-in disk of 8 GB or more; name one in DISK")
}

// installer is the Image Factory's, since Talos 1.14 has no other.
func (m machine) installer(version semver.Version) string {
	name := strings.ToLower(m.platform) + "-installer"
	if m.secureBoot {
		name += "-secureboot"
	}

	return fmt.Sprintf("factory.talos.dev/%s/%s:v%s", name, cmp.Or(m.schematic, emptySchematic), version)
}

// settingsFor gives the newest config format and Kubernetes that both the provider and the release support.
func settingsFor(version semver.Version) (format, kubernetes string, err error) {
	switch {
	case version.Major != 1 || version.Minor < 12:
		return "", "", fmt.Errorf("the suite needs Talos 1.12 or later, not %s", version)
	case version.Minor == 12:
		return "v1.12", "1.35.4", nil
	default:
		return "v1.13", "1.36.3", nil
	}
}

func bootID(ctx context.Context, c *client.Client) (string, error) {
	file, err := c.Read(ctx, "/proc/sys/kernel/random/boot_id")
	if err != nil {
		return "", err
	}

	defer file.Close()

	id, err := io.ReadAll(file)
	if err == nil && len(id) == 0 {
		err = errors.New("the boot ID is empty")
	}

	return string(id), err
}
