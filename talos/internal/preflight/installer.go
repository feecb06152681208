package preflight

import (
	"context"
	"fmt"

	"terraform-provider-talos/talos/internal/node"
)

// Installer warns of an installer that is for another platform than the node's, or lacks its Secure Boot.
// The client may be one for maintenance mode. A node that does not tell gets no warning.
func Installer(ctx context.Context, client *node.Client, image node.Image) []string {
	offered := image.Platform()
	if offered.Name == "" {
		return nil
	}

	running, err := client.Platform(ctx)
	if err != nil || running.Name == "" || running.Container() {
		return nil
	}

	var warnings []string

	for _, problem := range installerProblems(image, running) {
		schematic, _ := client.Schematic(ctx) // It only sharpens the advice.
		warnings = append(warnings, fmt.Sprintf("node %s %s; use %s", client.Target(), problem, image.For(running, schematic)))
	}

	return warnings
}

func installerProblems(image node.Image, running node.Platform) (problems []string) {
	offered := image.Platform()

	// The platform is on the kernel command line. From 1.10 an installer brings its own in a UKI, and from 1.12
	// GRUB can copy that. Otherwise the node hands on the one that it has.
	bringsUKI := image.Version == "" || image.Version.AtLeast(1, 10) || offered.SecureBoot

	if offered.Name != running.Name && bringsUKI {
		effect := "will then run as " + offered.Name
		if !running.UKI {
			effect += " if it boots by UEFI or its config sets grubUseUKICmdline"
		}

		problems = append(problems, fmt.Sprintf("runs on %s, but %s is the installer for %s: the node %s, and can lose its hostname and addresses",
			running.Name, image, offered.Name, effect))
	}

	if running.SecureBoot && !offered.SecureBoot {
		problems = append(problems, fmt.Sprintf("has Secure Boot on, but %s is not signed for it: the node will not boot what it installs", image))
	}

	return problems
}
