package schema

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"terraform-provider-talos/talos/internal/machineconfig/yamltree"
)

// Directive is the key of a merge patch's instruction, of which Talos has one: "$patch: delete".
const Directive = "$patch"

// IsDelete reports whether n is the instruction to delete what stands in its place.
func IsDelete(n *yamltree.Node) bool { return n.TextAt(Directive) == "delete" }

// EscapedAdvice is the hint for a key of which IsEscapedDirective is true.
const EscapedAdvice = "is escaped for a template tool; nothing unescapes it here, so write $patch with one $, also in templatefile()"

// IsEscapedDirective reports whether a key is $patch as talhelper, envsubst or a shell wants it written.
func IsEscapedDirective(key string) bool { return key == "$"+Directive || key == `\`+Directive }

func hasEscapedDirective(n *yamltree.Node) bool {
	return slices.ContainsFunc(n.Entries, func(e yamltree.Entry) bool { return IsEscapedDirective(e.Key) })
}

// Path is a place in a document, as messages show it: machine.files[0].path.
type Path string

// Key is the path of a map's value.
func (p Path) Key(key string) Path {
	if p == "" {
		return Path(yamltree.ShowKey(key))
	}
	return p + "." + Path(yamltree.ShowKey(key))
}

// Index is the path of a list's item.
func (p Path) Index(i int) Path { return p + "[" + Path(strconv.Itoa(i)) + "]" }

// Finding is a place where a tree does not fit its Type. It holds none of the tree's values.
type Finding struct {
	Path       Path
	Line       int
	Message    string
	UnknownKey bool
}

func (f Finding) String() string {
	switch {
	case f.Path == "":
		return f.Message
	case f.Line == 0:
		return fmt.Sprintf("%s: %s", f.Path, f.Message)
	}
	return fmt.Sprintf("%s (line %d): %s", f.Path, f.Line, f.Message)
}

// Conformer checks trees against Types and collects what does not fit.
type Conformer struct {
	Directives  bool // the tree is a merge patch
	DropUnknown bool // leave unknown keys out of the result
	Findings    []Finding
}

// maxExplained bounds the search for near names in a tree that is full of unknown keys.
const maxExplained = 20

// Conform returns n with every scalar in the type and spelling that Talos gives it, and without the nulls that
// Talos ignores. What does not fit stays as it is.
func (c *Conformer) Conform(n *yamltree.Node, t *Type, path Path) *yamltree.Node {
	switch {
	case n.Kind == yamltree.Null:
		return n
	case c.Directives && IsDelete(n) && t.Shape != Struct:
		return n
	case c.Directives && t.Shape != Any && t.Elem != FreeForm && n.Get(Directive) != nil && !IsDelete(n):
		c.report(n, path, "the only directive is $patch: delete; to replace a value, delete it in one patch and set it in the next")
		return n
	case n.Kind == yamltree.Map && (t.Shape == Struct || t.Shape == Map || t.Shape == Any):
		return c.conformMap(n, t, path)
	case n.Kind == yamltree.List && (t.Shape == List || t.Shape == Flag || t.Shape == Any):
		return c.conformList(n, t, path)
	case n.IsScalar():
		if conformed, ok := conformScalar(n, t); ok {
			return conformed
		}
	}
	message := "must be " + t.expectation()
	switch {
	case hasEscapedDirective(n):
		message = "its $$patch " + EscapedAdvice
	case yamltree.Unfilled(n.Text) != "":
		message += ", but holds " + yamltree.Unfilled(n.Text)
	case strings.Contains(n.Text, "\u00a0"):
		message += ", but holds a no-break space; use plain spaces"
	case t.Shape == Text:
		message += "; quote it, or wrap it in yamlencode() or jsonencode()"
	}
	c.report(n, path, message)
	return n
}

func conformScalar(n *yamltree.Node, t *Type) (*yamltree.Node, bool) {
	switch t.Shape {
	case Text, Flag:
		return n.WithText(yamltree.String, n.Text), true
	case Scalar:
		return canonicalScalar(n, t)
	case Any:
		if spelled := encodeBasic(reflect.ValueOf(freeFormScalar(n))); spelled != nil {
			return n.WithText(spelled.Kind, spelled.Text), true
		}
		return n, true
	default:
		return nil, false
	}
}

func (c *Conformer) conformList(n *yamltree.Node, t *Type, path Path) *yamltree.Node {
	items, elem := make([]*yamltree.Node, 0, len(n.Items)), t.Child("")
	for i, item := range n.Items {
		if item.Kind != yamltree.Null || elem.Shape == Any {
			items = append(items, c.Conform(item, elem, path.Index(i)))
		}
	}
	return n.WithItems(items)
}

func (c *Conformer) conformMap(n *yamltree.Node, t *Type, path Path) *yamltree.Node {
	entries := make([]yamltree.Entry, 0, len(n.Entries))
	for _, e := range n.Entries {
		switch child := t.Child(e.Key); {
		case c.Directives && e.Key == Directive:
		case child == nil:
			c.ReportUnknown(e.Key, t, path, e.Value.Line)
			if c.DropUnknown {
				continue
			}
		case e.Value.Kind != yamltree.Null || child.Shape == Any:
			e.Value = c.Conform(e.Value, child, path.Key(e.Key))
		case t.Shape == Map && (child.Shape == Text || child.Shape == Flag):
			// A label without a value. It stays null, so that it replaces nothing, until Tidy makes it "".
		default:
			continue
		}
		entries = append(entries, e)
	}
	return n.WithEntries(entries)
}

func (c *Conformer) report(n *yamltree.Node, path Path, message string) {
	c.Findings = append(c.Findings, Finding{Path: path, Line: n.Line, Message: message})
}

// ReportUnknown records that the Type at path has no such key.
func (c *Conformer) ReportUnknown(key string, t *Type, path Path, line int) {
	message := "unknown key"
	switch {
	case IsEscapedDirective(key):
		message += ", which " + EscapedAdvice
	case yamltree.HasPlaceholder(key):
		message += ", which holds " + yamltree.PlaceholderAdvice
	case strings.HasPrefix(key, "\u00a0"):
		message += ", which is indented with a no-break space; use plain spaces"
	case len(c.Findings) < maxExplained:
		message += t.advise(key)
	}
	c.Findings = append(c.Findings, Finding{Path: path.Key(key), Line: line, Message: message, UnknownKey: true})
}
