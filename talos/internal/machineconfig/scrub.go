package machineconfig

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"terraform-provider-talos/talos/internal/machineconfig/schema"
	"terraform-provider-talos/talos/internal/machineconfig/yamltree"
)

const hidden = "(hidden)"

var (
	quotedPattern = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
	tokenPattern  = regexp.MustCompile(`[^\s"'\[\](),;]+`)
	docsLink      = regexp.MustCompile(`https://(docs\.siderolabs\.com|www\.talos\.dev)/[\w./#-]*`)
	prosePattern  = regexp.MustCompile(`^(?:[A-Za-z][a-z]{0,14}|[A-Z]{2,5}s?)(?:-[a-z]{1,14})?$`)
)

// scrub takes the values of docs, whole or in part, out of one of machinery's messages.
func scrub(message string, docs documents) string {
	// The CEL compiler quotes and underlines pieces of the expression.
	if before, _, found := strings.Cut(message, "ERROR: <input>"); found {
		message = before + "the CEL expression does not compile"
	}
	s := newScrubber(docs)
	if link := docsLink.FindString(message); link != "" && !s.isPartOfValue(link) {
		before, after, _ := strings.Cut(message, link)
		return strings.TrimSpace(scrub(before, docs) + " " + link + " " + scrub(after, docs))
	}
	message = quotedPattern.ReplaceAllStringFunc(message, func(quoted string) string {
		text, err := strconv.Unquote(quoted)
		if err == nil && (text == "" || s.keys[text] && yamltree.ShowKey(text) == text || s.isProse(text) && !s.isPartOfValue(text)) {
			return quoted
		}
		return hidden
	})
	for _, value := range s.values {
		if len(value) > 2 && strings.Contains(message, value) && !s.isVocabulary(value) {
			message = hideWhole(message, value)
		}
	}
	message = tokenPattern.ReplaceAllStringFunc(message, func(token string) string {
		const shortest = 4
		word := strings.TrimRight(token, ".:")
		if len(word) < shortest || s.isProse(word) || s.isVocabulary(word) || !s.isPartOfValue(word) {
			return token
		}
		return hidden + token[len(word):]
	})
	return strings.Join(strings.Fields(message), " ")
}

type scrubber struct {
	values []string // longest first
	folded string   // all of them, in lower case, as machinery changes the case of some
	keys   map[string]bool
}

func newScrubber(docs documents) scrubber {
	s := scrubber{keys: map[string]bool{}}
	for _, d := range docs {
		s.keys[d.id.kind] = true
		d.root.Walk(func(n *yamltree.Node) {
			if n.Kind == yamltree.String || n.Kind == yamltree.Int || n.Kind == yamltree.Float {
				s.values = append(s.values, n.Text)
			}
			for _, e := range n.Entries {
				s.keys[e.Key] = true
			}
		})
	}
	slices.SortStableFunc(s.values, func(a, b string) int { return len(b) - len(a) })
	s.folded = strings.ToLower(strings.Join(s.values, "\x00"))
	return s
}

func (s scrubber) isProse(word string) bool { return prosePattern.MatchString(word) }

func (s scrubber) isPartOfValue(text string) bool {
	return strings.Contains(s.folded, strings.ToLower(text))
}

// isVocabulary picks Talos's own words, which are in its messages whether or not a value spells them too.
func (s scrubber) isVocabulary(word string) bool {
	for part := range strings.SplitSeq(strings.TrimPrefix(word, "."), ".") {
		if !schema.IsFieldName(part) && !slices.Contains(schema.Kinds, part) &&
			!slices.Contains([]string{schema.APIVersion, string(ControlPlane), string(Worker), "stable", "off"}, part) {
			return false
		}
	}
	return true
}

// hideWhole hides value wherever it is not part of a longer word.
func hideWhole(message, value string) string {
	isLetter := func(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }
	var out strings.Builder
	for {
		before, after, found := strings.Cut(message, value)
		out.WriteString(before)
		if !found {
			return out.String()
		}
		if before != "" && isLetter(before[len(before)-1]) || after != "" && isLetter(after[0]) {
			out.WriteString(value)
		} else {
			out.WriteString(hidden)
		}
		message = after
	}
}
