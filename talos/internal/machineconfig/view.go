package machineconfig

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"terraform-provider-talos/talos/internal/machineconfig/yamltree"
)

// Absent stands in a summary for a path that the config does not have.
const Absent = "(absent)"

const digestPrefix = "digest:"

// IsDigest reports whether a summary's value is a digest, and so depends on the cluster's secrets.
func IsDigest(value string) bool { return strings.HasPrefix(value, digestPrefix) }

func isConcealed(value string) bool { return IsDigest(value) || value == hidden }

// View says how a summary is written.
type View struct {
	// Section starts each key, as in "worker/machine.type". It may be "".
	Section string
	Visibility
	// Stored is the summary in state. A digest in it stays until its value changes or is revealed, so that a release
	// which shows more makes no diff.
	Stored map[string]string
}

// Key is the key of a path in the summary.
func (v View) Key(path string) string {
	if v.Section == "" {
		return path
	}
	return v.Section + "/" + path
}

// Summary is Summarise with no section, nothing revealed and nothing stored.
func (c *Config) Summary() map[string]string { return c.Summarise(View{}) }

// Summarise maps each path of the config to its value if that is harmless, and otherwise to a short keyed digest.
// A config that holds no secret shows only what its fingerprint covers.
func (c *Config) Summarise(v View) map[string]string {
	m := c.meaning()
	summary := make(map[string]string, len(m.facts))
	mac := hmac.New(sha256.New, m.key)
	secrets := c.secretPieces()
	for path, f := range m.facts {
		key := v.Key(path)
		private := v.hides(v.Section, f.at)
		if private {
			f.shown = ""
		}
		if m.secretless {
			summary[key] = cmp.Or(f.shown, hidden)
			continue
		}
		mac.Reset()
		mac.Write(append([]byte(path), f.hash[:]...))
		digest := digestPrefix + hex.EncodeToString(mac.Sum(nil)[:5])

		shown := f.shown
		switch {
		case shown != "", private, f.value == nil, IsSecretPath(path):
		case v.reveals(v.Section, f.at):
			shown = norm.NFC.String(strings.ToValidUTF8(spellValue(f.value), "\ufffd")) // as Terraform stores text
		case v.Stored[key] != digest && f.isHarmless():
			if spelled := spellValue(f.value); len(spelled) <= longestShown {
				shown = spelled
			}
		}
		if shown == "" || holdsAny(f.value, secrets) {
			shown = digest
		}
		summary[key] = shown
	}
	return summary
}

// Respell shows in v.Stored what has come to be revealed, and hides what no longer is. It changes nothing else.
func (c *Config) Respell(v View) {
	for key, value := range c.Summarise(v) {
		if stored, found := v.Stored[key]; found && stored != Absent && (stored == hidden || IsDigest(stored) != IsDigest(value)) && c.HoldsSecret() {
			v.Stored[key] = value
		}
	}
}

// privateKeyMarks start a private key, in PEM and in base64 of PEM.
var privateKeyMarks = func() []string {
	marks := []string{"PRIVATE KEY-----"}
	for _, kind := range []string{"", "EC ", "RSA ", "ED25519 "} {
		header := "-----BEGIN " + kind + "PRIVATE KEY"
		marks = append(marks, base64.StdEncoding.EncodeToString([]byte(header[:len(header)/3*3])))
	}
	return marks
}()

// secretPieces tell a value into which a patch copied one of the cluster's secrets.
func (c *Config) secretPieces() []string {
	const shortest = 12 // A shorter piece may turn up by chance.
	pieces := slices.Clone(privateKeyMarks)
	add := func(value string) {
		if len(value) >= shortest {
			pieces = append(pieces, value)
		}
	}
	for which := range etcdCrt { // the rest is PEM
		_, afterID, _ := strings.Cut(c.secret(which), ".")
		add(c.secret(which))
		add(afterID)
	}
	for _, key := range c.docs.documentKeys() {
		add(key.secret)
	}
	return pieces
}

func holdsAny(n *yamltree.Node, pieces []string) (found bool) {
	holds := func(text string) bool {
		return slices.ContainsFunc(pieces, func(piece string) bool { return strings.Contains(text, piece) })
	}
	n.Walk(func(n *yamltree.Node) {
		found = found || holds(n.Text) || slices.ContainsFunc(n.Entries, func(e yamltree.Entry) bool { return holds(e.Key) })
	})
	return found
}
