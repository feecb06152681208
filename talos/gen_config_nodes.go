package talos

import (
	"context"
	"slices"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/rollout"
)

// configureNodes rolls the owed configs out. Whatever happens, state ends as what each node holds. Create leaves
// alone the nodes that boot from user data. It gives the added addresses at which no machine was found.
func (c *cluster) configureNodes(ctx context.Context) (absent []string, err error) {
	earlier, wanted := c.statesOf(c.prior), c.next.strMap("applied")
	states := map[string]nodeState{}

	var owed []nodeSpec

	for _, n := range c.nodesOf(c.next) {
		state := earlier[n.address]
		if (n.insecure || !c.creating()) && n.owes(wanted[n.address], state) {
			owed = append(owed, n)
		}

		state.applied = wanted[n.address]
		states[n.address] = state
	}

	report, err := c.rollOut(ctx, owed)
	c.warnAll(report.Warnings)

	moves := c.possibleMoves(c.next.strMap("node_configs"))

	for i, n := range owed {
		state := earlier[n.address]

		outcome, machine := rollout.Untouched, rollout.Machine{Failure: state.failure}
		if i < len(report.Outcomes) {
			outcome, machine = report.Outcomes[i], report.Machines[i]
		}

		// Until a move is done, the next apply needs the old address to send it again.
		_, moving := moves[n.address]

		if state.applied == "" && (outcome == rollout.Untouched || outcome == rollout.Assumed && !n.insecure || moving && outcome == rollout.Uncertain) {
			absent = append(absent, n.address)
		}

		if state.applied == "" && n.insecure {
			state.applied = appliedNothing
		}

		states[n.address] = state.after(outcome, machine, wanted[n.address])
	}

	planned := c.next["node_ids"]
	if c.storeStates(states); planned.IsKnown() {
		c.next["node_ids"] = planned
	}

	if err != nil && !c.creating() {
		c.next["manifests_version"] = c.prior["manifests_version"]
	}

	return absent, err
}

func (c *cluster) rollOut(ctx context.Context, owed []nodeSpec) (rollout.Report, error) {
	nodes := c.nodesOf(c.next)
	controlPlane := slices.IndexFunc(nodes, func(n nodeSpec) bool { return n.role == machineconfig.ControlPlane })
	upgrading := controlPlane >= 0 && c.prior.isSet("manifests_version") && c.changed("manifests_version")

	if len(owed) == 0 && !upgrading {
		return rollout.Report{}, nil
	}

	credentials, err := c.workingCredentials()
	if err != nil {
		return rollout.Report{}, err
	}

	request := rollout.Request{Timeout: c.timeout(c.operation()), Whole: true}
	states, configs := c.statesOf(c.prior), c.next.strMap("node_configs")
	moves := c.possibleMoves(configs)

	var signers []rollout.Member

	for _, n := range nodes {
		if n.role == machineconfig.ControlPlane {
			signers = append(signers, n.member(credentials, nodeState{}))
		}
	}

	for _, n := range owed {
		change := n.change(credentials, configs[n.address], states[n.address])
		change.MayBeAbsent = states[n.address].applied == "" && !n.insecure
		change.From, change.Signers = c.memberAt(moves[n.address], credentials), signers
		request.Changes = append(request.Changes, change)
	}

	if upgrading {
		request.SyncManifests = new(nodes[controlPlane].member(credentials, nodeState{}))
	}

	return c.coordinator.Apply(ctx, request)
}

// observeNodes stores what each node holds. The plan compares that with what it should.
func (c *cluster) observeNodes(ctx context.Context) error {
	nodes := c.nodesOf(c.next)
	if len(nodes) == 0 {
		return nil
	}

	credentials, err := c.workingCredentials()
	if err != nil {
		return err
	}

	c.coordinator.Refreshed(c.removalsOf(nodes, credentials))

	states, configs := c.statesOf(c.next), c.next.strMap("node_configs")
	resummarise := map[string]*machineconfig.Config{}

	members := make([]rollout.Member, len(nodes))
	for i, n := range nodes {
		members[i] = n.member(credentials, states[n.address])
	}

	for i, seen := range rollout.Observe(ctx, members) {
		n := nodes[i]

		wanted, err := c.parse(configs[n.address])
		if err != nil {
			return err
		}

		state, drifted := c.refreshNode(ctx, n, members[i], states[n.address], seen, wanted.Fingerprint())

		switch {
		case drifted != nil:
			resummarise[n.address] = drifted
		case state.applied != states[n.address].applied:
			resummarise[n.address] = wanted
		}

		states[n.address] = state
	}

	c.storeStates(states)

	return c.summariseHeld(resummarise)
}
