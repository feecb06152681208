package rollout

import (
	"context"
	"slices"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
)

// prepareMove turns to the old address if the config is what takes the machine there to the new one: it gives the
// machine that address under the same hostname, and nothing answers there yet.
func (u *update) prepareMove(ctx context.Context) error {
	from := u.change.From
	if from == nil {
		return nil
	}

	addresses := u.Target.Node.IPs(ctx)
	assigns := func(config *machineconfig.Config) bool {
		return slices.ContainsFunc(config.StaticAddresses(), func(address string) bool { return slices.Contains(addresses, address) })
	}

	if !assigns(u.wanted) {
		return nil
	}

	brief, cancel := context.WithTimeout(ctx, observe.AnswerTimeout/2)
	defer cancel()

	if _, err := u.client.Version(brief); !node.Is(err, node.Unreachable) {
		return nil
	}

	active, err := observe.Ask(ctx, *from, observe.ActiveConfig)
	if err != nil || assigns(active) || active.Role() != u.wanted.Role() ||
		active.Hostname() != "" && u.wanted.Hostname() != "" && active.Hostname() != u.wanted.Hostname() {
		return nil // Then the new address is all that there is to go by.
	}

	if u.change.Mode == ModeStaged {
		return invalid{node.Errorf(from.Target, `cannot move to %s in mode "staged", which leaves it at its old address`, u.Target).
			WithHint("use another mode for this change")}
	}

	u.origin, u.destination = from.Target, u.Target
	u.NodeID, u.change.Insecure, u.change.MayBeAbsent = from.NodeID, false, false

	return u.turnTo(u.origin)
}

func (j *job) moves() bool { return j.destination != node.Target{} }

// arrive follows a machine that was sent to its new address.
func (u *update) arrive() error {
	if !u.moves() {
		return nil
	}

	return u.turnTo(u.destination)
}
