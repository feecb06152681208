package provider

import (
	"context"
	"slices"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/rollout"
)

// configureNodes rolls the pending configs out. Whatever happens, state ends as what each node holds. Create leaves
// alone the nodes that boot from user data. It gives the added addresses at which no machine was found.
func (c *cluster) configureNodes(ctx context.Context, moves map[string]string) (absent []string, err error) {
	earlier, wanted := c.earlier, c.Next.Applied.Value
	states := map[string]nodeState{}

	var pending []nodeSpec

	for _, n := range c.after {
		state := earlier[n.address]
		if (n.insecure || !c.Creating()) && (n.pending(wanted[n.address], state) || state.changed) {
			pending = append(pending, n)
		}

		state.applied = wanted[n.address]
		states[n.address] = state
	}

	report, err := c.rollOut(ctx, pending, moves)
	c.WarnAll(report.Warnings)

	for i, n := range pending {
		state := earlier[n.address]

		outcome, found := rollout.Untouched, rollout.Finding{}
		if i < len(report.Outcomes) {
			outcome, found = report.Outcomes[i], report.Findings[i]
		}

		// Until a move is done, the next apply needs the old address to send it again.
		_, moving := moves[n.address]

		if state.applied == "" && (outcome == rollout.Untouched || outcome == rollout.Assumed && !n.insecure || moving && outcome == rollout.Uncertain) {
			absent = append(absent, n.address)
		}

		if state.applied == "" && n.insecure {
			state.applied = appliedNothing
		}

		states[n.address] = state.after(outcome, found, wanted[n.address])
	}

	planned := c.Next.NodeIDs
	c.storeStates(states)

	if planned.IsKnown() {
		c.Next.NodeIDs = planned
	}

	if err != nil && !c.Creating() {
		c.Next.ManifestsVersion = c.Next.manifests().versionAfterFailure(c.Prior.manifests(), report)
	}

	return absent, err
}

func (c *cluster) rollOut(ctx context.Context, pending []nodeSpec, moves map[string]string) (rollout.Report, error) {
	nodes := c.after
	controlPlane := slices.IndexFunc(nodes, nodeSpec.isControlPlane)

	if len(pending) == 0 && (controlPlane < 0 || c.Creating()) {
		return rollout.Report{}, nil
	}

	credentials, err := c.workingCredentials()
	if err != nil {
		return rollout.Report{}, err
	}

	request := rollout.Request{Timeout: c.Timeout(), Whole: true, SyncUserManifests: c.Next.SyncManifests.Value}
	states, configs := c.earlier, c.Next.NodeConfigs.Value

	for _, n := range nodes {
		if state := states[n.address]; n.isControlPlane() || state.nodeID != "" {
			request.Nodes = append(request.Nodes, n.named(credentials, state))
		}
	}

	for _, n := range c.removedNodes() {
		if n.reset && n.isControlPlane() {
			leaving := n.named(credentials, states[n.address])
			leaving.Leaving = true
			request.Nodes = append(request.Nodes, leaving)
		}
	}

	for _, n := range pending {
		change := n.change(credentials, configs[n.address], states[n.address])
		change.MayBeAbsent = states[n.address].applied == "" && !n.insecure
		change.From = c.machineAt(moves[n.address], credentials)
		change.SyncUserManifests = request.SyncUserManifests
		request.Changes = append(request.Changes, change)
	}

	if controlPlane >= 0 && (c.Next.manifests().dueAfter(c.Prior.manifests(), c.Creating()) || c.coordinator.ManifestsPending(credentials)) {
		request.SyncManifests = new(nodes[controlPlane].machine(credentials, nodeState{}))
	}

	if controlPlane >= 0 && c.mayOweRestart() {
		request.RestartWorkloads = new(nodes[controlPlane].machine(credentials, nodeState{}))
	}

	if len(pending) == 0 && request.SyncManifests == nil && request.RestartWorkloads == nil {
		return rollout.Report{}, nil
	}

	return c.coordinator.Apply(ctx, request)
}

// observeNodes stores what each node holds. The plan compares that with what it should.
func (c *cluster) observeNodes(ctx context.Context) error {
	nodes := c.after
	if len(nodes) == 0 {
		return nil
	}

	credentials, err := c.workingCredentials()
	if err != nil {
		return err
	}

	c.planner.Refreshed(c.removalsOf(nodes, credentials)...)

	states, configs := c.statesOf(c.Next, c.after), c.Next.NodeConfigs.Value
	resummarise := map[string]*machineconfig.Config{}

	machines := make([]observe.Machine, len(nodes))
	for i, n := range nodes {
		machines[i] = n.machine(credentials, states[n.address])
	}

	var controlPlanes []observe.Machine // that answer

	for i, seen := range c.coordinator.Refresh(ctx, machines...) {
		n := nodes[i]
		if seen.Active != "" && n.isControlPlane() {
			controlPlanes = append(controlPlanes, machines[i])
		}

		wanted, err := c.generator.Parse(configs[n.address])
		if err != nil {
			return err
		}

		state, drifted := c.refreshNode(ctx, c.Operation, n, machines[i], states[n.address], seen, wanted.Fingerprint())

		switch {
		case drifted != nil:
			resummarise[n.address] = drifted
		case state.applied != states[n.address].applied:
			resummarise[n.address] = wanted
		}

		states[n.address] = state
		noteChanged(c.Operation, n.address, state)
	}

	c.storeStates(states)
	c.Next.pendingRemovals = c.observeDead(ctx, c.Operation, controlPlanes)

	return c.generator.SummariseHeld(resummarise)
}
