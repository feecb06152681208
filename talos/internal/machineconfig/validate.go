package machineconfig

import (
	"errors"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/config/config"
	"github.com/siderolabs/talos/pkg/machinery/config/container"
	"github.com/siderolabs/talos/pkg/machinery/config/validation"

	"terraform-provider-talos/talos/internal/machineconfig/schema"
	"terraform-provider-talos/talos/internal/machineconfig/talos114"
	"terraform-provider-talos/talos/internal/machineconfig/yamltree"
)

// cloudMode is the validation mode that asks the least, as the platform is not known here.
type cloudMode struct{}

func (cloudMode) String() string        { return "cloud" }
func (cloudMode) RequiresInstall() bool { return false }
func (cloudMode) InContainer() bool     { return false }

// complaint is one of machinery's errors or warnings. Its text may quote values: see scrub.
type complaint struct {
	text    string
	warning bool
	own     bool // not machinery's: it names its place, and holds no value
}

// complaints runs machinery's validation on tidy documents.
func (docs documents) complaints() (found []complaint) {
	defer func() {
		if recover() != nil {
			found = []complaint{{text: "Talos cannot validate this config, because a section that it needs is missing or empty"}}
		}
	}()
	if len(docs) == 0 {
		return []complaint{{text: "no document is left in the config"}}
	}
	for _, text := range docs.brokenRules() {
		found = append(found, complaint{text: text, own: true})
	}
	var typed []config.Document
	for _, d := range docs.with(mainID, docs.folded()) {
		switch {
		case !d.known():
		case d.id.kind == "VolumeConfig" && slices.Contains(talos114.Volumes, d.id.name):
			// Machinery does not know the name, and the rules are those of EPHEMERAL.
			for _, c := range machineryComplaints(schema.Decode(d.root.Set(yamltree.NewString("EPHEMERAL"), "name"), d.t)) {
				c.text = strings.Replace(c.text, "EPHEMERAL", d.id.name, 1)
				found = append(found, c)
			}
		default:
			typed = append(typed, schema.Decode(d.root, d.t))
		}
	}
	return append(found, machineryComplaints(typed...)...)
}

func machineryComplaints(typed ...config.Document) (found []complaint) {
	var warnings []string
	loaded, err := container.New(typed...)
	if err == nil {
		warnings, err = loaded.Validate(cloudMode{}, validation.WithLocal())
	}
	texts := flatten(err)
	slices.Sort(texts) // machinery ranges over maps
	for _, text := range slices.Compact(texts) {
		found = append(found, complaint{text: strings.TrimPrefix(text, "v1alpha1.Config: ")})
	}
	for _, text := range warnings {
		found = append(found, complaint{text: text, warning: true})
	}
	return found
}

// flatten splits nested lists of errors, giving each the prefixes that wrapped it.
func flatten(err error) []string {
	var parts []error
	switch list := err.(type) { //nolint:errorlint // It looks at each level in turn.
	case nil:
		return nil
	case interface{ WrappedErrors() []error }:
		parts = list.WrappedErrors()
	case interface{ Unwrap() []error }:
		parts = list.Unwrap()
	default:
		inner := errors.Unwrap(err)
		if inner == nil {
			return []string{err.Error()}
		}
		prefix, wraps := strings.CutSuffix(err.Error(), inner.Error())
		if !wraps {
			return []string{err.Error()}
		}
		texts := flatten(inner)
		for i := range texts {
			texts[i] = prefix + texts[i]
		}
		return texts
	}
	var texts []string
	for _, part := range parts {
		texts = append(texts, flatten(part)...)
	}
	return texts
}

// validate reports each of machinery's complaints against the patch and path that brought it about.
func (r *patchRun) validate(final documents) {
	found := final.complaints()
	if len(found) == 0 {
		return
	}
	var excused []complaint
	if previous := r.previous(); previous != nil {
		excused = previous.docs.complaints()
	}
	// New errors come first, so that the bound on the report cannot hide them behind excused ones.
	isFatal := func(c complaint) bool { return !c.warning && !slices.Contains(excused, c) }
	if slices.ContainsFunc(found, isFatal) {
		found = slices.DeleteFunc(found, func(c complaint) bool { return !isFatal(c) })
	}

	blame := newBlame(r.stages, r.finish)
	for _, c := range found[:min(len(found), maxProblems+1)] {
		stage := blame.stage(c)
		if stage == 0 && c.warning {
			continue // it was given when the base config was made
		}
		culprit := Patch{Argument: r.options.configArgument()}
		if stage > 0 {
			culprit = r.patches[stage-1]
		}
		path, value := blame.locate(c, stage)
		message := r.describe(c, r.stages[stage], path, value)
		switch {
		case isFatal(c):
			r.fail(culprit, "%s", message)
		case c.warning:
			r.warn(culprit, "%s", message)
		default:
			r.warn(culprit, "%s (the previous config has this error too, and current Talos releases refuse it)", message)
		}
	}
}

func (r *patchRun) describe(c complaint, docs documents, path schema.Path, value *yamltree.Node) string {
	text := c.text
	if c.own {
		if strings.Contains(text, "control plane machines") {
			text += r.roleAdvice()
		}
		return text
	}
	for _, d := range docs { // the path names the document
		if d.id != mainID && strings.HasPrefix(string(path), string(d.id.path())) {
			text = strings.TrimPrefix(strings.TrimPrefix(text, d.id.kind+"/"+d.id.name+": "), d.id.kind+": ")
		}
	}
	message := scrub(text, docs)
	if path != "" {
		message = string(path) + ": " + message
	}
	placeholder, everywhere := false, false
	value.Walk(func(n *yamltree.Node) {
		placeholder, everywhere = placeholder || yamltree.HasPlaceholder(n.Text), everywhere || n.Text == "0.0.0.0/0" || n.Text == "::/0"
	})
	switch {
	case placeholder && value.Len() <= 1, yamltree.HasPlaceholder(c.text):
		message += "; it holds " + yamltree.PlaceholderAdvice
	case everywhere && strings.Contains(text, "destination"):
		message += "; for a default route, leave destination out"
	case strings.HasSuffix(text, "volumes are supported"):
		message += "; Talos 1.14 also takes " + strings.Join(talos114.Volumes, ", ")
	case strings.Contains(text, "v1alpha1"):
		message += "; it is set both in a document and under machine, so keep only one of the two"
	case strings.Contains(text, "control plane machines") || strings.Contains(text, "non-controlplane"):
		message += r.roleAdvice()
	}
	return message
}
