package preflight

import (
	"context"
	"fmt"
	"strings"

	"terraform-provider-talos/talos/internal/machineconfig/talos114"
	"terraform-provider-talos/talos/internal/node"
)

// installer is an image, with what the machine has told of itself. The client may be one for maintenance mode.
type installer struct {
	node.Image
	target     node.Target
	platform   node.Platform
	schematic  string
	extensions []string
}

// readInstaller leaves out what the node does not tell, of which there is then no warning.
func readInstaller(ctx context.Context, client *node.Client, image node.Image) installer {
	i := installer{Image: image, target: client.Target()}
	i.platform, _ = client.Platform(ctx)
	i.schematic, i.extensions, _ = client.Extensions(ctx)
	return i
}

// fitting is the installer of the same version that suits the machine. Every message names this one.
func (i installer) fitting() string { return i.For(i.platform, i.schematic) }

// loss says what the machine has that the image lacks, or is "".
func (i installer) loss() string {
	switch {
	case !i.IsPlain():
		return ""
	case len(i.extensions) > 0:
		return "its system extensions (" + strings.Join(i.extensions, ", ") + ") and any kernel arguments of its image"
	case !i.Allows(node.Release{Version: i.Version, Schematic: i.schematic}):
		return "its system extensions and any kernel arguments of its image"
	default:
		return ""
	}
}

func (i installer) warnings() (warnings []string) {
	warn := func(format string, args ...any) {
		warnings = append(warnings, fmt.Sprintf("node %s: %s use %s", i.target, fmt.Sprintf(format, args...), i.fitting()))
	}

	if talos114.InstallerWarning(i.String()) != "" {
		warn("ghcr.io/siderolabs/installer is not published for Talos 1.14 and later;")
	}
	if loss := i.loss(); loss != "" {
		warn("will lose %s; to keep them,", loss)
	}

	offered, running := i.Platform(), i.platform
	if offered.Name == "" || running.Name == "" || running.Container() {
		return warnings
	}

	// The platform is on the kernel command line. From 1.10 an installer brings its own in a UKI, and from 1.12
	// GRUB can copy that. Otherwise the node hands on the one that it has.
	if bringsUKI := i.Version == "" || i.Version.AtLeast(1, 10) || offered.SecureBoot; bringsUKI && offered.Name != running.Name {
		effect := "will then run as " + offered.Name
		if !running.UKI {
			effect += " if it boots by UEFI or its config sets grubUseUKICmdline"
		}
		warn("runs on %s, but its image is the installer for %s: the node %s, and can lose its hostname and addresses;", running.Name, offered.Name, effect)
	}
	if running.SecureBoot && !offered.SecureBoot {
		warn("has Secure Boot on, but its image is not signed for it: the node will not boot what it installs;")
	}
	return warnings
}
