// Package preflight holds a config or an installer against a machine before anything is sent to it.
package preflight

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/compatibility"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/machineconfig/talos114"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/safety"
	"terraform-provider-talos/talos/internal/version"
)

// FirstConfig holds a first config against a machine in maintenance mode, and sends it nothing. Talos takes a config
// with a wrong disk or installer, and fails later where only its console tells. What the machine does not say passes.
func FirstConfig(ctx context.Context, c *node.Client, m observe.Machine, config *machineconfig.Config) (warnings []string, err error) {
	disks, _ := c.Disks(ctx)
	running, _ := c.MaintenanceVersion(ctx)
	releases, install := []node.Version{running}, config.Install()

	if _, cutOff := checkAddress(ctx, c, m.Target, nil, config, "to give it another, put that in the HCL, and this one in maintenance_address"); cutOff != nil {
		return nil, cutOff
	}
	if idle := idleInstallDisk(c.Target(), disks, install.Disk); idle != nil {
		warnings = append(warnings, idle.Error())
	}

	installs := disks.System == "" && len(disks.Writable) > 0
	if installs && isDevice(install.Disk) && !slices.Contains(disks.Writable, install.Disk) {
		return nil, node.Errorf(c.Target(), "has no disk %s to install to", install.Disk).
			WithHint("set install_disk to one of " + strings.Join(disks.Writable, ", "))
	}

	if image, err := node.ParseImage(install.Image); err == nil && installs {
		chosen := readInstaller(ctx, c, image)
		// The factory's empty schematic is a choice, and the default installer is not.
		if loss := chosen.loss(); loss != "" && image.Schematic == "" && chosen.schematic != "" {
			return nil, node.Errorf(c.Target(), "has booted an image of the Image Factory, and with %s it would lose %s", image, loss).
				WithHint("set image or install_image to " + chosen.fitting() + "; to do without them, use the installer of the empty schematic")
		}
		warnings, releases = chosen.warnings(), append(releases, image.Version)

		// From 1.11 the system that installs checks the config too.
		if !running.AtLeast(1, 11) {
			releases = releases[1:]
		}
	} else if err == nil && disks.System != "" && !m.Image.IsSet() && image.Schematic != "" {
		if schematic, _ := c.Schematic(ctx); !image.Allows(node.Release{Version: image.Version, Schematic: schematic}) {
			warnings = append(warnings, node.Errorf(c.Target(), "has Talos on its disk already, so the schematic of install_image has no effect").
				WithHint("set image, which upgrades it").Error())
		}
	}

	for _, release := range releases {
		if err := checkPair(c.Target(), release, config, "boot and install"); err != nil {
			return nil, err
		}
	}

	last := releases[len(releases)-1]
	if err := errorOfFaults(c.Target(), last, faultsOn(config, last)); err != nil {
		return nil, err
	}
	return warnings, nil
}

// isDevice is false for a longer path, which is a link that the list of disks does not show.
func isDevice(disk string) bool { return path.Dir(disk) == "/dev" }

// idleInstallDisk leaves out the default of a machine that has no such disk, which nobody chose.
func idleInstallDisk(target node.Target, disks node.Disks, disk string) *node.Error {
	if disks.System == "" || disk == disks.System || !isDevice(disk) || disk == "/dev/sda" && !slices.Contains(disks.Writable, disk) {
		return nil
	}
	return node.Errorf(target, "has Talos on %s already, so the install disk %s has no effect", disks.System, disk).
		WithHint("set install_disk to " + disks.System + ", or boot it from an ISO with that disk empty")
}

// checkPair refuses a release that cannot read the config, or run its Kubernetes. The verb says how to get another.
func checkPair(target node.Target, talos node.Version, config *machineconfig.Config, verb string) error {
	if release, known := releaseOf(talos); known {
		if kinds := config.KindsAfter(release); len(kinds) > 0 {
			return node.Errorf(target, "Talos %s does not know %s", talos, strings.Join(kinds, ", ")).
				WithHint(verb + " a later Talos, or leave these documents out and set talos_version")
		}
	}

	wanted := safety.ParseVersions(config.KubernetesVersions())
	if problem := cmp.Or(Unsupported(talos, wanted.Kubelet), Unsupported(talos, wanted.APIServer)); problem != nil {
		return node.Errorf(target, "%v", problem).WithHint("set kubernetes_version to one that it supports, or " + verb + " a Talos that does")
	}
	return nil
}

func releaseOf(talos node.Version) (release machineconfig.Format, known bool) {
	parsed := version.Parse(string(talos))
	return machineconfig.Format{Major: 1, Minor: int(parsed.Minor)}, parsed.Major == 1
}

// Unsupported says why the Talos cannot run the Kubernetes. It passes a version that is unknown, and a Talos after 1.14.
func Unsupported(talos node.Version, kubernetes semver.Version) error {
	if !version.Known(kubernetes) {
		return nil
	}

	if talos.AtLeast(1, 14) && !talos.AtLeast(1, 15) && !talos114.RunsKubernetes(kubernetes) {
		age := "new"
		if kubernetes.Minor < talos114.OldestKubernetes {
			age = "old"
		}

		return fmt.Errorf("version of Kubernetes %s is too %s to be used with Talos %s", kubernetes, age, strings.TrimPrefix(string(talos), "v"))
	}

	host, hostErr := compatibility.ParseTalosVersion(&machine.VersionInfo{Tag: string(talos)})
	guest, guestErr := compatibility.ParseKubernetesVersion(kubernetes.String())

	if hostErr == nil && guestErr == nil {
		if err := guest.SupportedWith(host); err != nil && strings.Contains(err.Error(), " is too ") {
			return err
		}
	}

	return nil
}
