package schema

import (
	"slices"
	"strings"

	"terraform-provider-talos/talos/internal/machineconfig/yamltree"
)

// Tidy gives a conformed tree the form that machinery writes: its key order, without the empty fields that it
// omits, and with those that it always writes.
func Tidy(n *yamltree.Node, t *Type) *yamltree.Node {
	switch {
	case n.Kind == yamltree.List:
		items, elem := make([]*yamltree.Node, len(n.Items)), t.Describe("")
		for i, item := range n.Items {
			items[i] = Tidy(item, elem)
		}
		return n.WithItems(items)
	case n.Kind != yamltree.Map:
		return n
	}

	entries := make([]yamltree.Entry, 0, len(n.Entries))
	for _, field := range t.Fields {
		value := n.Get(field.Name)
		if field.omitEmpty && field.IsUnset(value) {
			continue
		}
		if value == nil {
			value = field.zero()
		}
		if value != nil {
			entries = append(entries, yamltree.Entry{Key: field.Name, Value: Tidy(value, field.Type)})
		}
	}
	known := len(entries)
	for _, e := range n.Entries {
		if t.byName[e.Key] != nil {
			continue
		}
		child := t.Describe(e.Key)
		if e.Value.Kind == yamltree.Null && (child.Shape == Text || child.Shape == Flag) {
			e.Value = e.Value.WithText(yamltree.String, "")
		}
		entries = append(entries, yamltree.Entry{Key: e.Key, Value: Tidy(e.Value, child)})
	}
	slices.SortFunc(entries[known:], func(a, b yamltree.Entry) int { return strings.Compare(a.Key, b.Key) })
	return n.WithEntries(entries)
}

// IsUnset reports whether Talos reads value as it reads the field's absence.
func (f *Field) IsUnset(value *yamltree.Node) bool {
	return value == nil || value.Kind == yamltree.Null || !f.Pointer && f.Type.IsZero(value)
}

// IsZero reports whether a conformed value is the zero value of its Go type.
func (t *Type) IsZero(n *yamltree.Node) bool {
	if t.Shape != Struct || n.Kind != yamltree.Map {
		return yamltree.Equal(n, t.Zero())
	}
	return !slices.ContainsFunc(n.Entries, func(e yamltree.Entry) bool {
		field := t.byName[e.Key]
		return field == nil || !field.IsUnset(e.Value)
	})
}

var (
	null      = &yamltree.Node{}
	emptyText = yamltree.NewString("")
	emptyMap  = yamltree.NewMap()
	emptyList = yamltree.NewList()
)

// Zero is the zero value of the Go type, or nil if that has no spelling.
func (t *Type) Zero() *yamltree.Node {
	switch t.Shape {
	case Struct, Map:
		return emptyMap
	case List:
		return emptyList
	case Text, Flag:
		return emptyText
	case Scalar:
		return t.zero
	default:
		return null
	}
}

func (f *Field) zero() *yamltree.Node {
	if f.Pointer {
		return null
	}
	return f.Type.Zero()
}
