package rollout

import (
	"context"
	"crypto/sha256"
	"fmt"

	"terraform-provider-talos/talos/internal/node"
)

// RebootImpact describes a reboot for the given reason.
func RebootImpact(reason string) Impact {
	return Impact{Paths: []string{"(reboot)"}, Digest: fmt.Sprintf("%.8x", sha256.Sum256([]byte(reason)))}
}

// Reboot restarts a node in its turn, and waits until it is as well as it was.
func (c *Coordinator) Reboot(ctx context.Context, d Disruption) (Report, error) {
	d.Start = func(ctx context.Context, client *node.Client) error { return client.Reboot(ctx) }

	return c.Disrupt(ctx, d)
}
