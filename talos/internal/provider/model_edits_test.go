package provider_test

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/talostest"
)

// makeEdit picks a machine and an edit, until one suits the other.
func (o *operator) makeEdit() {
	edits := []struct {
		name string
		make func(i int) (suits bool)
	}{
		{"add", o.add}, {"remove", o.remove}, {"swap", o.swap}, {"rename", o.rename}, {"reorder", o.reorder},
		{"respell", o.respell}, {"make unknown", o.makeUnknown}, {"move", o.move}, {"replace", o.replace},
		{"patch", o.patch}, {"upgrade Kubernetes", o.upgradeKubernetes}, {"upgrade Talos", o.upgradeTalos}, {"lose", o.lose},
		{"label", o.addLabel}, {"die", o.die}, {"rotate the CAs", o.rotate},
	}

	for o.round++; ; {
		edit, i := pick(o.random, edits), o.random.IntN(len(o.machines))
		if o.wantsToRotate() {
			edit.name, edit.make = "rotate the CAs", o.rotate
		}

		if m := o.machines[i]; edit.make(i) {
			o.t.Logf("step %d: %s (%s %s, in a block: %t)", o.round, edit.name, m.role, m.Address(), m.inBlock)

			return
		}
	}
}

func (o *operator) sibling(m machine) machine {
	fresh := o.blank(m.role, m.inBlock, talostest.NodeOptions{})
	fresh.fromVM = o.random.IntN(3) == 0

	return fresh
}

func (o *operator) add(i int) bool {
	if len(o.withRole(o.machines[i].role)) >= 3 {
		return false
	}

	o.machines = slices.Insert(o.machines, i+o.random.IntN(2), o.sibling(o.machines[i]))

	return true
}

// remove may take the last control plane, which must be refused.
func (o *operator) remove(i int) bool {
	if len(o.withRole(workerRole)) == 1 && o.machines[i].role == workerRole {
		return false
	}

	o.machines = slices.Delete(o.machines, i, i+1)

	return true
}

// swap puts a new machine in the place of one, under its key or a new one.
func (o *operator) swap(i int) bool {
	fresh := o.sibling(o.machines[i])
	if o.random.IntN(2) == 0 {
		fresh.key = o.machines[i].key
	}

	o.machines[i] = fresh

	return true
}

func (o *operator) rename(i int) bool {
	m := &o.machines[i]
	if m.inBlock || o.counted {
		return false
	}

	from := o.instance(*m)
	m.key = fmt.Sprintf("%s-%d", m.key, o.round)
	moved := fmt.Sprintf("moved {\nfrom = %s\nto = %s\n}\n", from, o.instance(*m))
	o.wayOut = func() { o.more += moved }

	return true
}

func (o *operator) reorder(int) bool {
	o.random.Shuffle(len(o.machines), func(i, j int) { o.machines[i], o.machines[j] = o.machines[j], o.machines[i] })

	return true
}

func (o *operator) respell(i int) bool {
	m := &o.machines[i]
	spellings := []string{m.Address(), m.Endpoint(), o.forwarded(m.Node)}
	m.address = pick(o.random, slices.DeleteFunc(spellings, func(spelling string) bool { return spelling == m.address }))

	return true
}

func (o *operator) forwarded(n *talostest.Node) string {
	if o.forwards[n] == "" {
		o.forwards[n] = forward(o.t, n)
	}

	return o.forwards[n]
}

// names matches each spelling of a node in a message.
func (o *operator) names(n *talostest.Node) string {
	return fmt.Sprintf("(%s(:50000)?|%s)", regexp.QuoteMeta(n.Address()), regexp.QuoteMeta(o.forwarded(n)))
}

func (o *operator) makeUnknown(i int) bool {
	o.machines[i].fromVM = true
	o.machines[i].revision++

	return true
}

// move goes between a node block and a resource. Under count that would shift the others.
func (o *operator) move(i int) bool {
	if o.counted {
		return false
	}

	m := &o.machines[i]
	m.inBlock = !m.inBlock
	o.wayOut = func() {
		m.inBlock, m.reset = !m.inBlock, false
		o.converge()
		m.inBlock, m.reset = !m.inBlock, true
	}

	return true
}

func (o *operator) replace(i int) bool {
	m := o.machines[i]

	switch {
	case o.random.IntN(4) == 0:
		o.arguments = []string{"-replace=" + bootstrap}
	case m.inBlock:
		return false
	default:
		o.replaced, o.arguments = m.Node, []string{"-replace=" + o.instance(m)}
	}

	return true
}

func (o *operator) addLabel(int) bool {
	o.label()
	o.harmless = true

	return true
}

func (o *operator) patch(i int) bool {
	patch := pick(o.random, []string{
		envPatch(fmt.Sprint(o.round)),
		fmt.Sprintf(`{ machine = { nodeLabels = { stage = "s%d" } } }`, o.round),
		fmt.Sprintf(`{ machine = { network = { nameservers = ["127.0.0.%d"] } } }`, o.round),
		fmt.Sprintf(`{ machine = { kubelet = { extraArgs = { v = "%d" } } } }`, o.round),
	})

	if o.random.IntN(2) == 0 {
		o.machines[i].patch = patch
	} else {
		o.patches = append(o.patches, patch)
	}

	return true
}

// upgradeKubernetes leaves out a kubelet in a block beside an API server in a resource, which comes after it.
func (o *operator) upgradeKubernetes(int) bool {
	inBlock := func(m machine) bool { return m.inBlock }
	if slices.ContainsFunc(o.machines, inBlock) && slices.ContainsFunc(o.withRole(controlPlaneRole), func(m machine) bool { return !m.inBlock }) {
		return false
	}

	o.kubernetes = fmt.Sprintf("1.34.%d", 3+o.round)

	return true
}

func (o *operator) upgradeTalos(int) bool {
	if o.talos, o.each = "", stockImage(fmt.Sprint("v1.13.", 9+o.round)); o.random.IntN(3) == 0 {
		o.talos, o.each = o.each, ""
	}

	if o.random.IntN(2) == 0 {
		o.patches = append(o.patches, envPatch(fmt.Sprint("with-talos-", o.round)))
	}

	return true
}

// lose gives a worker's address to a machine that the HCL knows nothing of, and removes the worker.
func (o *operator) lose(i int) bool {
	m := o.machines[i]
	if m.role != workerRole || o.counted || !o.remove(i) {
		return false
	}

	config := m.Config()
	m.Wipe()
	require.NoError(o.t, m.SetConfig(config))

	o.stranger = m.Node
	o.wayOut = func() {
		m.reset = false
		o.machines = append(o.machines, m)
		o.converge()
		o.machines = o.machines[:len(o.machines)-1]
	}

	return true
}

func (o *operator) writeAll() {
	provider := o.provider
	o.provider += fmt.Sprint("\nmax_unavailable = ", o.budget, "\n", o.guards)
	o.write()
	o.provider = provider

	var upgrades string

	// Without a control plane there is no talos_bootstrap to depend on.
	if o.talos != "" && len(o.withRole(controlPlaneRole)) > 0 {
		nodes := make([]*talostest.Node, len(o.machines))
		for i, m := range o.machines {
			nodes[i] = m.Node
		}

		upgrades = forEachNode("talos_upgrade", nodes, o.talos, "drain = false",
			"talos_config = talos_gen_config.this.talos_config", "depends_on = [talos_apply_config.worker, talos_bootstrap.this]",
			timeoutsHCL(o.timeout, "create", "update"))
	}

	o.Write("upgrades.tf", upgrades)
}
