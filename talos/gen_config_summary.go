package talos

import (
	"maps"
	"strings"

	"terraform-provider-talos/talos/internal/machineconfig"
)

// absent stands in a node's section for a path that its role has and the node has not.
const absent = "(absent)"

// summarySection keeps a host that is named like a role out of that role's section.
func summarySection(address string) string {
	if role := machineconfig.Role(address); role == machineconfig.ControlPlane || role == machineconfig.Worker {
		return "node " + address
	}

	return address
}

func roleSummary(summary map[string]string, role machineconfig.Role, config *machineconfig.Config) {
	for path, value := range config.Summary() {
		summary[string(role)+"/"+path] = value
	}
}

// nodeSummary lists only where a node differs from its role, so a change to a role shows once.
func nodeSummary(summary map[string]string, address string, role, own *machineconfig.Config) {
	if own == role {
		return
	}

	values := own.Summary()

	for _, path := range role.ChangedPaths(own) {
		value, ok := values[path]
		if !ok {
			value = absent
		}

		summary[summarySection(address)+"/"+path] = value
	}
}

func (c *cluster) summarise() error {
	summary := map[string]string{}

	for _, spec := range roleSpecs {
		config, err := c.parse(c.next.str(spec.output))
		if err != nil {
			return err
		}

		roleSummary(summary, spec.role, config)
	}

	configs := c.next.strMap("node_configs")

	for _, n := range c.nodesOf(c.next) {
		own, err := c.parse(configs[n.address])
		if err != nil {
			return err
		}

		nodeSummary(summary, n.address, c.parsed[c.next.str(specOf(n.role).output)], own)
	}

	c.next.setStrMap("summary", summary)

	return nil
}

// summariseHeld rewrites the sections of the given nodes to what they really hold, so that the plan
// shows the way back.
func (c *cluster) summariseHeld(held map[string]*machineconfig.Config) error {
	if len(held) == 0 {
		return nil
	}

	sections := map[string]bool{}
	for address := range held {
		sections[summarySection(address)] = true
	}

	summary := c.next.strMap("summary")
	maps.DeleteFunc(summary, func(key, _ string) bool {
		section, _, _ := strings.Cut(key, "/")

		return sections[section]
	})

	for _, n := range c.nodesOf(c.next) {
		if held[n.address] == nil {
			continue
		}

		role, err := c.parse(c.next.str(specOf(n.role).output))
		if err != nil {
			return err
		}

		nodeSummary(summary, n.address, role, held[n.address])
	}

	c.next.setStrMap("summary", summary)

	return nil
}
