package preflight

import (
	"fmt"

	"terraform-provider-talos/talos/internal/machineconfig/talos114"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
)

// Installation is an image, and the release that a node turned out to run with it.
type Installation struct {
	Image   node.Image
	Release node.Release
}

// Upgrade is a node and the installer image that it is to run.
type Upgrade struct {
	observe.Machine
	// Previous is what the node was last given, if that is known. It tells apart images whose names do not.
	Previous *Installation
	// Platform is the node's, if that is known. Preview names an installer for it.
	Platform node.Platform
}

// Reached reports whether a node that runs the release has the image already.
func (r Upgrade) Reached(running node.Release) bool {
	image, previous := r.Image, r.Previous

	switch {
	case !image.Allows(running):
		return false
	case previous == nil:
		return image.Version != ""
	case image.String() == previous.Image.String(), image.Digest != "" && image.Digest == previous.Image.Digest:
		return running == previous.Release || image.Version != "" && !image.Custom
	case image.Version == "":
		return false
	case running != previous.Release:
		return true // by hand
	case image.Digest != "" && previous.Image.Digest != "":
		return false
	default:
		// The node still has the previous image. The same version is the same system only from Sidero or the factory.
		return image.Name() == previous.Image.Name() || !image.Custom && !previous.Image.Custom
	}
}

// Preview says what the upgrade will do to a node that runs the release, or why Talos would refuse it.
func (r Upgrade) Preview(running node.Release) (warnings []string, err error) {
	if r.Reached(running) {
		return nil, nil
	}

	if err = running.Version.CheckUpgrade(r.Image.Version); err != nil {
		return nil, node.Errorf(r.Target, "%v", err)
	}

	warnings = []string{fmt.Sprintf("node %s will reboot, to go from %s to %s", r.Target, running, r.Image)}

	if warning := talos114.InstallerWarning(r.Image.String()); warning != "" {
		warnings = append(warnings, fmt.Sprintf("node %s: %s", r.Target, warning))
	}

	if r.Image.Schematic == "" && !r.Image.Allows(node.Release{Version: r.Image.Version, Schematic: running.Schematic}) {
		warnings = append(warnings, fmt.Sprintf("node %s will lose its system extensions; to keep them, use %s",
			r.Target, r.Image.For(r.Platform, running.Schematic)))
	}

	return warnings, nil
}
