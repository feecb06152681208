package rollout

import (
	"context"
	"time"

	"terraform-provider-talos/talos/internal/node"
)

// Reboot restarts a node in its turn, and waits until it is as well as it was.
func (c *Coordinator) Reboot(ctx context.Context, member Member, timeout time.Duration) (warnings []string, err error) {
	return c.Disrupt(ctx, Disruption{
		Member: member, Timeout: timeout,
		Start: func(ctx context.Context, client *node.Client) error { return client.Reboot(ctx) },
	})
}
