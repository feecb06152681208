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
	"terraform-provider-talos/talos/internal/safety"
	"terraform-provider-talos/talos/internal/version"
)

// FirstConfig holds a first config against a machine in maintenance mode, and sends it nothing. Talos takes a config
// with a wrong disk or installer, and fails later where only its console tells. What the machine does not say passes.
func FirstConfig(ctx context.Context, c *node.Client, config *machineconfig.Config) (warnings []string, err error) {
	disks, _ := c.Disks(ctx)
	running, _ := c.MaintenanceVersion(ctx)
	releases := []node.Version{running}

	if install := config.Install(); !disks.Installed && len(disks.Writable) > 0 {
		// A longer path is a link, which the list does not show.
		if path.Dir(install.Disk) == "/dev" && !slices.Contains(disks.Writable, install.Disk) {
			return nil, node.Errorf(c.Target(), "has no disk %s to install to", install.Disk).
				WithHint("set install_disk to one of " + strings.Join(disks.Writable, ", "))
		}

		if image, err := node.ParseImage(install.Image); err == nil {
			warnings, releases = Installer(ctx, c, image), append(releases, image.Version)

			// From 1.11 the system that installs checks the config too.
			if !running.AtLeast(1, 11) {
				releases = releases[1:]
			}
		}
	}

	wanted, newKinds := safety.ParseVersions(config.KubernetesVersions()), config.NewKinds()

	for _, release := range releases {
		if len(newKinds) > 0 && release != "" && !release.AtLeast(1, 14) {
			return nil, node.Errorf(c.Target(), "Talos %s does not know %s", release, strings.Join(newKinds, ", ")).
				WithHint("boot and install Talos 1.14 or later, or leave these documents out")
		}

		if problem := cmp.Or(Unsupported(release, wanted.Kubelet), Unsupported(release, wanted.APIServer)); problem != nil {
			return nil, node.Errorf(c.Target(), "%v", problem).
				WithHint("set kubernetes_version to one that it supports, or boot and install a Talos that does")
		}
	}

	return warnings, nil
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
