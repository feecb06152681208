package rollout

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
	"terraform-provider-talos/talos/internal/version"
)

// preflight holds a first config against a machine in maintenance mode, and sends it nothing. Talos takes a config
// with a wrong disk or installer, and fails later where only its console tells. What the machine does not say passes.
func preflight(ctx context.Context, c *node.Client, config *machineconfig.Config) (warnings []string, err error) {
	disks, _ := c.Disks(ctx)
	running, _ := c.MaintenanceVersion(ctx)
	releases := []node.Version{running}

	if install := config.Install(); !disks.Installed && len(disks.Writable) > 0 {
		// A longer path is a link, which the list does not show.
		if path.Dir(install.Disk) == "/dev" && !slices.Contains(disks.Writable, install.Disk) {
			return nil, verdict{node.Errorf(c.Target(), "has no disk %s to install to", install.Disk).
				WithHint("set install_disk to one of " + strings.Join(disks.Writable, ", "))}
		}

		if image, err := node.ParseImage(install.Image); err == nil {
			warnings, releases = CheckInstaller(ctx, c, image), append(releases, image.Version)

			// From 1.11 the system that installs checks the config too.
			if !running.AtLeast(1, 11) {
				releases = releases[1:]
			}
		}
	}

	wanted, newKinds := versionsOf(config), config.NewKinds()

	for _, release := range releases {
		if len(newKinds) > 0 && release != "" && !release.AtLeast(1, 14) {
			return nil, verdict{node.Errorf(c.Target(), "Talos %s does not know %s", release, listPaths(newKinds)).
				WithHint("boot and install Talos 1.14 or later, or leave these documents out")}
		}

		if problem := cmp.Or(unsupported(release, wanted.kubelet), unsupported(release, wanted.apiServer)); problem != nil {
			return nil, verdict{node.Errorf(c.Target(), "%v", problem).
				WithHint("set kubernetes_version to one that it supports, or boot and install a Talos that does")}
		}
	}

	return warnings, nil
}

// unsupported has nothing to say of a version that is unknown, or of a Talos after 1.14.
func unsupported(talos node.Version, kubernetes semver.Version) error {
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

// previewInstall needs no credentials, so it also serves a cluster whose secrets are yet to be made. It reports
// whether it found the machine in maintenance mode.
func previewInstall(ctx context.Context, member Member, draft string) (f forecast, blank bool) {
	// A silent address costs the plan its five seconds later too.
	ctx, cancel := context.WithTimeout(ctx, answerTimeout/2)
	defer cancel()

	found, _ := node.FindAt(ctx, cmp.Or(member.Maintenance, member.Target.Node))
	if found == nil || found.Expect(ctx, member.Hardware) != nil {
		return f, false
	}

	// The fingerprint changes with each boot, so a wrong one is the apply's to report.
	if client, err := found.Dial(member.Fingerprints); err == nil {
		defer client.Close()

		config, err := machineconfig.Parse(draft)
		if err != nil {
			return forecast{err: err}, true
		}

		f.warnings, f.err = preflight(ctx, client, config)
	}

	return f, true
}
