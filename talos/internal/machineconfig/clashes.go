package machineconfig

import (
	"fmt"
	"slices"
	"strings"

	"terraform-provider-talos/talos/internal/machineconfig/schema"
	"terraform-provider-talos/talos/internal/machineconfig/talos114"
	"terraform-provider-talos/talos/internal/machineconfig/yamltree"
)

// brokenRules says what Talos 1.14 refuses in tidy documents and machinery cannot see. The texts hold no values.
func (docs documents) brokenRules() (found []string) {
	main := docs.root(mainID)
	for _, d := range docs {
		rule := talos114.Rules[d.id.kind]
		if d.t == schema.FreeForm {
			continue
		}
		if fields := d.clashes(main); len(fields) > 0 {
			found = append(found, clashMessage(d, fields, main))
		}
		if rule.ControlPlaneOnly && roleOf(main) == Worker {
			found = append(found, fmt.Sprintf("%s: only control plane machines take this document", d.id.path()))
		}
		required := rule.Required
		if d.isNew() && d.t.Field("name") != nil {
			required = append([]string{"name"}, required...)
		}
		for _, key := range required {
			if !isSet(d.root.Get(keys(key)...)) && !isOff(d.root) {
				found = append(found, fmt.Sprintf("%s.%s: Talos requires this key; add it", d.id.path(), key))
			}
		}
	}
	return found
}

func isOff(n *yamltree.Node) bool { return strings.EqualFold(n.TextAt("enabled"), "false") }

// clashes are the fields of main beside which a node refuses the document.
func (d document) clashes(main *yamltree.Node) []string {
	rule := talos114.Rules[d.id.kind]
	if rule.ClashesOnlyWith != "" && d.root.Get(rule.ClashesOnlyWith).Len() == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(rule.Clashes), func(field string) bool { return !isSet(main.Get(keys(field)...)) })
}

// clashMessage names what is left under the fields, and where each value belongs.
func clashMessage(d document, fields []string, main *yamltree.Node) string {
	var advice []string
	for _, move := range talos114.Moves {
		if move.Key != "" && liesIn(move.Field, fields) && main.Get(keys(move.Field)...) != nil {
			advice = append(advice, fmt.Sprintf("%s as %s.%s", move.Field, move.Kind, move.Key))
		}
	}
	fix := "what is set there has no place in it, so patch the fields and leave the document out"
	if len(advice) > 0 {
		fix = "patch only the fields, or only the documents, with " + strings.Join(advice, " and ")
	}
	return fmt.Sprintf("%s: Talos refuses this document beside %s; %s", d.id.path(), strings.Join(fields, " and "), fix)
}

func liesIn(field string, sections []string) bool {
	return slices.ContainsFunc(sections, func(section string) bool { return strings.HasPrefix(field+".", section+".") })
}

// warnOfIdleDelete catches a delete from a document whose fields stay, because other patches set them.
func (r *patchRun) warnOfIdleDelete(e *edit, patch document, p Patch) {
	if !patch.isNew() || !hasDeletes(patch.root) || e.get(patch.id).root != nil || !r.handover.withheld[patch.id] {
		return
	}
	if fields := patch.clashes(e.get(mainID).root); len(fields) > 0 {
		r.warn(p, "%s: $patch: delete finds no such document, as this config has those settings in the v1alpha1 document; "+
			"change them there, starting from %s", patch.id.path(), fields[0])
	}
}
