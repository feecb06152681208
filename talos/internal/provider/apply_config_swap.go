package provider

import (
	"context"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/internal/sdkserver"
)

// installedAt is the new address to which a swap that then failed has sent a first config.
var installedAt = sdkserver.Note[string]{Name: "installed_at"}

func moved(c *applyConfigCall) bool { return c.Next.movedFrom(c.Prior.nodeAddress) }

// mayReset holds if the plan left displaced_node open. An apply is told nothing of the plan before it, but the CLI
// stops one that opens what that plan had closed. So a plan that did not know the new address can lead to no wipe.
func mayReset(c *applyConfigCall) bool { return !c.Next.DisplacedNode.IsKnown() }

// possibleMove gives the machine in state, if the new config may be what gives it the new address.
func (s *session) possibleMove(c *applyConfigCall, spec nodeSpec) *rollout.Member {
	if earlier, _ := c.Prior.spec(); !moved(c) || !spec.mayBe(earlier) {
		return nil
	}

	return new(s.storedRemoval(c).Member)
}

// leftBehind is the machine at the old address. Turning reset_on_destroy off along with the address spares it.
func (s *session) leftBehind(c *applyConfigCall) rollout.Removal {
	removal := s.storedRemoval(c)
	removal.Drain = c.Next.Drain.Value

	if !c.Next.ResetOnDestroy.IsSet() {
		removal.Wipe = ""
	}

	return removal
}

// checkSwap refuses, before the new machine is changed, what resetLeftBehind would refuse afterwards.
func (s *session) checkSwap(ctx context.Context, c *applyConfigCall, successor rollout.Member) error {
	if !moved(c) || mayReset(c) {
		return nil
	}

	if removal := s.leftBehind(c); removal.Wipe != "" && !s.coordinator.IsDead(removal.Target) {
		return rollout.CheckSwap(ctx, removal.Member, successor)
	}

	return nil
}

func (s *session) resetLeftBehind(ctx context.Context, c *applyConfigCall, successor rollout.Kept) error {
	removal, permitted := s.leftBehind(c), mayReset(c)
	c.Next.DisplacedNode = c.Prior.DisplacedNode

	dead := s.coordinator.IsDead(removal.Target)
	if removal.Wipe == "" && !dead || removal.NodeID != "" && removal.NodeID == successor.NodeID {
		return nil
	}

	// Terraform destroys a machine that it replaces before it updates what refers to it.
	if answered.Get(c.Operation) && removal.Role == machineconfig.Worker && !dead {
		if seen := rollout.Observe(ctx, []rollout.Member{removal.Member})[0]; node.Is(seen.Err, node.Unreachable) {
			c.Warnf("node %s: was not reset, because it has stopped answering since the plan; it is assumed to be destroyed", removal.Target)

			return nil
		}
	}

	request := rollout.ResetRequest{
		Removals: []rollout.Removal{removal}, Kept: []rollout.Kept{successor}, Timeout: c.DeleteTimeout(),
		Endpoints: s.talosconfigEndpoints(c.Config.ownCredentials),
	}

	switch {
	case installedAt.Get(c.Operation) != c.Next.spelled():
		request.Refusal = rollout.ErrForeignSuccessor(removal.Target, successor.Target)
	case !permitted:
		request.Refusal = node.Errorf(removal.Target, "was not reset, because it did not answer the plan").WithHint("plan and apply again")
	}

	report, err := s.coordinator.Reset(ctx, request)
	c.WarnAll(report.Warnings)

	if permitted {
		c.Next.DisplacedNode.Set(c.Prior.spelled())
	}

	return err
}
