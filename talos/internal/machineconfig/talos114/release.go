package talos114

import (
	"fmt"
	"regexp"
	"strconv"

	"github.com/blang/semver/v4"

	"terraform-provider-talos/talos/internal/imageref"
)

// The minor versions of Kubernetes that Talos 1.14 supports.
const (
	OldestKubernetes = 32
	NewestKubernetes = 37
)

// RunsKubernetes reports whether Talos 1.14 supports a version of Kubernetes.
func RunsKubernetes(version semver.Version) bool {
	return version.Major == 1 && OldestKubernetes <= version.Minor && version.Minor <= NewestKubernetes
}

var sideroInstaller = regexp.MustCompile(`^ghcr\.io/siderolabs/installer:(v1\.(\d+)\.[^@]*)`)

// InstallerWarning is "" unless image has the name that Sidero Labs stopped publishing with 1.14.
func InstallerWarning(image string) string {
	parts := sideroInstaller.FindStringSubmatch(image)
	if parts == nil {
		return ""
	}
	if minor, _ := strconv.Atoi(parts[2]); minor < 14 {
		return ""
	}
	return fmt.Sprintf("ghcr.io/siderolabs/installer is not published for Talos 1.14 and later; use the installer of a talos_image, "+
		"or on bare metal factory.talos.dev/metal-installer/%s:%s", imageref.EmptySchematic, parts[1])
}

// Paths of settings that a node takes without complaint while it runs, and puts into effect at its next boot.
var (
	// BootOnly wait whether they are added, changed or removed.
	BootOnly = regexp.MustCompile(`^(machine\.(env|disks|systemDiskEncryption|features\.diskQuotaSupport)|` +
		`EnvironmentConfig|SecurityProfileConfig\.workloadIsolation|VolumeConfig/\w+\.(encryption|mount))\b`)
	// BootOnlyOnControlPlanes mean nothing to a worker.
	BootOnlyOnControlPlanes = regexp.MustCompile(`^cluster\.etcd\b`)
	// BootOnlyOnceOpen wait if the volume, whose kind and name are the groups, exists before and after the change.
	BootOnlyOnceOpen = regexp.MustCompile(`^((?:User|Raw|Swap)VolumeConfig)/([\w-]+)\.encryption\b`)
	// BootOnlyOnceLoaded wait if a module is removed or gets other parameters.
	BootOnlyOnceLoaded = regexp.MustCompile(`^(machine\.kernel|KernelModuleConfig)\b`)
)
