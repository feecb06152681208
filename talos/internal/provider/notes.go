package provider

import (
	"context"
	"maps"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/internal/sdkserver"
)

// What resources keep in private state.
var (
	// failures are the changes that nodes have not come back from, by address.
	failures = sdkserver.Note[map[string]*rollout.Failure]{Name: "failures"}
	// hardware is that of each node that has been seen with its config, by address.
	hardware = sdkserver.Note[map[string]node.Hardware]{Name: "hardware"}
	// answered is set if the refresh reached the node.
	answered = sdkserver.Note[bool]{Name: "answered", Transient: true}
	// rosterTicket lets the create of a replacement take the place of the update that was planned before it.
	rosterTicket = sdkserver.Note[rollout.Ticket]{Name: "ticket", Transient: true}
)

// onlyNode is the key in failures and hardware of a resource that has one node.
const onlyNode = ""

func failureOf(op *sdkserver.Operation) *rollout.Failure { return failures.Get(op)[onlyNode] }

func setFailure(op *sdkserver.Operation, address string, failure *rollout.Failure) {
	all := map[string]*rollout.Failure{}
	maps.Copy(all, failures.Get(op))
	delete(all, address)

	if failure != nil {
		all[address] = failure
	}

	failures.Set(op, all)
}

// hardwareOf forgets that of a dead node, whose address another machine may take.
func (s *session) hardwareOf(recorded node.Hardware, n nodeSpec) node.Hardware {
	if s.coordinator.IsDead(n.target) {
		return node.Hardware{}
	}

	return recorded
}

// record keeps what the rollout to a resource's one node had to say.
func record(op *sdkserver.Operation, report rollout.Report) {
	op.WarnAll(report.Warnings)
	setFailure(op, onlyNode, report.Machines[0].Failure)
}

// planIntent enters what the resource wants of machines into the roster.
func (s *session) planIntent(ctx context.Context, op *sdkserver.Operation, intent rollout.Intent) error {
	intent.Creates = op.Creating()
	if op.Creating() && op.Replacing() {
		intent.Replaces = rosterTicket.Get(op)
	}

	ticket, warnings, err := s.coordinator.Plan(ctx, intent)
	rosterTicket.Set(op, ticket)
	op.WarnAll(warnings)

	return err
}
