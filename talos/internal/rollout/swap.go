package rollout

import (
	"context"
	"slices"

	"terraform-provider-talos/talos/internal/node"
)

// A swap is a resource with one node that gets a new address. Another resource may be about to take the old machine,
// and neither an apply nor a plan with -target hears of that. So the old machine is reset only on two proofs: the plan
// knew the new address, and the resource installs the machine there, which is therefore not another's.

const hintSwap = "if resources trade machines, set reset_on_destroy = false in the same edit; " +
	"to wipe it, replace this resource, with -replace or replace_triggered_by"

// ErrForeignSuccessor refuses the reset of a swap whose new machine the resource did not install.
func ErrForeignSuccessor(old, successor node.Target) error {
	return node.Errorf(old, "was not reset, because this resource did not install node %s, which takes its place and may be another's", successor).
		WithHint(hintSwap)
}

// planSwap says what becomes of the old machine, and reports whether the plan is to count it as wiped.
func (p *planning) planSwap(ctx context.Context, old *claim, wipe Wipe) bool {
	keep, successor := p.intent.Keeps[0], p.claims[0]

	switch {
	case !successor.located():
		p.warnf(old.Target, "may be reset (%s), but only if its resource is replaced, as the new address is known only after apply\n"+
			"If that leads to another machine while this one runs, the apply stops, and the CLI may call its plan inconsistent. "+
			"Then plan and apply again.", wipe)

		return false
	case old.Credentials.Cluster() != "" && !answers(ctx, old.Member):
		p.warnf(old.Target, "may be reset (%s), but only if its resource is replaced, as the machine in state does not answer", wipe)

		return false
	case keep.Installed || successor.installs:
		// An apply plans again, without a refresh.
		var ifStopped string
		if !p.roster.refreshed.Load() {
			ifStopped = "\nIf the CLI reports an inconsistent displaced_node, the plan did not know the new address and nothing was changed: plan and apply again."
		}

		old.mayReset = true
		p.warnf(old.Target, "will be reset, which wipes it (%s)%s", wipe, ifStopped)
	default:
		p.warnf(old.Target, "may be reset (%s), but only if its resource is replaced\n"+
			"Otherwise the apply fails, as this resource does not install node %s: %s.", wipe, successor.Target, hintSwap)
	}

	return true
}

// answers reports whether the very machine is up with its config.
func answers(ctx context.Context, member Member) bool {
	id, err := visitAny(ctx, andDirectly([]Member{member}), func(ctx context.Context, c *node.Client) (string, error) { return c.Identity(ctx) })

	return err == nil && (member.NodeID == "" || id == member.NodeID)
}

// MayReset reports whether the plan of a swap lets its apply reset the old machine.
func (c *Coordinator) MayReset(ticket Ticket) bool {
	c.roster.mu.Lock()
	defer c.roster.mu.Unlock()

	return slices.ContainsFunc(c.roster.claims, func(c *claim) bool { return c.owner == ticket && c.mayReset })
}

// CheckSwap refuses a swap that may not reset, before the new machine is changed, if both already run.
func CheckSwap(ctx context.Context, old, successor Member) error {
	if !answers(ctx, old) {
		return nil
	}

	if id := nodeIDOf(ctx, successor); id != "" && id != nodeIDOf(ctx, old) {
		return ErrForeignSuccessor(old.Target, successor.Target)
	}

	return nil
}
