package machineconfig

import (
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"terraform-provider-talos/talos/internal/machineconfig/schema"
	"terraform-provider-talos/talos/internal/machineconfig/yamltree"
)

// longestShown keeps a plan readable. A longer value is shown only through reveal_paths.
const longestShown = 1024

// isHarmless judges a value by its place in Talos's schema, and then by its form.
func (f fact) isHarmless() bool {
	if len(f.parts) > 0 {
		return !slices.ContainsFunc(f.parts, func(part fact) bool { return part.shown == "" && (part.value == nil || !part.isHarmless()) })
	}
	t := f.t
	if t.Shape == schema.List {
		t = t.Elem
	}
	switch {
	case t.Shape == schema.Scalar:
		// Talos parses these, as addresses, sizes or selectors. Bytes are keys and certificates.
		return t.Go.Name() != "Base64Bytes" && everyItem(f.value, func(n *yamltree.Node) bool { return t.Accepts(n) && isName(n.Text) })
	case t.Shape == schema.Text && namePlaces.has(f.at.pattern):
		// Under a key that the user chose, such as a label's, any text may stand.
		return !namesSecret(f.at.name) && everyItem(f.value, func(n *yamltree.Node) bool { return isName(n.Text) && (f.at.name == "" || !looksRandom(n.Text)) })
	case t.Shape == schema.Text && parameterPlaces.has(f.at.pattern):
		return everyItem(f.value, func(n *yamltree.Node) bool { return isParameter(n.Text) })
	}
	return settingPlaces.has(f.at.pattern) && isSetting(f.value, settingKind(anySetting, f.at.name))
}

// everyItem tests a scalar, or each of a list of scalars.
func everyItem(n *yamltree.Node, test func(*yamltree.Node) bool) bool {
	if n.Kind != yamltree.List {
		return n.IsScalar() && test(n)
	}
	return !slices.ContainsFunc(n.Items, func(item *yamltree.Node) bool { return !item.IsScalar() || !test(item) })
}

var assignedSecretPattern = regexp.MustCompile(`(?i)(pass|pwd|secret|token|key|cred|psk|auth)\w*=`)

// isName takes one line of ASCII, unless it has the marks of a user, a query or a password.
func isName(text string) bool {
	if strings.Contains(text, "://") || strings.ContainsAny(text, "@?") {
		return isHarmlessText(text)
	}
	return !strings.ContainsFunc(text, func(r rune) bool { return (r < ' ' || r > '~') && r != '\t' }) && !assignedSecretPattern.MatchString(text)
}

var longWordPattern = regexp.MustCompile(`[A-Za-z0-9]{20,}`)

// looksRandom finds what may be a token: a long word that has digits.
func looksRandom(text string) bool {
	return slices.ContainsFunc(longWordPattern.FindAllString(text, -1), func(word string) bool { return strings.ContainsAny(word, "0123456789") })
}

// setting is what the keys above a free-form value say of it.
type setting int

const (
	anySetting setting = iota
	namedSetting
	secretSetting
)

func settingKind(parent setting, key string) setting {
	switch {
	case parent == secretSetting:
		return parent
	case namedSettings[settingName(key)]:
		return namedSetting
	case namesSecret(key):
		return secretSetting
	}
	return parent
}

func isSetting(n *yamltree.Node, kind setting) bool {
	if n.IsScalar() {
		return isSettingText(n.Text, kind)
	}
	return n.Kind != yamltree.Null &&
		!slices.ContainsFunc(n.Items, func(item *yamltree.Node) bool { return !isSetting(item, kind) }) &&
		!slices.ContainsFunc(n.Entries, func(e yamltree.Entry) bool {
			return yamltree.ShowKey(e.Key) != e.Key || !isSetting(e.Value, settingKind(kind, e.Key))
		})
}

var (
	// quantityPattern takes numbers that are too short to be a key, with a unit or as a range.
	quantityPattern = regexp.MustCompile(`^-?\d{1,13}(\.\d{1,6})?(m|[kKMGT]i?B?|%|-\d{1,5})?$`)
	gatePattern     = regexp.MustCompile(`^[A-Z][A-Za-z0-9]*=(true|false)$`)
)

func isSettingText(text string, kind setting) bool {
	if _, err := time.ParseDuration(text); err == nil || slices.Contains([]string{"", "true", "false", "on", "off"}, strings.ToLower(text)) {
		return true
	}
	if kind != anySetting {
		return kind == namedSetting && isName(text) && !looksRandom(text)
	}
	return !slices.ContainsFunc(strings.Split(text, ","), func(part string) bool {
		return !quantityPattern.MatchString(part) && !gatePattern.MatchString(part) && !isAddress(part)
	})
}

// isAddress takes an IP address, which may have a prefix length, or a scheme and a port.
func isAddress(text string) bool {
	text = strings.TrimPrefix(strings.TrimPrefix(text, "http://"), "https://")
	_, notPrefix := netip.ParsePrefix(text)
	_, notAddrPort := netip.ParseAddrPort(text)
	return !strings.Contains(text, "%") && (notPrefix == nil || notAddrPort == nil || net.ParseIP(text) != nil)
}

func isParameter(text string) bool {
	name, value, _ := strings.Cut(text, "=")
	kind := settingKind(anySetting, name)
	return kind == namedSetting && isName(value) || value != "" && yamltree.ShowKey(name) == name && isSettingText(value, kind)
}

// spellValue writes a scalar as it is, a simple list with commas, and the rest as JSON.
func spellValue(n *yamltree.Node) string {
	isBare := func(n *yamltree.Node) bool {
		return n.Text != "" && !IsDigest(n.Text) && !slices.Contains([]string{`""`, "{}", "[]", hidden, Absent}, n.Text)
	}
	switch {
	case isBare(n):
		return n.Text
	case len(n.Items) > 0 && everyItem(n, func(item *yamltree.Node) bool { return isBare(item) && !strings.ContainsAny(item.Text, ",\n") }):
		texts := make([]string, len(n.Items))
		for i, item := range n.Items {
			texts[i] = item.Text
		}
		return strings.Join(texts, ", ")
	}
	return string(yamltree.ToJSON(n))
}
