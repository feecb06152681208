package genconfig

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/machineconfig"
)

// summarySection keeps a host that is named like a role out of that role's section.
func summarySection(address string) string {
	if role := machineconfig.Role(address); role == machineconfig.ControlPlane || role == machineconfig.Worker {
		return "node " + address
	}

	return address
}

func (g *Generator) view(section string) machineconfig.View {
	return machineconfig.View{Section: section, Visibility: g.Visibility, Stored: g.Prior.Summary.Value}
}

// nodeSummary lists only where a node differs from its role, so a change to a role shows once.
func (g *Generator) nodeSummary(summary map[string]string, address string, role, own *machineconfig.Config) {
	if own == role {
		return
	}

	view := g.view(summarySection(address))
	values := own.Summarise(view)

	for _, path := range role.ChangedPaths(own) {
		summary[view.Key(path)] = cmp.Or(values[view.Key(path)], machineconfig.Absent)
	}
}

// encryptionKeys are in the summary of every cluster that was created with with_secrets, which may hold either or
// both. So a plan knows the summary's keys before it knows the secrets.
var encryptionKeys = []string{"controlplane/cluster.aescbcEncryptionSecret", "controlplane/cluster.secretboxEncryptionSecret"}

// Summarise writes the summary of Next's configs.
func (g *Generator) Summarise() error {
	summary := map[string]string{}

	for _, key := range encryptionKeys {
		if g.creating && g.Next.WithSecrets.IsSet() || g.Prior.Summary.Value[key] == machineconfig.Absent {
			summary[key] = machineconfig.Absent
		}
	}

	for _, role := range roles {
		config, err := g.Parse(g.Next.of(role).config.Value)
		if err != nil {
			return err
		}

		maps.Copy(summary, config.Summarise(g.view(string(role))))
	}

	for _, n := range g.Next.Nodes.Value {
		own, err := g.Parse(g.Next.NodeConfigs.Value[n.Address.Value])
		if err != nil {
			return err
		}

		g.nodeSummary(summary, n.Address.Value, g.parsed[g.Next.of(n.role()).config.Value], own)
	}

	g.Next.Summary.Set(summary)

	return nil
}

// leaveDigestsUnknown keeps of a summary that was made with placeholder secrets what the real ones will not change.
func (g *Generator) leaveDigestsUnknown() {
	summary := &g.Next.Summary
	if !g.creating && !g.drafting {
		summary.SetUnknown() // Every stored digest would seem to change.

		return
	}

	summary.State = attr.Unknown

	for key, value := range summary.Value {
		section, path, _ := strings.Cut(key, "/")

		// Of a draft only the new CAs are throwaway ones, and no digest is keyed by those.
		if g.drafting {
			if acceptedCAPaths.MatchString(path) {
				summary.Value[key] = attr.UnknownElement
			}

			continue
		}

		if machineconfig.IsSecretPath(path) && !slices.Contains(roles, machineconfig.Role(section)) {
			summary.SetUnknown() // Whether the node differs from its role here depends on the secrets.

			return
		}

		if machineconfig.IsDigest(value) || machineconfig.IsSecretPath(path) {
			summary.Value[key] = attr.UnknownElement
		}
	}
}

// Respell makes the stored summary follow Visibility, so that it holds for the old values in a plan too.
func (g *Generator) Respell() {
	respell := func(section, text, fingerprint string) {
		if config, err := g.Parse(text); err == nil && (fingerprint == "" || fingerprint == config.Fingerprint()) {
			config.Respell(machineconfig.View{Section: section, Visibility: g.Visibility, Stored: g.Next.Summary.Value})
		}
	}

	for _, role := range roles {
		respell(string(role), g.Next.of(role).config.Value, "")
	}

	for _, n := range g.Next.Nodes.Value {
		if address := n.Address.Value; n.Patches.IsSet() || n.Image.IsSet() {
			respell(summarySection(address), g.Next.NodeConfigs.Value[address], g.Next.Applied.Value[address])
		}
	}

	g.Visibility.Conceal(g.Next.Summary.Value)
}

// SummariseHeld rewrites the sections of the given nodes to what they really hold, so that the plan
// shows the way back.
func (g *Generator) SummariseHeld(held map[string]*machineconfig.Config) error {
	if len(held) == 0 {
		return nil
	}

	sections := map[string]bool{}
	for address := range held {
		sections[summarySection(address)] = true
	}

	summary := map[string]string{}

	for key, value := range g.Next.Summary.Value {
		if section, _, _ := strings.Cut(key, "/"); !sections[section] {
			summary[key] = value
		}
	}

	for _, n := range g.Next.Nodes.Value {
		own := held[n.Address.Value]
		if own == nil {
			continue
		}

		role, err := g.Parse(g.Next.of(n.role()).config.Value)
		if err != nil {
			return err
		}

		g.nodeSummary(summary, n.Address.Value, role, own)
	}

	g.Next.Summary.Set(summary)

	return nil
}
