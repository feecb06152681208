package rollout

import (
	"context"
	"slices"
	"time"

	"terraform-provider-talos/talos/internal/node"
)

// awaitWipe waits for maintenance mode. A reset is acknowledged first, and if it then fails the node just reboots.
func (r *removal) awaitWipe(ctx context.Context, d departure, replyLost bool) error {
	unmoved := r.watchUnmoved(replyLost)

	var silentSince time.Time

	return r.poll(ctx, func(ctx context.Context) error {
		id, err := r.client.BootID(ctx)
		if err == nil {
			silentSince = time.Time{}

			if id == d.before.bootID {
				return unmoved(ctx)
			}

			return r.explainReturn(ctx)
		}

		found, err := r.findUnconfigured(ctx, r.client, err)

		switch {
		case found != nil, node.Is(err, node.Untrusted):
			return nil
		case !node.Is(err, node.Unreachable):
			return node.Tolerate(err, node.OtherHardware)
		case !d.options.SystemDisk && !d.options.PowerOff:
			return node.Pending(r.Target, "not back in maintenance mode: %s", node.Problem(err)).WithHint("look at its console; if it returns to another address, set maintenance_address")
		}

		silentSince = firstSeen(silentSince)

		// Without Talos on its disk it returns only if it boots from the network or an ISO.
		if time.Since(silentSince) < min(r.pace.Silence, r.timeout/2) {
			return node.Pending(r.Target, "resetting")
		}

		if d.stillListed(ctx) {
			return node.Pending(r.Target, "a member of etcd, although it was reset").WithHint("remove it with talosctl etcd remove-member")
		}

		if !d.options.PowerOff {
			r.warnf("went silent after its system disk was wiped; it needs to boot Talos from the network or an ISO")
		}

		return nil
	})
}

// explainReturn tells a failed reset from a wiped node that took a config from its platform. That one would join
// etcd again, and leave a dead member behind when its machine is destroyed.
func (r *removal) explainReturn(ctx context.Context) error {
	identity, err := r.client.Identity(ctx)

	switch {
	case r.NodeID != "" && node.Is(err, node.NotFound), node.IsRetryable(err):
		return node.Pending(r.Target, "booting with a config after its reset")
	case r.NodeID != "" && err == nil && identity != r.NodeID:
		r.NodeID = identity

		return errReconfigured
	default:
		return node.Errorf(r.Target, "rebooted without being wiped, so the reset failed").WithHint("look at its console")
	}
}

// stillListed asks the members that stay. The node was perhaps the only way to them, so silence is not a yes.
func (d departure) stillListed(ctx context.Context) bool {
	var ways []Member
	for _, witness := range d.witnesses {
		ways = append(ways, witness, witness.direct())
	}

	members, _ := visitAny(ctx, ways, func(ctx context.Context, c *node.Client) ([]node.EtcdMember, error) { return c.EtcdMembers(ctx) })

	return slices.ContainsFunc(members, func(member node.EtcdMember) bool { return member.ID == d.memberID })
}
