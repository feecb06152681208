package schema

import (
	"errors"

	"github.com/siderolabs/talos/pkg/machinery/config/encoder"
	yaml "go.yaml.in/yaml/v4"

	"terraform-provider-talos/talos/internal/machineconfig/yamltree"
)

// Notes returns the documentation and examples that talosctl writes as comments in a document.
func Notes(n *yamltree.Node, t *Type, docs, examples bool) (*yamltree.Notes, error) {
	flags := encoder.CommentsDisabled
	if docs {
		flags |= encoder.CommentsDocs
	}
	if examples {
		flags |= encoder.CommentsExamples
	}
	commented, err := encoder.NewEncoder(Decode(mask(n, t), t), encoder.WithComments(flags)).Marshal()
	if err != nil {
		return nil, errors.New("machinery cannot write comments for this config")
	}
	return notesOf(commented), nil
}

// mask keeps a tree's outline and hides its text from machinery's encoder, which fails on some strings.
func mask(n *yamltree.Node, t *Type) *yamltree.Node {
	switch {
	case n.Kind == yamltree.Map:
		entries := make([]yamltree.Entry, len(n.Entries))
		for i, e := range n.Entries {
			entries[i] = yamltree.Entry{Key: yamltree.ShowKey(e.Key), Value: mask(e.Value, t.Describe(e.Key))}
		}
		return n.WithEntries(entries)
	case n.Kind == yamltree.List:
		items := make([]*yamltree.Node, len(n.Items))
		for i, item := range n.Items {
			items[i] = mask(item, t.Describe(""))
		}
		return n.WithItems(items)
	case n.Text == "", t.Shape == Scalar && t.Go.Name() != "Expression":
		return n
	}
	return yamltree.NewString("x")
}

func notesOf(node *yaml.Node) *yamltree.Notes {
	notes := &yamltree.Notes{Beside: node.LineComment, Below: node.FootComment}
	if node.Kind != yaml.MappingNode {
		for _, item := range node.Content {
			notes.Items = append(notes.Items, notesOf(item))
		}
		return notes
	}
	notes.Entries = make(map[string]*yamltree.Notes, len(node.Content)/2)
	for i := 0; i+1 < len(node.Content); i += 2 {
		key, child := node.Content[i], notesOf(node.Content[i+1])
		child.Above = key.HeadComment
		if child.Below != "" && key.FootComment != "" {
			child.Below += "\n"
		}
		child.Below += key.FootComment
		notes.Entries[key.Value] = child
	}
	return notes
}
