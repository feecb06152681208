package provider

import (
	"context"
	"slices"

	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/sdkserver"
)

// pendingRemovals gives an apply work to do when only dead_nodes has changed: a refresh fills it, and a plan empties it.
type pendingRemovals struct {
	PendingRemovals attr.List `attr:"pending_removals"`
}

func pendingRemovalsAttribute() *schema.Schema {
	return output(optionalList("Addresses in the provider's `dead_nodes` for which the last refresh found an etcd member or a " +
		"Kubernetes Node. The next apply removes those."))
}

func pendingRemovalsOf(addresses []string) (p pendingRemovals) {
	if len(addresses) > 0 {
		p.PendingRemovals.Set(addresses)
	}

	return p
}

// seenControlPlanes takes the control planes that a plan saw to its apply, which may run on another computer.
var seenControlPlanes = sdkserver.Note[[]node.Target]{Name: "control_planes", Transient: true}

// nodeHolder is a model that holds nodes.
type nodeHolder interface {
	heldAddresses() []string
	// resetsOnDestroy reports whether its destroy resets a node without knowing the cluster's others.
	resetsOnDestroy() bool
}

func (m applyConfigModel) resetsOnDestroy() bool { return m.ResetOnDestroy.Value }
func (genConfigModel) resetsOnDestroy() bool     { return false }

func (m applyConfigModel) heldAddresses() []string { return []string{m.spelled()} }

func (m genConfigModel) heldAddresses() (addresses []string) {
	for _, block := range m.Nodes.Value {
		addresses = append(addresses, block.Address.Value)
	}

	return addresses
}

func (s *session) isDeadAddress(text string) bool {
	address, err := node.ParseAddress(text)

	return err == nil && s.coordinator.IsDead(address)
}

// carryControlPlanes lets a resource reach the cluster of a node that is dead or blank. An apply plans an update again, and
// keeps only what the refresh has noted. With -refresh=false, a destroy has only what its plan has.
func carryControlPlanes[M nodeHolder](s *session, r sdkserver.Resource[M]) sdkserver.Resource[M] {
	noting := func(always bool, step sdkserver.Step[M]) sdkserver.Step[M] {
		return func(ctx context.Context, c *sdkserver.Call[M]) error {
			err := step(ctx, c)
			if always && c.Prior.resetsOnDestroy() || slices.ContainsFunc(c.Prior.heldAddresses(), s.isDeadAddress) {
				seenControlPlanes.Set(c.Operation, s.coordinator.SeenControlPlanes(ctx))
			}

			return err
		}
	}

	using := func(step sdkserver.Step[M]) sdkserver.Step[M] {
		return func(ctx context.Context, c *sdkserver.Call[M]) error {
			s.coordinator.AddPlannedControlPlanes(seenControlPlanes.Get(c.Operation)...)

			return step(ctx, c)
		}
	}

	r.Read, r.PlanDestroy = noting(false, r.Read), noting(true, r.PlanDestroy)
	r.Create, r.Update, r.Delete = using(r.Create), using(r.Update), using(r.Delete)

	return r
}

// observeDead takes the control planes that the refresh has reached.
func (s *session) observeDead(ctx context.Context, op *sdkserver.Operation, controlPlanes []observe.Machine) pendingRemovals {
	if len(controlPlanes) == 0 {
		return pendingRemovals{}
	}

	pending, warnings := s.coordinator.Cluster(controlPlanes[0].Credentials).ObserveDead(ctx, controlPlanes...)
	op.WarnAll(warnings)

	return pendingRemovalsOf(pending)
}

func (s *session) removeDead(ctx context.Context, op *sdkserver.Operation, controlPlanes []observe.Machine) error {
	warnings, err := s.coordinator.RemoveDead(ctx, controlPlanes, op.Timeout())
	op.WarnAll(warnings)

	return err
}

// removeDeadVia serves a resource with one node. The refresh went by the one in state, which the HCL may now replace.
func (s *session) removeDeadVia(ctx context.Context, op *sdkserver.Operation, p pendingRemovals, prior, config connection) error {
	if !p.PendingRemovals.IsSet() {
		return nil
	}

	now, err := s.machine(config)
	if err != nil {
		return err
	}

	earlier := now
	earlier.Target, _ = prior.target("node") // An apply has used it.

	return s.removeDead(ctx, op, []observe.Machine{now, earlier})
}

func (c *cluster) removePendingDead(ctx context.Context) error {
	if !c.Prior.PendingRemovals.IsSet() {
		return nil
	}

	credentials, err := c.workingCredentials()
	if err != nil {
		return err
	}

	var controlPlanes []observe.Machine

	for _, n := range slices.Concat(c.after, c.before) {
		if n.isControlPlane() {
			controlPlanes = append(controlPlanes, n.machine(credentials, nodeState{}))
		}
	}

	return c.removeDead(ctx, c.Operation, controlPlanes)
}

// leavesCluster reports whether the node's removal is more than forgetting it.
func (s *session) leavesCluster(n nodeSpec) bool {
	return n.reset || s.coordinator.IsDead(n.target.Node)
}
