package machineconfig

import (
	"strconv"
	"strings"

	"terraform-provider-talos/talos/internal/machineconfig/schema"
	"terraform-provider-talos/talos/internal/machineconfig/yamltree"
)

// pointer is a JSON pointer, as its unescaped steps.
type pointer []string

func parsePointer(n *yamltree.Node) (pointer, bool) {
	if !n.Is(yamltree.String) || n.Text != "" && n.Text[0] != '/' {
		return nil, false
	}
	steps := strings.SplitN(n.Text, "/", yamltree.MaxDepth+2)[1:]
	for i, step := range steps {
		steps[i] = strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~")
	}
	return steps, true
}

func (p pointer) encode() string { return p.join(func(step string) string { return step }) }

// String is the pointer for a message.
func (p pointer) String() string { return p.join(showName) }

func (p pointer) join(show func(string) string) string {
	var out strings.Builder
	for _, step := range p {
		out.WriteString("/" + strings.ReplaceAll(strings.ReplaceAll(show(step), "~", "~0"), "/", "~1"))
	}
	return out.String()
}

// follow returns the last value that exists along the pointer, and the number of steps to it.
func (p pointer) follow(n *yamltree.Node) (*yamltree.Node, int) {
	for found, step := range p {
		next := n.Get(step)
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(n.Elements()) {
			next = n.Items[i]
		}
		if next == nil || next.Kind == yamltree.Null {
			return n, found
		}
		n = next
	}
	return n, len(p)
}

// resolve returns the Type at the pointer in the v1alpha1 document. Where there is none, it reports why.
func (p pointer) resolve(conformer *schema.Conformer) (*schema.Type, schema.Path) {
	t, path := schema.Main(), schema.Path("")
	for _, step := range p {
		child := t.Child(step)
		switch {
		case child == nil && t.Shape == schema.Struct:
			conformer.ReportUnknown(step, t, path, 0)
			return nil, path
		case child == nil:
			conformer.Findings = append(conformer.Findings, schema.Finding{Path: path, Message: "has nothing under it; write a / inside a key as ~1"})
			return nil, path
		case t.Shape == schema.List:
			path += schema.Path("[" + yamltree.ShowKey(step) + "]")
		default:
			path = path.Key(step)
		}
		t = child
	}
	return t, path
}
