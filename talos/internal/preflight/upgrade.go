package preflight

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"terraform-provider-talos/talos/internal/machineconfig"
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

// Check says what the upgrade will do to a node that runs the release, or why it cannot work. The configs are the one that
// the installer reads and the one that the node will boot with, as far as they are known.
func (r Upgrade) Check(ctx context.Context, c *node.Client, running node.Release, configs ...*machineconfig.Config) (warnings []string, err error) {
	next := r.Image.Version
	if err = running.Version.CheckUpgrade(next); err != nil {
		return nil, node.Errorf(r.Target, "%v", err)
	}

	for i, config := range configs {
		// What the node lives with is not the upgrade's doing.
		if err := checkPair(r.Target, next, config, "choose"); err != nil && next != running.Version {
			return nil, err
		}
		if err := errorOfFaults(r.Target, next, without(faultsOn(config, next), faultsOn(config, running.Version))); err != nil && i == len(configs)-1 {
			return nil, err.WithHint("make that edit before the upgrade, or with image in the same apply")
		}
	}

	reboot := fmt.Sprintf("node %s: will reboot, to go from %s to %s", r.Target, running.Version, r.Image.Brief())
	if !r.Image.Allows(node.Release{Version: next, Schematic: running.Schematic}) {
		reboot += ", with another schematic"
	}
	return append([]string{reboot}, readInstaller(ctx, c, r.Image).warnings()...), nil
}

// BootConfigs reads a node's configs for Check.
func BootConfigs(ctx context.Context, c *node.Client) ([]*machineconfig.Config, error) {
	held, err := c.Configs(ctx)
	if err != nil {
		return nil, err
	}

	var configs []*machineconfig.Config
	for _, text := range slices.Compact([]string{held.Active, cmp.Or(held.Saved, held.Active)}) {
		config, err := observe.ParseConfig(c.Target(), text)
		if err != nil {
			return nil, err
		}
		configs = append(configs, config)
	}
	return configs, nil
}
