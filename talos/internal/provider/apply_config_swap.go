package provider

import (
	"context"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/preflight"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/internal/safety"
	"terraform-provider-talos/talos/internal/sdkserver"
)

// installedAt is the new address to which a swap that then failed has sent a first config.
var installedAt = sdkserver.Note[string]{Name: "installed_at"}

func moved(c *applyConfigCall) bool { return c.Next.movedFrom(c.Prior.nodeAddress) }

// mayReset holds if the plan left displaced_node open. An apply is told nothing of the plan before it, but the CLI
// stops one that opens what that plan had closed. So a plan that did not know the new address can lead to no wipe.
func mayReset(c *applyConfigCall) bool { return !c.Next.DisplacedNode.IsKnown() }

// possibleMove gives the machine in state, if the new config may be what gives it the new address.
func (s *session) possibleMove(c *applyConfigCall, spec nodeSpec) *observe.Machine {
	if earlier, _ := c.Prior.spec(); !moved(c) || !spec.mayBe(earlier) {
		return nil
	}

	return new(s.storedRemoval(c).Machine)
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
func (s *session) checkSwap(ctx context.Context, c *applyConfigCall, successor observe.Machine) error {
	if !moved(c) || mayReset(c) {
		return nil
	}

	if removal := s.leftBehind(c); removal.Wipe != "" && !s.coordinator.IsDead(removal.Target.Node) {
		return preflight.Swap(ctx, removal.Machine, successor)
	}

	return nil
}

func (s *session) resetLeftBehind(ctx context.Context, c *applyConfigCall, successor rollout.Staying) error {
	removal, permitted := s.leftBehind(c), mayReset(c)
	c.Next.DisplacedNode = c.Prior.DisplacedNode

	dead := s.coordinator.IsDead(removal.Target.Node)
	if removal.Wipe == "" && !dead || safety.SameMachine(removal.Identity(), successor.Identity()) == safety.Yes {
		return nil
	}

	// Terraform destroys a machine that it replaces before it updates what refers to it.
	if answered.Get(c.Operation) && removal.Role == machineconfig.Worker && !dead {
		if seen := observe.Observe(ctx, removal.Machine); node.Is(seen.Err, node.Unreachable) {
			c.Warnf("node %s: was not reset, because it has stopped answering since the plan; it is assumed to be destroyed", removal.Target)

			return nil
		}
	}

	request := rollout.ResetRequest{
		Removals: []rollout.Removal{removal}, Staying: []rollout.Staying{successor}, Timeout: c.DeleteTimeout(),
		Endpoints: s.talosconfigEndpoints(c.Config.ownCredentials),
	}

	switch {
	case installedAt.Get(c.Operation) != c.Next.spelled():
		request.Refusal = preflight.ErrForeignSuccessor(removal.Target, successor.Target)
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
