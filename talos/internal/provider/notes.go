package provider

import (
	"context"
	"crypto/rand"
	"maps"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/plan"
	"terraform-provider-talos/talos/internal/preflight"
	"terraform-provider-talos/talos/internal/roster"
	"terraform-provider-talos/talos/internal/sdkserver"
)

// What resources keep in private state.
var (
	// changed holds the addresses whose config a refresh found changed, as an apply that was killed leaves it.
	changed = sdkserver.Note[map[string]bool]{Name: "changed", Transient: true}
	// hardware is that of each node that has been seen with its config, by address.
	hardware = sdkserver.Note[map[string]node.Hardware]{Name: "hardware"}
	// installations are what each node's image turned out to be, by address.
	installations = sdkserver.Note[map[string]*preflight.Installation]{Name: "installations"}
	// endsCluster is set by the plan of a destroy in which every machine of the cluster goes.
	endsCluster = sdkserver.Note[bool]{Name: "ends", Transient: true}
	// resourceKey tells a resource from all others, since Terraform does not give a provider its address.
	resourceKey = sdkserver.Note[string]{Name: "key"}
	// answered is set if the refresh reached the node.
	answered = sdkserver.Note[bool]{Name: "answered", Transient: true}
	// rosterTicket lets the create of a replacement take the place of the update that was planned before it.
	rosterTicket = sdkserver.Note[roster.Ticket]{Name: "ticket", Transient: true}
)

// onlyNode is the key in these notes of a resource that has one node.
const onlyNode = ""

// noteChanged keeps what earlier refreshes have found since the last apply.
func noteChanged(op *sdkserver.Operation, address string, state nodeState) {
	if state.changed {
		all := map[string]bool{address: true}
		maps.Copy(all, changed.Get(op))
		changed.Set(op, all)
	}
}

// hardwareOf forgets that of a dead node, whose address another machine may take.
func (s *session) hardwareOf(recorded node.Hardware, n nodeSpec) node.Hardware {
	if s.coordinator.IsDead(n.target.Node) {
		return node.Hardware{}
	}

	return recorded
}

// planIntent enters what the resource wants of machines into the roster.
func (s *session) planIntent(ctx context.Context, op *sdkserver.Operation, intent plan.Intent) error {
	intent.Creates, intent.Resource = op.Creating(), resourceKey.Get(op)
	if op.Creating() {
		intent.Resource = "new"
	}
	if op.Creating() && op.Replacing() {
		intent.Replaces = rosterTicket.Get(op)
	}

	ticket, warnings, err := s.planner.Plan(ctx, intent)
	rosterTicket.Set(op, ticket)
	endsCluster.Set(op, s.planner.EndsCluster(ticket))
	op.WarnAll(warnings)

	return err
}

// onRoster adds the bookkeeping of a resource that calls planIntent.
func onRoster[M any](s *session, r sdkserver.Resource[M]) sdkserver.Resource[M] {
	keyed := func(applies bool, step sdkserver.Step[M]) sdkserver.Step[M] {
		return func(ctx context.Context, c *sdkserver.Call[M]) error {
			if resourceKey.Get(c.Operation) == "" {
				resourceKey.Set(c.Operation, rand.Text())
			}

			if applies {
				s.coordinator.Roster.EndPlan()
			}

			if step == nil {
				return nil
			}

			return step(ctx, c)
		}
	}

	r.Create, r.Read, r.Update, r.Delete = keyed(true, r.Create), keyed(false, r.Read), keyed(true, r.Update), keyed(true, r.Delete)

	return r
}
