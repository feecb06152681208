package machineconfig

import (
	"slices"

	"terraform-provider-talos/talos/internal/machineconfig/schema"
	"terraform-provider-talos/talos/internal/machineconfig/yamltree"
)

// blame finds where a complaint comes from, which machinery's messages seldom say.
// It takes changes back one at a time, and sees which of them the complaint goes with.
type blame struct {
	stages []documents
	finish func(documents) documents
	found  map[int][]complaint // by stage
	trials int                 // how many more validations locate may run
}

func newBlame(stages []documents, finish func(documents) documents) *blame {
	// A trial costs as much as the config is large, so this keeps the whole search linear.
	const maxTrials, maxWork = 400, 400_000
	size := 1
	for _, d := range stages[len(stages)-1] {
		d.root.Walk(func(*yamltree.Node) { size++ })
	}
	return &blame{stages, finish, map[int][]complaint{}, min(maxTrials, maxWork/size)}
}

func (b *blame) complaints(stage int) []complaint {
	if _, done := b.found[stage]; !done {
		b.found[stage] = b.finish(b.stages[stage]).complaints()
	}
	return b.found[stage]
}

// stage is the one since which the config has had the complaint: 0 for the base, 1 for the first patch.
func (b *blame) stage(c complaint) int {
	stage := len(b.stages) - 1
	for stage > 0 && slices.Contains(b.complaints(stage-1), c) {
		stage--
	}
	return stage
}

// change is one difference between a stage and the one before.
type change struct {
	path          schema.Path
	before, after *yamltree.Node                 // nil when absent
	with          func(*yamltree.Node) documents // the stage, with another value at path
}

// locate returns the deepest path whose change accounts for the complaint, and the value there.
func (b *blame) locate(c complaint, stage int) (schema.Path, *yamltree.Node) {
	var before documents
	if stage > 0 {
		before = b.stages[stage-1]
	}
	var culprit change
	for candidates := documentChanges(before, b.stages[stage]); ; candidates = culprit.parts() {
		next, found := b.pick(candidates, c, b.complaints(stage))
		if !found {
			return culprit.path, culprit.after
		}
		culprit = next
	}
}

// pick prefers a change whose reversal removes the complaint and causes no other, since
// machinery stops early, and so reports nothing, when a section that it needs is gone.
func (b *blame) pick(candidates []change, c complaint, known []complaint) (picked change, found bool) {
	if len(candidates) == 1 && candidates[0].before != nil {
		return candidates[0], true
	}
	for _, candidate := range slices.Backward(candidates) {
		if b.trials == 0 {
			break
		}
		b.trials--
		left := b.finish(candidate.with(candidate.before)).complaints()
		if slices.Contains(left, c) {
			continue
		}
		if !slices.ContainsFunc(left, func(other complaint) bool { return !slices.Contains(known, other) }) {
			return candidate, true
		}
		if !found && (candidate.after.IsScalar() || len(candidates) == 1) {
			picked, found = candidate, true
		}
	}
	return picked, found
}

func documentChanges(before, after documents) []change {
	earlier := newEdit(before)
	var changes []change
	for _, d := range after {
		if old := earlier.get(d.id).root; old != d.root {
			if old == nil && d.id == mainID {
				old = yamltree.NewMap()
			}
			changes = append(changes, change{d.id.path(), old, d.root, func(n *yamltree.Node) documents { return after.with(d.id, n) }})
		}
	}
	return changes
}

// parts are the changes one level down.
func (c change) parts() []change {
	var parts []change
	before, after := c.before.Index(), c.after.Index()
	add := func(key string) {
		old := before[key]
		if old == nil && c.path == "" && after[key].Is(yamltree.Map) {
			old = yamltree.NewMap() // machine and cluster cannot be taken away
		}
		parts = append(parts, change{c.path.Key(key), old, after[key], func(n *yamltree.Node) documents { return c.with(c.after.Set(n, key)) }})
	}
	for _, e := range c.after.Fields() {
		if e.Value != before[e.Key] && (!isIdentityKey(e.Key) || after["kind"] == nil) {
			add(e.Key)
		}
	}
	for _, e := range c.before.Fields() {
		if c.after.Is(yamltree.Map) && after[e.Key] == nil {
			add(e.Key)
		}
	}
	for i, item := range c.after.Elements() {
		var old *yamltree.Node
		if i < len(c.before.Elements()) {
			old = c.before.Items[i]
		}
		if old != item {
			parts = append(parts, change{c.path.Index(i), old, item, func(n *yamltree.Node) documents {
				items := slices.Clone(c.after.Items)
				items[i] = n
				return c.with(c.after.WithItems(slices.DeleteFunc(items, func(n *yamltree.Node) bool { return n == nil })))
			}})
		}
	}
	return parts
}
