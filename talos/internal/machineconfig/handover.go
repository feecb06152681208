package machineconfig

import (
	"slices"

	"github.com/siderolabs/talos/pkg/machinery/constants"

	"terraform-provider-talos/talos/internal/machineconfig/schema"
	"terraform-provider-talos/talos/internal/machineconfig/talos114"
	"terraform-provider-talos/talos/internal/machineconfig/yamltree"
)

// handover moves v1alpha1 fields into the Talos 1.14 documents that patches name, so that a patch starts from the
// generated defaults, as it does with talosctl 1.14. The fields leave last, so that patches can still delete from them.
type handover struct {
	base documents
	// named are the patches' documents that replace fields.
	named map[documentID][]*yamltree.Node
	// kept is the base's v1alpha1 document without what the patches delete, and written is what they set in it.
	kept    *yamltree.Node
	written []*yamltree.Node

	kinds []string // whose fields leave
	// waiting documents join the config with the first patch that names them, and unnamed ones before any.
	waiting map[documentID]*yamltree.Node
	unnamed documents
	// withheld are those that patches only delete from, while others set their fields.
	withheld map[documentID]bool
}

func planHandover(base documents, patches []Patch) *handover {
	h := &handover{
		base: base, kept: base.root(mainID), named: map[documentID][]*yamltree.Node{},
		waiting: map[documentID]*yamltree.Node{}, withheld: map[documentID]bool{},
	}
	var ids []documentID
	for _, p := range patches {
		for _, s := range p.steps {
			if id := identify(s.merge); h.canMove(id.kind) && replacesFields(id.kind, s.merge) {
				ids, h.named[id] = append(ids, id), append(h.named[id], s.merge)
			}
		}
	}
	if len(ids) == 0 {
		return h
	}

	h.readEdits(patches)
	for _, id := range ids {
		h.move(id)
	}
	return h
}

func replacesFields(kind string, root *yamltree.Node) bool {
	rule := talos114.Rules[kind]
	return root != nil && len(rule.Clashes)+len(rule.Brings) > 0 && (rule.ClashesOnlyWith == "" || root.Get(rule.ClashesOnlyWith).Len() > 0)
}

func (h *handover) canMove(kind string) bool {
	return h.kept != nil && !slices.ContainsFunc(h.base, func(d document) bool { return d.id.kind == kind && replacesFields(kind, d.root) })
}

// readEdits leaves the faults of a patch for when it is applied.
func (h *handover) readEdits(patches []Patch) {
	for _, p := range patches {
		for _, s := range p.steps {
			if s.merge != nil && identify(s.merge) == mainID && !schema.IsDelete(s.merge) {
				patch, _ := readAllowing(s.merge, schema.Conformer{Directives: true, DropUnknown: true}, nil)
				kept, rest := merger{run: &patchRun{}}.applyDeletes(h.kept, patch.root, patch.t, "")
				h.kept, h.written = kept, append(h.written, rest)
			}
			for _, o := range s.operations {
				if o.verb == "remove" && len(o.path) > 0 {
					h.kept = h.kept.Set(nil, o.path...)
				} else {
					h.written = append(h.written, yamltree.NewMap().Set(o.value, o.path...))
				}
			}
		}
	}
}

// move plans the handover to one named document, and to those that it brings.
func (h *handover) move(id documentID) {
	rule := talos114.Rules[id.kind]
	if rule.ControlPlaneOnly && roleOf(h.kept) == Worker {
		return
	}

	kinds := h.closure(id.kind)
	if h.deletesFields(rule) {
		h.keepRequired(id)
		kinds = slices.DeleteFunc(kinds, func(kind string) bool { return kind != "KubeServiceAccountConfig" })
	}

	var docs documents
	for _, kind := range kinds {
		docs = append(docs, h.successors(kind, h.kept)...)
	}

	// A node takes these beside the fields, so the fields stay if patches set them, or if moving them changes nothing.
	if len(rule.Clashes) == 0 || !slices.ContainsFunc(h.named[id], setsValues) {
		if h.withheld[id] = docs.find(id) >= 0 && slices.ContainsFunc(kinds, h.writesFields); h.withheld[id] || docs.find(id) < 0 {
			return
		}
	}

	h.kinds = append(h.kinds, kinds...)
	for _, d := range docs {
		switch {
		case h.named[d.id] != nil:
			h.waiting[d.id] = d.root
		case d.root.TextAt("endpoint") != constants.DefaultDiscoveryServiceEndpoint: // Another service takes its place.
			h.unnamed = append(h.unnamed, d)
		}
	}
}

// successors also gives the service account's issuer, which is the endpoint even where a patch deletes that field.
func (h *handover) successors(kind string, main *yamltree.Node) documents {
	docs := successors(kind, main)
	if kind == "KubeServiceAccountConfig" && len(docs) > 0 {
		docs[0].root = docs[0].root.Set(h.base.folded().Get("cluster", "controlPlane", "endpoint"), "issuer", "issuerURL")
	}
	return docs
}

// closure gives the kinds that have yet to move, if this one does: a field goes whole, or it still clashes.
func (h *handover) closure(kind string) (kinds []string) {
	for queue := []string{kind}; len(queue) > 0; queue = queue[1:] {
		if kind = queue[0]; slices.Contains(kinds, kind) || slices.Contains(h.kinds, kind) || !h.canMove(kind) {
			continue
		}
		rule := talos114.Rules[kind]
		kinds, queue = append(kinds, kind), append(queue, rule.Brings...)
		for _, move := range talos114.Moves {
			if liesIn(move.Field, rule.Clashes) && h.kept.Get(keys(move.Field)...) != nil {
				queue = append(queue, move.Kind)
			}
		}
	}
	return kinds
}

func setsValues(patch *yamltree.Node) bool {
	if schema.IsDelete(patch) {
		return false
	}
	return !hasDeletes(patch) || slices.ContainsFunc(patch.Items, setsValues) ||
		slices.ContainsFunc(patch.Entries, func(e yamltree.Entry) bool { return !isIdentityKey(e.Key) && setsValues(e.Value) })
}

func (h *handover) writesFields(kind string) bool {
	return slices.ContainsFunc(talos114.Rules[kind].Clashes, func(field string) bool {
		return slices.ContainsFunc(h.written, func(patch *yamltree.Node) bool { return patch.Get(keys(field)...) != nil })
	})
}

// deletesFields reports whether the patches delete all that the kind replaces, and so ask for none of its defaults.
func (h *handover) deletesFields(rule talos114.Rule) bool {
	has := func(main *yamltree.Node) bool {
		return slices.ContainsFunc(rule.Clashes, func(field string) bool { return isSet(main.Get(keys(field)...)) })
	}
	return has(h.base.root(mainID)) && !has(h.kept)
}

// keepRequired gives a document whose fields are deleted what it cannot do without, unless a patch sets that.
func (h *handover) keepRequired(id documentID) {
	full := h.successors(id.kind, h.base.root(mainID)).root(id)
	required := talos114.Rules[id.kind].Required
	if full.TextAt("installer", "image") != DefaultInstallImage { // That one is too old to read the document.
		required = append([]string{"installer.image"}, required...)
	}
	for _, key := range required {
		value := full.Get(keys(key)...)
		if value != nil && !slices.ContainsFunc(h.named[id], func(patch *yamltree.Node) bool { return isOff(patch) || isSet(patch.Get(keys(key)...)) }) {
			h.waiting[id] = h.waiting[id].Set(value, keys(key)...)
		}
	}
}

// start puts a waiting document into the config, for its first patch.
func (h *handover) start(e *edit, patch document) {
	root := h.waiting[patch.id]
	if root == nil {
		return
	}
	delete(h.waiting, patch.id)

	// A section that is switched off takes no defaults, and nor do a node's labels or taints that are given as {}.
	for _, named := range h.named[patch.id] {
		for _, entry := range named.Entries {
			if isOff(entry.Value) || patch.id.kind == "KubeNodeConfig" && entry.Value.Is(yamltree.Map) && entry.Value.Len() == 0 {
				root = root.Set(nil, entry.Key)
			}
		}
	}
	e.set(document{patch.id, patch.t, overlay(root, e.get(patch.id).root)})
}

// finish takes the moved fields out, unless a patch set them.
func (h *handover) finish(docs documents) documents {
	main := docs.root(mainID)
	for _, move := range talos114.Moves {
		if slices.Contains(h.kinds, move.Kind) {
			if field := keys(move.Field); !isPatched(main.Get(field...)) && yamltree.Equal(main.Get(field...), h.kept.Get(field...)) {
				main = main.Set(nil, field...)
			}
		}
	}
	for _, kind := range h.kinds {
		for _, field := range talos114.Rules[kind].Clashes {
			if isHollow(main.Get(keys(field)...)) {
				main = main.Set(nil, keys(field)...)
			}
		}
	}
	for id, patches := range h.named {
		if root := docs.root(id); root != nil {
			docs = docs.with(id, inOrderOf(root, patches))
		}
	}
	return docs.with(mainID, main)
}

// isHollow reports whether n holds no value at any depth.
func isHollow(n *yamltree.Node) bool {
	hollow := true
	n.Walk(func(n *yamltree.Node) { hollow = hollow && !n.IsScalar() })
	return hollow
}

// inOrderOf puts the keys that the patches have first, since a new kind's document is written as it was given.
func inOrderOf(n *yamltree.Node, patches []*yamltree.Node) *yamltree.Node {
	var order []string
	inside := map[string][]*yamltree.Node{}
	for _, patch := range patches {
		for _, e := range patch.Fields() {
			order, inside[e.Key] = append(order, e.Key), append(inside[e.Key], e.Value)
		}
	}
	if len(order) == 0 || n.Kind != yamltree.Map {
		return n
	}
	entries := sortEntries(n.Entries, order)
	for i, e := range entries {
		entries[i].Value = inOrderOf(e.Value, inside[e.Key])
	}
	return n.WithEntries(entries)
}
