package node

import (
	"context"
	"slices"

	"terraform-provider-talos/talos/internal/machineconfig/talos114"
)

var (
	volumeStatuses     = resourceType{"runtime", "VolumeStatuses.block.talos.dev"}
	unattendedStatuses = resourceType{"runtime", "UnattendedInstallStatuses.runtime.talos.dev"}
)

// stateVolumes are STATE, EPHEMERAL, and those parts of EPHEMERAL, such as etcd's data, that have partitions of their own.
func (c *Client) stateVolumes(ctx context.Context) ([]string, error) {
	labels := []string{"STATE", "EPHEMERAL"}

	volumes, err := listSpecs[struct{ Location string }](ctx, c, volumeStatuses)
	if err != nil && !Is(err, Unsupported) {
		return nil, err
	}

	for _, volume := range volumes {
		if slices.Contains(talos114.Volumes, volume.id) && volume.spec.Location != "" {
			labels = append(labels, volume.id)
		}
	}

	return labels, nil
}

// Volume is how one of a node's volumes is on its disk.
type Volume struct{ Exists, Encrypted bool }

// Volume gives nil with an error for one that the node does not tell of.
func (c *Client) Volume(ctx context.Context, id string) (*Volume, error) {
	spec, err := getSpec[struct {
		Location string
		Provider string `yaml:"encryptionProvider"`
	}](ctx, c, volumeStatuses, id)
	if err != nil {
		return nil, err
	}

	return &Volume{Exists: spec.Location != "", Encrypted: spec.Provider != "" && spec.Provider != "none"}, nil
}

// CheckUnattendedInstall gives a retryable error until the install of an UnattendedInstallConfig is over.
// It runs beside the boot, so neither the stage nor the services tell of it.
func (c *Client) CheckUnattendedInstall(ctx context.Context) error {
	status, err := getSpec[struct{ Phase string }](ctx, c, unattendedStatuses, "unattended-install")

	switch {
	case Is(err, NotFound, Unsupported):
		return nil
	case err != nil || status.Phase == "installed":
		return err
	default:
		// Talos retries a failed install, and leaves the phase out while no disk matches.
		return Pending(c.target, "installing").
			WithHint("check the disk selector and the image of its UnattendedInstallConfig; talosctl get unattendedinstallstatus says more")
	}
}
