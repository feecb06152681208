package provider

import (
	"slices"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
)

// possibleMoves maps each added address to the removed one whose machine its config may move there. Blocks have no
// key but their address, so they are paired by maintenance address, else by hostname, else by position.
// The rollout looks at the machines before it believes a pair.
func (c *cluster) possibleMoves(configs map[string]string) map[string]string {
	before, after := c.before, c.after
	earlier, stored := byAddress(before), c.Prior.NodeConfigs.Value
	removed, moves := c.removedNodes(), map[string]string{}

	hostname := func(config string) string {
		if parsed, err := c.generator.Parse(config); err == nil {
			return parsed.Hostname()
		}

		return ""
	}

	for _, alike := range []func(position int, n, old nodeSpec) bool{
		func(_ int, n, _ nodeSpec) bool { return n.maintenance != node.Address{} },
		func(_ int, n, old nodeSpec) bool {
			name := hostname(configs[n.address])

			return name != "" && name == hostname(stored[old.address])
		},
		func(position int, _, old nodeSpec) bool {
			return len(before) == len(after) && before[position].address == old.address
		},
	} {
		for position, n := range after {
			if _, known := earlier[n.address]; known || moves[n.address] != "" || len(removed) == 0 || !c.hasStaticAddress(configs[n.address]) {
				continue
			}

			if i := slices.IndexFunc(removed, func(old nodeSpec) bool { return n.mayBe(old) && alike(position, n, old) }); i >= 0 {
				moves[n.address] = removed[i].address
				removed = slices.Delete(removed, i, i+1)
			}
		}
	}

	return moves
}

func (c *cluster) hasStaticAddress(config string) bool {
	parsed, err := c.generator.Parse(config)

	return err == nil && len(parsed.StaticAddresses()) > 0
}

// machineAt gives the machine that state has at an address, or nil.
func (c *cluster) machineAt(address string, credentials node.Credentials) *observe.Machine {
	if address == "" {
		return nil
	}

	return new(c.removalsOf([]nodeSpec{byAddress(c.before)[address]}, credentials)[0].Machine)
}
