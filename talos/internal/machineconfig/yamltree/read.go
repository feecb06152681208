package yamltree

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"gopkg.in/yaml.v3"
)

// The limits of what Read takes.
const (
	// MaxDepth is how deep maps and lists may nest.
	MaxDepth = 100
	// MaxAliasValues is how many values aliases may add to an input.
	MaxAliasValues = 100_000
	// MaxAliasBytes is how much text aliases may add to an input.
	MaxAliasBytes = 16 << 20
)

// The refusals at the limits.
var (
	ErrTooDeep = errors.New("is nested more than 100 levels deep, which is the limit")
	ErrAliases = errors.New("has YAML aliases that expand past the limit of 100,000 values or 16 MiB; write the values out")
)

// Read parses a stream of YAML documents, or one JSON value, and marks every node with source.
// Null documents are left out, and aliases and merge keys are resolved.
func Read(text, source string) ([]*Node, error) {
	// An encrypted file may be no text at all, and an output may be in UTF-16.
	decoded, err := decodeText(text)
	if text, err = decoded, cmp.Or(checkWrapping(cmp.Or(decoded, text)), err); err != nil {
		return nil, err
	}
	// JSON is not quite YAML: it may hold surrogate pairs, long keys and characters that YAML folds or forbids.
	if start := strings.TrimSpace(text); start != "" && (start[0] == '{' || start[0] == '[') {
		if data := []byte(text); json.Valid(data) {
			root, err := readJSON(data, source, false)
			if err != nil {
				return nil, err
			}
			return []*Node{root}, nil
		}
	}

	text = dedent(text)
	decoder := yaml.NewDecoder(strings.NewReader(text))
	r := reader{source: source, anchors: map[*yaml.Node]*anchor{}}
	var documents []*Node
	for {
		var parsed yaml.Node
		if err := decoder.Decode(&parsed); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, syntaxError(err, text)
		}
		for _, content := range parsed.Content {
			root, _, err := r.read(content, 0)
			if err != nil {
				return nil, err
			}
			if root.Kind != Null {
				documents = append(documents, root)
			}
		}
	}
}

// extent is the size that a value would have with its aliases written out.
type extent struct{ values, bytes, depth int }

func (e *extent) include(child extent) {
	e.values += child.values
	e.bytes += child.bytes
	e.depth = max(e.depth, child.depth+1)
}

type anchor struct {
	node *Node
	size extent
}

type reader struct {
	source  string
	anchors map[*yaml.Node]*anchor
	aliased extent
}

func (r *reader) read(in *yaml.Node, depth int) (*Node, extent, error) {
	if in.Kind == yaml.AliasNode {
		return r.alias(in, depth)
	}
	out := &Node{Line: in.Line, Source: r.source}
	size := extent{values: 1, bytes: len(in.Value)}
	var err error
	switch {
	case in.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(in.ShortTag(), "!!"):
		err = fmt.Errorf("line %d: YAML reads a value that starts with ! as a tag; quote it", in.Line)
	case in.Kind == yaml.ScalarNode:
		err = readScalar(in, out)
	case depth >= MaxDepth:
		err = ErrTooDeep
	case in.Kind == yaml.MappingNode:
		size.depth = 1
		err = r.readMap(in, out, &size, depth)
	default:
		size.depth = 1
		err = r.readList(in, out, &size, depth)
	}
	if in.Anchor != "" {
		r.anchors[in] = &anchor{out, size}
	}
	return out, size, err
}

func (r *reader) alias(in *yaml.Node, depth int) (*Node, extent, error) {
	target := r.anchors[in.Alias]
	if target == nil {
		return nil, extent{}, fmt.Errorf("line %d: an alias refers to the value that holds it", in.Line)
	}
	r.aliased.include(target.size)
	if r.aliased.values > MaxAliasValues || r.aliased.bytes > MaxAliasBytes {
		return nil, extent{}, ErrAliases
	}
	if depth+target.size.depth > MaxDepth {
		return nil, extent{}, ErrTooDeep
	}
	return target.node, target.size, nil
}

func readScalar(in *yaml.Node, out *Node) error {
	out.Text = in.Value
	tag := in.ShortTag()
	if in.Style&yaml.TaggedStyle != 0 && (tag == "!!bool" || tag == "!!int" || tag == "!!float") {
		// The spelling is written out unquoted later, so it must stand without its tag.
		tag = (&yaml.Node{Kind: yaml.ScalarNode, Value: in.Value}).ShortTag()
	}
	switch tag {
	case "!!null":
		out.Text = ""
	case "!!bool":
		out.Kind = Bool
	case "!!int":
		out.Kind = Int
	case "!!float":
		out.Kind = Float
	case "!!binary":
		data, err := base64.StdEncoding.DecodeString(in.Value)
		if err != nil {
			return fmt.Errorf("line %d: a !!binary value is not base64", in.Line)
		}
		out.Kind, out.Text = String, string(data)
	default:
		out.Kind, out.Plain = String, in.Style == 0
	}
	return nil
}

func (r *reader) readList(in *yaml.Node, out *Node, size *extent, depth int) error {
	out.Kind, out.Items = List, make([]*Node, len(in.Content))
	for i, content := range in.Content {
		item, itemSize, err := r.read(content, depth+1)
		if err != nil {
			return err
		}
		size.include(itemSize)
		out.Items[i] = item
	}
	return nil
}

func (r *reader) readMap(in *yaml.Node, out *Node, size *extent, depth int) error {
	out.Kind, out.Entries = Map, make([]Entry, 0, len(in.Content)/2)
	lines := make(map[string]int, len(in.Content)/2)
	var merged []*Node
	for i := 0; i+1 < len(in.Content); i += 2 {
		line := in.Content[i].Line
		key, keySize, err := r.read(in.Content[i], depth+1)
		if err != nil {
			return err
		}
		value, valueSize, err := r.read(in.Content[i+1], depth+1)
		if err != nil {
			return err
		}
		size.bytes += keySize.bytes
		size.include(valueSize)
		switch first, repeated := lines[key.Text]; {
		case !key.IsScalar():
			return fmt.Errorf("line %d: a key must be text; a {{…}} template placeholder may be unrendered", line)
		case key.Plain && key.Text == "<<" && value.Kind == List:
			merged = append(merged, value.Items...)
		case key.Plain && key.Text == "<<":
			merged = append(merged, value)
		case repeated:
			return fmt.Errorf("line %d: duplicate key %s, already set on line %d; join the two, or put --- between them", line, ShowKey(key.Text), first)
		default:
			lines[key.Text] = line
			out.Entries = append(out.Entries, Entry{key.Text, value})
		}
	}
	for _, defaults := range merged {
		if defaults.Kind != Map {
			return fmt.Errorf("line %d: the merge key << takes a map or a list of maps", in.Line)
		}
		for _, e := range defaults.Entries {
			if _, set := lines[e.Key]; !set {
				lines[e.Key] = in.Line
				out.Entries = append(out.Entries, e)
			}
		}
	}
	return nil
}

// ShowKey is as much of a key as a message may hold. A slip such as {password:secret} makes a value part
// of a key, so the key is cut where it stops looking like a name.
func ShowKey(key string) string {
	const longest = 80
	end := strings.IndexFunc(key, func(r rune) bool { return !isAlphanumeric(r) && !strings.ContainsRune("_-./$*~", r) })
	if end < 0 {
		end = len(key)
	}
	switch {
	case key == "":
		return `""`
	case end > longest:
		return "…"
	case end < len(key):
		return key[:end] + "…"
	}
	return key
}

func isAlphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}
