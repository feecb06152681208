package machineconfig

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"terraform-provider-talos/talos/internal/machineconfig/schema"
)

// PatchOptions say how patches are applied and the result is written.
type PatchOptions struct {
	// AllowUnknownKinds lists the document kinds that pass through although they, or some of their keys, are unknown.
	AllowUnknownKinds []string
	// Docs and Examples add talosctl's comments.
	Docs, Examples bool
	// Previous is the config that this one replaces, if any. Validation errors that it has too are only warnings.
	Previous string
	// Tolerant makes a warning of every mistake that Talos's validation lets through. It is for a caller that has
	// no state, and so cannot tell a new input from one that an earlier release accepted.
	Tolerant bool
	// Checked says that the input config's own mistakes have been reported already.
	Checked bool
	// ConfigArgument names the input config in errors. The default is "config".
	ConfigArgument string
}

func (o PatchOptions) configArgument() string { return cmp.Or(o.ConfigArgument, "config") }

// Result is a valid config, and what is questionable about it.
type Result struct {
	Config   string
	Warnings []Problem
}

// ApplyPatches patches a config and validates the result. If the patches change nothing, it is config byte for byte.
func ApplyPatches(config string, patches []Patch, o PatchOptions) (Result, error) {
	base, err := parse(config)
	if err != nil {
		return Result{}, Problem{Argument: o.configArgument(), Message: err.Error()}
	}
	return base.Patch(patches, o)
}

// Patch is ApplyPatches for a config that is parsed already, such as a role's, which every node starts from.
func (c *Config) Patch(patches []Patch, o PatchOptions) (Result, error) {
	run := newPatchRun(o)
	patched, err := run.patch(c.docs, c.findings, patches)
	if err != nil {
		return Result{}, err
	}
	if patched.equal(c.docs) {
		return Result{c.text, run.warnings}, nil
	}
	return run.result(patched)
}

// CheckPatches finds what is wrong with patches whatever they are applied to, for a config that is not known yet.
func CheckPatches(patches []Patch, allowUnknownKinds []string) error {
	r := newPatchRun(PatchOptions{AllowUnknownKinds: allowUnknownKinds})
	for _, p := range patches {
		for _, s := range p.steps {
			if s.merge != nil {
				r.readMerge(s.merge, p)
			} else {
				r.conformOperations(s.operations, p)
			}
		}
	}
	return r.errs.err()
}

// patchRun is one application of patches to a config.
type patchRun struct {
	options   PatchOptions
	generated bool           // the base is a role's config, fresh from Generate
	previous  func() *Config // options.Previous, or nil; most runs never need it parsed

	patches  []Patch
	handover *handover
	stages   []documents // the base, then the config after each patch
	errs     problems
	warnings problems
}

func newPatchRun(o PatchOptions) *patchRun {
	return &patchRun{options: o, previous: sync.OnceValue(func() *Config {
		previous, _ := parse(o.Previous) // one that is absent or unreadable excuses nothing
		return previous
	})}
}

// patch returns the tidy, valid result.
func (r *patchRun) patch(base documents, findings []schema.Finding, patches []Patch) (documents, error) {
	r.patches, r.stages, r.handover = patches, []documents{base}, planHandover(base, patches)
	docs := slices.Concat(base, r.handover.unnamed)
	for _, p := range patches {
		docs = r.apply(docs, p)
		if len(r.errs) > 0 {
			return nil, r.errs.err()
		}
		r.stages = append(r.stages, docs)
	}
	docs = r.finish(docs)
	r.checkBase(docs, findings)
	if len(r.errs) == 0 {
		r.checkMistakes(docs)
	}
	if len(r.errs) == 0 {
		r.validate(docs)
	}
	if len(r.errs) > 0 {
		return nil, r.errs.err()
	}
	r.lint(docs)
	return docs, nil
}

func (r *patchRun) finish(docs documents) documents { return giveWay(r.handover.finish(docs)).tidy() }

func (r *patchRun) result(docs documents) (Result, error) {
	text, err := docs.write(r.options.Docs, r.options.Examples)
	if err != nil {
		return Result{}, err
	}
	return Result{text, r.warnings}, nil
}

func (r *patchRun) fail(p Patch, format string, args ...any) {
	r.errs.add(p.Argument, "%s", p.inFile(fmt.Sprintf(format, args...)))
}

func (r *patchRun) warn(p Patch, format string, args ...any) {
	r.warnings.add(p.Argument, "%s", p.inFile(fmt.Sprintf(format, args...)))
}

// report passes on where a patch does not fit the schema.
func (r *patchRun) report(p Patch, findings []schema.Finding) {
	for _, finding := range findings {
		if finding.UnknownKey && p.Tolerant {
			r.warn(p, "%s (the key is ignored until this patch is edited, and refused then)", finding)
		} else {
			r.fail(p, "%s", finding)
		}
	}
}

func (r *patchRun) apply(docs documents, p Patch) documents {
	edit := newEdit(docs)
	for _, s := range p.steps {
		if s.merge != nil && len(r.errs) <= maxProblems {
			r.mergeDocument(edit, s.merge, p)
		} else if len(r.errs) == 0 {
			r.applyOperations(edit, s.operations, p)
		}
	}
	return slices.DeleteFunc(edit.docs, func(d document) bool { return d.root == nil })
}

// edit is a private copy of a config's documents. Deleted ones keep their place, with a nil root.
type edit struct {
	docs  documents
	index map[documentID]int
}

func newEdit(docs documents) *edit {
	e := &edit{slices.Clone(docs), make(map[documentID]int, len(docs))}
	for i, d := range docs {
		e.index[d.id] = i
	}
	return e
}

// get returns a document, whose root is nil if it is absent.
func (e *edit) get(id documentID) document {
	if i, found := e.index[id]; found {
		return e.docs[i]
	}
	return document{}
}

func (e *edit) set(d document) {
	i, found := e.index[d.id]
	if !found {
		i, e.docs = len(e.docs), append(e.docs, d)
	}
	e.docs[i], e.index[d.id] = d, i
	if d.root == nil {
		delete(e.index, d.id)
	}
}

// checkBase refuses what machinery does not know in the input config, unless the previous config had it too.
func (r *patchRun) checkBase(final documents, findings []schema.Finding) {
	var remaining []schema.Finding
	if len(findings) > 0 { // a patch may have deleted or corrected them
		for _, d := range final {
			_, found := readAllowing(d.root, schema.Conformer{}, r.options.AllowUnknownKinds)
			remaining = append(remaining, found...)
		}
	}
	for _, finding := range remaining {
		target := &r.errs
		if previous := r.previous(); previous != nil && slices.ContainsFunc(previous.findings, func(f schema.Finding) bool { return f.Path == finding.Path }) {
			target = &r.warnings
		}
		target.add(r.options.configArgument(), "%s", finding)
	}
	for _, d := range final {
		if fault := d.kindFault(r.options.AllowUnknownKinds); fault != "" {
			r.errs.add(r.options.configArgument(), "%s", fault)
		}
	}
}

// roleAdvice is the hint for a shared patch that suits only control planes.
func (r *patchRun) roleAdvice() string {
	if r.generated && roleOf(r.stages[0].root(mainID)) == Worker {
		return "; move this patch to config_patch_control_plane"
	}
	return ""
}
