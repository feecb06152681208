package talos

import (
	"context"
	"slices"

	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/rollout"
)

// owedNodes are those whose config changed or never arrived. Create leaves alone the nodes that
// boot from user data.
func (c *cluster) owedNodes() []nodeSpec {
	earlier := byAddress(c.nodesOf(c.prior))
	applied, wanted := c.prior.strMap("applied"), c.next.strMap("applied")

	return slices.DeleteFunc(c.nodesOf(c.next), func(n nodeSpec) bool {
		return c.creating() && !n.insecure || !n.owes(wanted[n.address], applied[n.address], earlier[n.address].mode)
	})
}

func (c *cluster) changesFor(nodes []nodeSpec, credentials node.Credentials) []rollout.Change {
	applied, configs := c.prior.strMap("applied"), c.next.strMap("node_configs")
	changes := make([]rollout.Change, len(nodes))

	for i, n := range nodes {
		changes[i] = n.change(credentials, configs[n.address], applied[n.address])
		changes[i].MayBeAbsent = applied[n.address] == "" && !n.insecure
	}

	return changes
}

func (c *cluster) removedNodes() []nodeSpec {
	kept := byAddress(c.nodesOf(c.next))

	return slices.DeleteFunc(c.nodesOf(c.prior), func(n nodeSpec) bool {
		_, stays := kept[n.address]

		return stays
	})
}

// previewNodes says at plan what the apply will do to running nodes.
func (c *cluster) previewNodes(ctx context.Context) error {
	if !c.next.known("node") {
		return nil
	}

	for _, n := range c.removedNodes() {
		switch {
		case n.reset:
			c.warnf("node %s: will be reset, which wipes it (%s)", n.address, n.wipe)
		case n.role == machineconfig.ControlPlane:
			c.warnf("node %s: is no longer managed, but stays an etcd member; to take it out, apply reset_on_destroy = true first", n.address)
		}
	}

	owed := c.owedNodes()
	if len(owed) == 0 || !c.next.known("applied") {
		return nil
	}

	credentials, err := c.workingCredentials()
	if err != nil {
		return err
	}

	changes, applied := c.changesFor(owed, credentials), c.prior.strMap("applied")
	for i, n := range owed {
		changes[i].MayBeAbsent = applied[n.address] == ""
	}

	warnings, err := rollout.Preview(ctx, changes)
	c.warnAll(warnings)

	return err
}

// configureNodes rolls the owed configs out. Whatever happens, `applied` ends as what each node holds.
func (c *cluster) configureNodes(ctx context.Context) error {
	owed := c.owedNodes()
	report, err := c.rollOut(ctx, owed)
	c.warnAll(report.Warnings)

	before, applied := c.prior.strMap("applied"), c.next.strMap("applied")

	for i, n := range owed {
		outcome := rollout.Untouched
		if i < len(report.Outcomes) {
			outcome = report.Outcomes[i]
		}

		if before[n.address] == "" && n.insecure {
			before[n.address] = appliedNothing
		}

		applied[n.address] = appliedAfter(outcome, before[n.address], applied[n.address])
	}

	c.next.setStrMap("applied", applied)

	if err != nil && !c.creating() {
		c.next["manifests_version"] = c.prior["manifests_version"]
	}

	return err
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

	request := rollout.Request{Changes: c.changesFor(owed, credentials), Timeout: c.timeout(c.operation()), Whole: true}
	if upgrading {
		request.SyncManifests = new(nodes[controlPlane].member(credentials))
	}

	return c.coordinator.Apply(ctx, request)
}

// removeNodes resets the removed nodes that ask for it, unless the rollout before it failed. A node
// whose reset is still owed stays in state, so that the next plan removes it again.
func (c *cluster) removeNodes(ctx context.Context, rolloutErr error) error {
	removed := c.removedNodes()
	done, err := map[string]bool{}, rolloutErr

	if err == nil {
		done, err = c.resetNodes(ctx, removed, c.nodesOf(c.next))
	}

	owed := byAddress(slices.DeleteFunc(removed, func(n nodeSpec) bool { return !n.reset || done[n.address] }))

	for _, block := range c.prior.blocks("node") {
		address := block.str("address")
		if _, ok := owed[address]; !ok {
			continue
		}

		c.next.appendBlock("node", block)

		for _, name := range []string{"applied", "node_configs"} {
			values := c.next.strMap(name)
			values[address] = c.prior.strMap(name)[address]
			c.next.setStrMap(name, values)
		}
	}

	return err
}

// resetNodes resets those of the nodes that ask for it, and gives the addresses that are done.
func (c *cluster) resetNodes(ctx context.Context, nodes, kept []nodeSpec) (map[string]bool, error) {
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(n nodeSpec) bool { return !n.reset })
	done := map[string]bool{}

	if len(nodes) == 0 {
		return done, nil
	}

	credentials, err := c.workingCredentials()
	if err != nil {
		return done, err
	}

	removals := make([]rollout.Removal, len(nodes))
	for i, n := range nodes {
		removals[i] = n.removal(credentials)
	}

	report, err := c.coordinator.Reset(ctx, removals, membersOf(kept, credentials), c.timeout(schema.TimeoutDelete))
	c.warnAll(report.Warnings)

	for i, outcome := range report.Outcomes {
		done[nodes[i].address] = outcome == rollout.Done
	}

	return done, err
}

func membersOf(nodes []nodeSpec, credentials node.Credentials) []rollout.Member {
	members := make([]rollout.Member, len(nodes))
	for i, n := range nodes {
		members[i] = n.member(credentials)
	}

	return members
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

	applied, configs := c.next.strMap("applied"), c.next.strMap("node_configs")
	resummarise := map[string]*machineconfig.Config{}

	for i, seen := range rollout.Observe(ctx, membersOf(nodes, credentials)) {
		n := nodes[i]
		if seen.Err != nil {
			c.warnUnrefreshed(seen.Err)

			continue
		}

		wanted, err := c.parse(configs[n.address])
		if err != nil {
			return err
		}

		if seen.Maintenance {
			c.warnInMaintenance(n)
		}

		held, drifted := n.held(seen, wanted.Fingerprint(), applied[n.address])

		switch {
		case drifted != nil:
			resummarise[n.address] = drifted
		case held != applied[n.address]:
			resummarise[n.address] = wanted
		}

		applied[n.address] = held
	}

	c.next.setStrMap("applied", applied)

	return c.summariseHeld(resummarise)
}
