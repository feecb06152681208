package talos

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/rollout"
)

func (c *cluster) removedNodes() []nodeSpec {
	kept := byAddress(c.nodesOf(c.next))

	return slices.DeleteFunc(c.nodesOf(c.prior), func(n nodeSpec) bool {
		_, stays := kept[n.address]

		return stays
	})
}

func (c *cluster) removalsOf(nodes []nodeSpec, credentials node.Credentials) []rollout.Removal {
	states := c.statesOf(c.prior)

	removals := make([]rollout.Removal, len(nodes))
	for i, n := range nodes {
		removals[i] = n.removal(credentials, states[n.address])
	}

	return removals
}

// removeNodes resets the removed nodes that ask for it, unless the rollout before it failed. A node whose reset or
// move is still owed stays in state, so that the next plan removes it again, and the absent ones that were to replace it do not.
func (c *cluster) removeNodes(ctx context.Context, absent []string, rolloutErr error) error {
	removed := c.removedNodes()
	done, err := map[string]bool{}, rolloutErr

	if err == nil {
		done, err = c.resetNodes(ctx, removed, c.nodesOf(c.next))
	}

	unmoved := map[string]bool{}

	for address, from := range c.possibleMoves(c.next.strMap("node_configs")) {
		unmoved[from] = rolloutErr != nil && slices.Contains(absent, address)
	}

	owed := map[string]bool{}

	for _, n := range removed {
		if n.reset && !done[n.address] || unmoved[n.address] {
			owed[n.address] = true
		} else {
			c.notes.setFailure(n.address, nil)
		}
	}

	if len(owed) == 0 {
		return err
	}

	blocks := slices.DeleteFunc(c.next.blocks("node"), func(block object) bool { return slices.Contains(absent, block.str("address")) })

	for _, block := range c.prior.blocks("node") {
		if owed[block.str("address")] {
			blocks = append(blocks, block)
		}
	}

	c.next.setBlocks("node", blocks)

	for _, name := range []string{"applied", "node_configs", "node_ids", "patch_files"} {
		values := c.next.strMap(name)
		maps.DeleteFunc(values, func(key, _ string) bool { return slices.Contains(absent, addressIn(key)) })

		for key, value := range c.prior.strMap(name) {
			if owed[addressIn(key)] {
				values[key] = value
			}
		}

		c.next.setStrMap(name, values)
	}

	return errors.Join(err, c.writeTalosconfig(), c.summarise())
}

// addressIn reads the key of an output: an address, alone or before a slash.
func addressIn(key string) string {
	address, _, _ := strings.Cut(key, "/")

	return address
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

	request := rollout.ResetRequest{
		Removals: c.removalsOf(nodes, credentials), Replaced: c.config == nil && c.notes.Created, Swap: len(kept) > 0,
		Timeout: c.timeout(schema.TimeoutDelete),
	}

	earlier, now := c.statesOf(c.prior), c.statesOf(c.next)

	for _, n := range kept {
		successor := earlier[n.address].applied == "" && !n.insecure
		request.Kept = append(request.Kept, rollout.Kept{Member: n.member(credentials, now[n.address]), Role: n.role, Successor: successor})
	}

	report, err := c.coordinator.Reset(ctx, request)
	c.warnAll(report.Warnings)

	for i, outcome := range report.Outcomes {
		done[nodes[i].address] = outcome == rollout.Done
	}

	return done, err
}
