package node

import (
	"context"

	"github.com/siderolabs/talos/pkg/machinery/client"
)

// Disks is what a node could install to.
type Disks struct {
	// Writable are paths such as "/dev/sda". A container has none.
	Writable []string
	// System is the one that holds Talos already, if any.
	System string
	// User are the writable ones that do not.
	User []string
}

// Disks works in maintenance mode.
func (c *Client) Disks(ctx context.Context) (Disks, error) {
	return ask(ctx, c, callTimeout, func(ctx context.Context, talos *client.Client) (disks Disks, err error) {
		reply, err := talos.Disks(ctx)

		for _, disk := range only(reply.GetMessages()).GetDisks() {
			if disk.GetSystemDisk() {
				disks.System = disk.GetDeviceName()
			}

			if !disk.GetReadonly() {
				disks.Writable = append(disks.Writable, disk.GetDeviceName())
			}

			if !disk.GetReadonly() && !disk.GetSystemDisk() {
				disks.User = append(disks.User, disk.GetDeviceName())
			}
		}

		return disks, err
	})
}
