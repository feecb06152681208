package provider

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/rollout"
)

func (c *cluster) removedNodes() []nodeSpec {
	kept := byAddress(c.after)

	return slices.DeleteFunc(slices.Clone(c.before), func(n nodeSpec) bool {
		_, stays := kept[n.address]

		return stays
	})
}

func (c *cluster) removalsOf(nodes []nodeSpec, credentials node.Credentials) []rollout.Removal {
	removals := make([]rollout.Removal, len(nodes))
	for i, n := range nodes {
		removals[i] = n.removal(credentials, c.earlier[n.address])
	}

	return removals
}

// removeNodes resets the removed nodes that ask for it, unless the rollout before it failed. A node whose reset or
// move is still pending stays in state, so that the next plan removes it again, and the absent ones that were to replace it do not.
func (c *cluster) removeNodes(ctx context.Context, moves map[string]string, absent []string, rolloutErr error) error {
	removed := c.removedNodes()
	done, err := map[string]bool{}, rolloutErr

	if err == nil {
		done, err = c.resetNodes(ctx, removed, c.after)
	}

	unmoved := map[string]bool{}

	for address, from := range moves {
		unmoved[from] = rolloutErr != nil && slices.Contains(absent, address)
	}

	pending := map[string]bool{}

	for _, n := range removed {
		if c.leavesCluster(n) && !done[n.address] || unmoved[n.address] {
			pending[n.address] = true
		}
	}

	if len(pending) == 0 {
		return err
	}

	return errors.Join(err, c.keepInState(pending, absent))
}

// keepInState puts the pending nodes back into Next, and takes the absent ones out.
func (c *cluster) keepInState(pending map[string]bool, absent []string) error {
	blocks := slices.DeleteFunc(c.Next.Nodes.Value, func(block nodeBlock) bool { return slices.Contains(absent, block.Address.Value) })
	machines := hardware.Get(c.Operation)

	for _, block := range c.Prior.Nodes.Value {
		if address := block.Address.Value; pending[address] {
			blocks, machines[address] = append(blocks, block), c.earlier[address].hardware
		}
	}

	c.Next.Nodes.Set(blocks)
	hardware.Set(c.Operation, machines)

	merge := func(next *attr.Map, prior attr.Map) {
		values := map[string]string{}
		maps.Copy(values, next.Value)
		maps.DeleteFunc(values, func(key, _ string) bool { return slices.Contains(absent, addressIn(key)) })

		for key, value := range prior.Value {
			if pending[addressIn(key)] {
				values[key] = value
			}
		}

		next.Set(values)
	}

	merge(&c.Next.Applied, c.Prior.Applied)
	merge(&c.Next.NodeConfigs, c.Prior.NodeConfigs)
	merge(&c.Next.NodeIDs, c.Prior.NodeIDs)
	merge(&c.Next.PatchFiles, c.Prior.PatchFiles)

	c.generator.Next = c.Next.forGenerator()

	return errors.Join(c.generator.WriteTalosconfig(), c.generator.Summarise())
}

// addressIn reads the key of an output: an address, alone or before a slash.
func addressIn(key string) string {
	address, _, _ := strings.Cut(key, "/")

	return address
}

// resetNodes resets those of the nodes that ask for it, removes the dead ones, and gives the addresses that are done.
func (c *cluster) resetNodes(ctx context.Context, nodes, kept []nodeSpec) (map[string]bool, error) {
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(n nodeSpec) bool { return !c.leavesCluster(n) })
	done := map[string]bool{}

	if len(nodes) == 0 {
		return done, nil
	}

	credentials, err := c.workingCredentials()
	if err != nil {
		return done, err
	}

	request := rollout.ResetRequest{Removals: c.removalsOf(nodes, credentials), Replaced: c.Replacing(), Timeout: c.DeleteTimeout()}
	request.EndsCluster = len(kept) == 0 && endsCluster.Get(c.Operation)

	earlier, now := c.earlier, c.statesOf(c.Next, c.after)

	for _, n := range kept {
		successor := earlier[n.address].applied == "" && !n.insecure
		request.Staying = append(request.Staying, rollout.Staying{Machine: n.machine(credentials, now[n.address]), Role: n.role, Successor: successor})
	}

	report, err := c.coordinator.Reset(ctx, request)
	c.WarnAll(report.Warnings)

	for i, outcome := range report.Outcomes {
		done[nodes[i].address] = outcome == rollout.Done
	}

	return done, err
}
