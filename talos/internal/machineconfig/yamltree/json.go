package yamltree

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// packedPrefix marks base64 that stands for a string which JSON cannot carry, because it is not UTF-8.
const packedPrefix = "\x00base64:"

var errNotJSON = errors.New("is not valid JSON")

// ToJSON encodes a tree for FromJSON. Numbers that JSON cannot spell become strings.
func ToJSON(n *Node) []byte { return appendJSON(nil, n) }

// FromJSON decodes what ToJSON wrote, or an edit of it, and marks every node with source.
func FromJSON(data []byte, source string) (*Node, error) { return readJSON(data, source, true) }

func appendJSON(out []byte, n *Node) []byte {
	switch n.Kind {
	case Null:
		return append(out, "null"...)
	case Map:
		out = append(out, '{')
		for i, e := range n.Entries {
			if i > 0 {
				out = append(out, ',')
			}
			out = appendJSON(append(appendJSONString(out, e.Key), ':'), e.Value)
		}
		return append(out, '}')
	case List:
		out = append(out, '[')
		for i, item := range n.Items {
			if i > 0 {
				out = append(out, ',')
			}
			out = appendJSON(out, item)
		}
		return append(out, ']')
	default:
		if n.Kind != String && json.Valid([]byte(n.Text)) {
			return append(out, n.Text...)
		}
		if value, err := strconv.ParseInt(n.Text, 0, 64); n.Kind == Int && err == nil { // such as 0o644
			return strconv.AppendInt(out, value, 10)
		}
		return appendJSONString(out, n.Text)
	}
}

func appendJSONString(out []byte, text string) []byte {
	if !utf8.ValidString(text) || strings.HasPrefix(text, packedPrefix) {
		text = packedPrefix + base64.StdEncoding.EncodeToString([]byte(text))
	}
	quoted, _ := json.Marshal(text) // a string always encodes
	return append(out, quoted...)
}

type jsonReader struct {
	decoder *json.Decoder
	source  string
	packed  bool
}

func readJSON(data []byte, source string, packed bool) (*Node, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return jsonReader{decoder, source, packed}.value(0)
}

func (r jsonReader) value(depth int) (*Node, error) {
	token, err := r.decoder.Token()
	if err != nil {
		return nil, errNotJSON
	}
	out := &Node{Source: r.source}
	switch token := token.(type) {
	case string:
		out.Kind, out.Text = String, r.unpack(token)
	case bool:
		out.Kind, out.Text = Bool, NewBool(token).Text
	case json.Number:
		out.Kind, out.Text = Int, token.String()
		if strings.ContainsAny(out.Text, ".eE") {
			out.Kind = Float
		}
	case json.Delim:
		if depth >= MaxDepth {
			return nil, ErrTooDeep
		}
		if token == '{' {
			err = r.entries(out, depth)
		} else {
			err = r.items(out, depth)
		}
		if err != nil {
			return nil, err
		}
		if _, err := r.decoder.Token(); err != nil {
			return nil, errNotJSON
		}
	}
	return out, nil
}

func (r jsonReader) items(out *Node, depth int) error {
	out.Kind = List
	for r.decoder.More() {
		item, err := r.value(depth + 1)
		if err != nil {
			return err
		}
		out.Items = append(out.Items, item)
	}
	return nil
}

func (r jsonReader) entries(out *Node, depth int) error {
	out.Kind = Map
	seen := map[string]bool{}
	for r.decoder.More() {
		key, err := r.value(depth + 1)
		if err != nil {
			return err
		}
		if seen[key.Text] {
			return fmt.Errorf("has the duplicate key %s; join the two", ShowKey(key.Text))
		}
		seen[key.Text] = true
		value, err := r.value(depth + 1)
		if err != nil {
			return err
		}
		out.Entries = append(out.Entries, Entry{key.Text, value})
	}
	return nil
}

func (r jsonReader) unpack(text string) string {
	if encoded, ok := strings.CutPrefix(text, packedPrefix); ok && r.packed {
		if data, err := base64.StdEncoding.DecodeString(encoded); err == nil {
			return string(data)
		}
	}
	return text
}
