package machineconfig

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"terraform-provider-talos/talos/internal/machineconfig/schema"
	"terraform-provider-talos/talos/internal/machineconfig/yamltree"
)

// meaning is what a config says, without how it is written. Fingerprints and summaries are stored in state,
// so a change to how they are made shows as a change to every user's nodes.
type meaning struct {
	facts map[string]fact // by path
	key   []byte          // of the digests
	// secretless is set if the config holds nothing to make that key of.
	secretless bool
}

type fact struct {
	hash  [sha256.Size]byte
	shown string // "" unless the value is among the fingerprintedPaths

	value *yamltree.Node // nil if the path alone does not say whose value this is
	t     *schema.Type
	at    position
	parts []fact // of a value in a document of Talos 1.14, as its kind's Type divides it
}

// Fingerprint is a digest of the config's meaning, keyed by its own secrets. Comments, the order of keys and
// documents, empty values and re-encoding by Talos's tools do not change it. In a config that holds no secret,
// nor do the values that Summary hides: a guess at them could be checked.
func (c *Config) Fingerprint() string {
	m := c.meaning()
	mac := hmac.New(sha256.New, m.key)
	m.writeTo(mac, slices.Sorted(maps.Keys(m.facts)))
	return hex.EncodeToString(mac.Sum(nil)[:8])
}

// ChangedPaths returns, sorted, the keys of Summary whose values differ in next.
func (c *Config) ChangedPaths(next *Config) []string { return c.meaning().changedPaths(next.meaning()) }

func (m *meaning) changedPaths(next *meaning) []string {
	var changed []string
	for path, f := range m.facts {
		if next.facts[path].hash != f.hash {
			changed = append(changed, path)
		}
	}
	for path := range next.facts {
		if _, had := m.facts[path]; !had {
			changed = append(changed, path)
		}
	}
	slices.Sort(changed)
	return changed
}

func (m *meaning) writeTo(w io.Writer, paths []string) {
	for _, path := range paths {
		f := m.facts[path]
		if m.secretless && f.shown == "" {
			f = fact{}
		}
		_, _ = fmt.Fprintf(w, "%q%x", path, f.hash) // w is a hash, which cannot fail
	}
}

// meaning is for tidy documents.
func (docs documents) meaning() *meaning {
	m := &meaning{facts: map[string]fact{}}
	// Documents are sorted because facts whose paths collide are hashed in turn.
	for _, d := range slices.SortedFunc(slices.Values(docs), func(a, b document) int {
		return slices.Compare([]string{a.id.kind, a.id.name, a.id.apiVersion}, []string{b.id.kind, b.id.name, b.id.apiVersion})
	}) {
		m.addDocument(d)
	}

	m.secretless = !docs.holdSecret()

	main := docs.root(mainID)
	hash := sha256.New()
	material := main.TextAt("machine", "token") + main.TextAt("cluster", "token") + main.TextAt("cluster", "secret")
	hash.Write([]byte(material))
	if material == "" {
		m.writeTo(hash, slices.Sorted(maps.Keys(m.facts))) // a CA's key is among them, unless it is secretless
	}
	m.key = hash.Sum(nil)
	return m
}

// position is a place in a config, in several spellings.
type position struct {
	shown   string // the key in Summary
	unnamed string // shown, without its document's name
	name    string // the last key, if the user chose it
	exact   string // with nothing cut, and unambiguous
	pattern string // with * for names and [] for indexes, for the allowlist
}

func (p position) key(key string, isField bool) position {
	next := position{showName(key), showName(key), key, p.exact + strconv.Quote(key), "*"}
	if isField {
		next.name, next.pattern = "", key
	}
	if p.shown != "" {
		next.shown, next.unnamed, next.pattern = p.shown+"."+next.shown, p.unnamed+"."+next.unnamed, p.pattern+"."+next.pattern
	}
	return next
}

func (p position) index(i int) position {
	index := "[" + strconv.Itoa(i) + "]"
	return position{p.shown + index, p.unnamed + index, p.name, p.exact + index, p.pattern + "[]"}
}

func (id documentID) position() position {
	if id == mainID {
		return position{}
	}
	return position{string(id.path()), id.kind, "", fmt.Sprintf("%q%q%q", id.apiVersion, id.kind, id.name), id.kind}
}

func (m *meaning) addDocument(d document) {
	at := d.id.position()
	if d.id == mainID {
		m.addValue(d.root, d.t, at)
		return
	}
	// The kinds of Talos 1.14 count as free-form too, as they do in the fingerprints that earlier releases stored.
	root, t := d.root, d.t
	if !d.known() {
		t = schema.FreeForm
		root = schema.Tidy((&schema.Conformer{}).Conform(root, t, ""), t)
	}
	body := root.WithEntries(slices.DeleteFunc(slices.Clone(root.Entries), func(e yamltree.Entry) bool { return isIdentityKey(e.Key) }))
	if !m.addEntries(body, t, at) {
		m.add(body.WithEntries(nil), t, at, "{}")
	}
	if d.isNew() {
		m.addParts(body, d.t, at)
	}
}

// addParts lets the values of a document that was added as free-form be judged by their places.
func (m *meaning) addParts(body *yamltree.Node, t *schema.Type, at position) {
	for _, e := range (&schema.Conformer{}).Conform(body, t, "").Entries {
		place, divided := at.key(e.Key, true), meaning{facts: map[string]fact{}}
		divided.addValue(e.Value, t.Describe(e.Key), place)
		whole := m.facts[place.shown]
		whole.parts = slices.Collect(maps.Values(divided.facts))
		m.facts[place.shown] = whole
	}
}

// addEntries adds the values of a map, and reports whether it had any that mean something.
func (m *meaning) addEntries(n *yamltree.Node, t *schema.Type, at position) (added bool) {
	for _, e := range n.Entries {
		field := t.Field(e.Key)
		if field != nil && field.IsUnset(e.Value) {
			continue
		}
		added = m.addValue(e.Value, t.Describe(e.Key), at.key(e.Key, field != nil)) || added
	}
	return added
}

func (m *meaning) addValue(n *yamltree.Node, t *schema.Type, at position) (added bool) {
	switch {
	case n.Kind == yamltree.Map && (t.Shape == schema.Struct || t.Shape == schema.Map):
		if m.addEntries(n, t, at) {
			return true
		}
		// An empty section such as machine.network means nothing. Deeper down, as in "tpm: {}", it is a choice.
		if at.shown == "" || isSection(at.pattern) {
			return false
		}
		m.add(n.WithEntries(nil), t, at, "{}")
	case len(n.Items) > 0 && t.Shape == schema.List && t.Elem.Shape == schema.Struct:
		for i, item := range n.Items {
			m.addValue(item, t.Elem, at.index(i))
		}
	case at.pattern == "cluster.inlineManifests[].contents":
		// Talos drops these characters as it loads a config.
		m.add(yamltree.NewString(strings.TrimLeft(n.Text, "\t\n\v\f\r")), t, at, "")
	default:
		m.add(n, t, at, fingerprintedValue(n, t, at.pattern))
	}
	return true
}

func isSection(pattern string) bool {
	root, rest, _ := strings.Cut(pattern, ".")
	return (root == "machine" || root == "cluster") && !strings.ContainsAny(rest, ".[")
}

func (m *meaning) add(n *yamltree.Node, t *schema.Type, at position, shown string) {
	hash := sha256.New()
	earlier, collides := m.facts[at.shown]
	if collides {
		hash.Write(earlier.hash[:])
	}
	hash.Write([]byte(at.exact))
	hashTree(hash, n)
	if collides || strings.Contains(at.shown, "…") {
		shown, n = "", nil
	}
	m.facts[at.shown] = fact{[sha256.Size]byte(hash.Sum(nil)), shown, n, t, at, nil}
}

func hashTree(hash io.Writer, n *yamltree.Node) {
	_, _ = fmt.Fprintf(hash, "%d,%d,%d:", n.Kind, n.Len(), len(n.Text))
	_, _ = io.WriteString(hash, n.Text)
	for _, e := range n.Entries {
		_, _ = fmt.Fprintf(hash, "%q", e.Key)
		hashTree(hash, e.Value)
	}
	for _, item := range n.Items {
		hashTree(hash, item)
	}
}
