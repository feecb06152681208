package yamltree

import (
	"errors"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// decodeText undoes what editors and shells do to a file: byte order marks, UTF-16 and line ends.
func decodeText(text string) (string, error) {
	text, _, err := transform.String(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator), text)
	if err != nil {
		return "", errors.New("is not UTF-8 or UTF-16 text; save it as UTF-8")
	}
	// YAML reads each of these line ends as a line feed.
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	// Files joined into one stream keep their marks.
	return strings.ReplaceAll(text, "\n---\n\ufeff", "\n---\n"), nil
}

// dedent removes the margin of an indented heredoc, where YAML would not see an indented "---".
func dedent(text string) string {
	margin, found := "", false
	for line := range strings.Lines(text) {
		content := strings.TrimLeft(line, " \t")
		if bare := strings.TrimSpace(content); bare == "" || bare[0] == '#' || strings.TrimRight(line, " \n") == "---" {
			continue
		}
		indent := line[:len(line)-len(content)]
		if !found {
			margin, found = indent, true
		}
		margin = margin[:commonPrefix(margin, indent)]
		if margin == "" {
			return text
		}
	}
	var out strings.Builder
	out.Grow(len(text))
	for line := range strings.Lines(text) {
		if found {
			out.WriteString(line[commonPrefix(margin, line):])
		} else {
			out.WriteString(strings.TrimLeft(line, " \t")) // It looks like comments alone, but that is for the parser to say.
		}
	}
	return out.String()
}

func commonPrefix(a, b string) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}
