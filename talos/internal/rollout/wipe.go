package rollout

import (
	"context"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
)

// awaitWipe waits for maintenance mode. A reset is acknowledged first, and if it then fails the node just reboots.
func (r *removal) awaitWipe(ctx context.Context, d departure, replyLost bool) error {
	unmoved := r.watchOldBoot(replyLost)

	var silent stopwatch

	return r.poll(ctx, func(ctx context.Context) error {
		id, err := r.client.BootID(ctx)
		if err == nil {
			silent = stopwatch{}

			if id == d.bootID {
				return node.Tolerate(unmoved(ctx), node.Maintenance, node.Untrusted) // The wipe can end between two calls.
			}

			return r.explainReturn(ctx)
		}

		found, err := r.FindBlank(ctx, r.client, err)

		switch {
		case found != nil, node.Is(err, node.Untrusted):
			return nil
		case !node.Is(err, node.Unreachable):
			return node.Tolerate(err, node.OtherHardware, node.Maintenance)
		case !d.options.SystemDisk && !d.options.PowerOff:
			return r.silent(err, "not back in maintenance mode", "look at its console; if it returns to another address, set maintenance_address")
		}

		// Without Talos on its disk it returns only if it boots from the network or an ISO.
		if silent.elapsed() < r.pace.Silence {
			return node.Pending(r.Target, "resetting")
		}

		if d.memberID != 0 && observe.HasMember(r.cluster.FindControlPlane(ctx, r.Machine).Etcd.Members, d.memberID) {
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
	case err == nil && !r.HasID(identity):
		r.NodeID = identity

		return errReconfigured
	default:
		return node.Errorf(r.Target, "rebooted without being wiped, so the reset failed").WithHint("look at its console")
	}
}
