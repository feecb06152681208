package machineconfig

import (
	"fmt"
	"slices"
	"strings"

	"terraform-provider-talos/talos/internal/machineconfig/schema"
	"terraform-provider-talos/talos/internal/machineconfig/yamltree"
)

// mistake is something in a config that passes Talos's validation and cannot work. Its message holds no value.
type mistake struct {
	message string
	values  []*yamltree.Node // that make it one
	// doubtful marks what may work after all, and so is only ever a warning.
	doubtful bool
	// argument is the one of talos_gen_config that has a part in it, if any.
	argument string
}

type mistakes []mistake

func (m *mistakes) add(path schema.Path, message string, values ...*yamltree.Node) {
	*m = append(*m, mistake{message: fmt.Sprintf("%s: %s", path, message), values: values})
}

func (m *mistakes) doubt(path schema.Path, message string, values ...*yamltree.Node) {
	m.add(path, message, values...)
	m.last().doubtful = true
}

func (m *mistakes) last() *mistake { return &(*m)[len(*m)-1] }

// mistakes is for tidy documents.
func (docs documents) mistakes() mistakes {
	var found mistakes
	for _, d := range docs {
		found.findLeftovers(d.root, d.t, d.id.path(), d.id.kind, d.t == schema.FreeForm)
	}
	if len(found) == 0 { // A placeholder is no path or subnet either, which need not be said.
		first, last := docs.likelyReleases()
		found.checkReleases(docs, first, last)
		found.findUnbootable(docs)
		found.findInKubernetes(docs)
		found.findInNetwork(docs)
	}
	return found
}

const untilEdited = " (a warning while this input stays as it is, and an error once it is edited)"

// Mistakes gives warnings of what would be refused in a new config, for one that state holds already.
func (c *Config) Mistakes(argument string) []Problem {
	var warnings problems
	for _, m := range c.docs.mistakes() {
		if !m.doubtful {
			warnings.add(argument, "%s", m.message+untilEdited)
		}
	}
	return warnings
}

// checkMistakes reports each mistake against the last patch that has a part in it.
// One that unedited inputs make is a warning, because earlier releases accepted it.
func (r *patchRun) checkMistakes(final documents) {
	found := final.mistakes()
	var old mistakes
	if len(found) > 0 && r.previous() != nil {
		old = r.previous().docs.mistakes()
	}
	for _, m := range found {
		culprit := Patch{Argument: r.options.configArgument()}
		excused := slices.ContainsFunc(old, func(other mistake) bool { return other.message == m.message })
		if patches := r.patchesOf(m.values); len(patches) > 0 {
			culprit = patches[len(patches)-1]
			// An unedited patch does not excuse what an edit of the argument beside it brings about.
			excused = (excused || m.argument != "kubernetes_version") && !slices.ContainsFunc(patches, func(p Patch) bool { return !p.Tolerant })
		} else if r.generated && m.argument != "" {
			culprit.Argument = m.argument
		} else if r.generated || r.options.Checked || m.doubtful {
			continue
		}
		switch {
		case m.doubtful, r.options.Tolerant:
			r.warn(culprit, "%s", m.message)
		case excused:
			r.warn(culprit, "%s", m.message+untilEdited)
		default:
			r.fail(culprit, "%s", m.message)
		}
	}
}

// patchesOf returns the patches that set anything in the values, in their order.
func (r *patchRun) patchesOf(values []*yamltree.Node) []Patch {
	sources := map[string]bool{}
	for _, value := range values {
		value.Walk(func(n *yamltree.Node) { sources[n.Source] = true })
	}
	return slices.DeleteFunc(slices.Clone(r.patches), func(p Patch) bool { return !sources[p.source] })
}

// findLeftovers finds what a template tool should have replaced. isText is set where ${…} may be meant.
func (m *mistakes) findLeftovers(n *yamltree.Node, t *schema.Type, path schema.Path, pattern string, isText bool) {
	isText = isText || textPlaces.has(pattern)
	switch {
	case yamltree.IsEncrypted(n.Text), n.IsScalar() && IsSecretPath(string(path)) && yamltree.Unfilled(n.Text) != "":
		m.add(path, "holds "+yamltree.Unfilled(n.Text), n)
	case isText, !yamltree.HasPlaceholder(n.Text):
	case !credentialPlaces.has(pattern):
		m.add(path, "holds "+yamltree.PlaceholderAdvice, n)
	case strings.HasPrefix(n.Text, "${") && strings.HasSuffix(n.Text, "}"):
		m.doubt(path, "looks like "+yamltree.PlaceholderAdvice, n)
	}
	for _, e := range n.Entries {
		step := "*"
		if t.Field(e.Key) != nil {
			step = e.Key
		}
		switch {
		case schema.IsEscapedDirective(e.Key):
			m.add(path, "its $$patch "+schema.EscapedAdvice, e.Value)
		case !isText && yamltree.HasPlaceholder(e.Key):
			m.add(path, "a key holds "+yamltree.PlaceholderAdvice, e.Value)
		}
		m.findLeftovers(e.Value, t.Describe(e.Key), path.Key(e.Key), pattern+"."+step, isText || e.Key == "staticPodURLHeader")
	}
	if t.Shape == schema.List && t.Elem.Shape != schema.Text {
		pattern += "[]"
	}
	for i, item := range n.Items {
		m.findLeftovers(item, t.Describe(""), path.Index(i), pattern, isText)
	}
}
