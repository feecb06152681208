package machineconfig

import (
	"reflect"
	"slices"

	"github.com/siderolabs/talos/pkg/machinery/config/types/runtime/extensions"
	"github.com/siderolabs/talos/pkg/machinery/config/types/security"
	"github.com/siderolabs/talos/pkg/machinery/config/types/v1alpha1"

	"terraform-provider-talos/talos/internal/machineconfig/schema"
	"terraform-provider-talos/talos/internal/machineconfig/yamltree"
)

// readMerge checks one document of a strategic merge patch against its kind.
func (r *patchRun) readMerge(root *yamltree.Node, p Patch) document {
	patch, findings := readAllowing(root, schema.Conformer{Directives: true, DropUnknown: true}, r.options.AllowUnknownKinds)
	r.report(p, findings)
	if fault := patch.kindFault(r.options.AllowUnknownKinds); fault != "" {
		r.fail(p, "%s", fault)
	}
	if patch.id == mainID && schema.IsDelete(patch.root) {
		r.fail(p, "$patch: delete at the top needs the apiVersion and kind of the document to delete; the v1alpha1 document cannot be deleted")
	}
	return patch
}

// mergeDocument applies one: its deletions first, then the rest.
func (r *patchRun) mergeDocument(e *edit, root *yamltree.Node, p Patch) {
	patch := r.readMerge(root, p)
	if len(r.errs) > 0 {
		return
	}

	r.handover.start(e, patch)
	r.warnOfIdleDelete(e, patch, p)
	m := merger{r, p}
	current, rest := m.applyDeletes(e.get(patch.id).root, patch.root, patch.t, patch.id.path())
	if rest != nil && rest != patch.root && !slices.ContainsFunc(rest.Entries, func(e yamltree.Entry) bool { return !isIdentityKey(e.Key) }) {
		rest = nil // it only deleted, which must not create the document
	}
	if rest.Len() > 0 {
		current = m.merge(current, rest, patch.t, nil, patch.id.path())
	}
	patch.root = current
	e.set(patch)
}

// merger follows machinery's merge rules, but touches only what the patch mentions.
type merger struct {
	run   *patchRun
	patch Patch
}

// merge returns left with right on top. field is nil for anything but a struct's value.
func (m merger) merge(left, right *yamltree.Node, t *schema.Type, field *schema.Field, path schema.Path) *yamltree.Node {
	replace := field != nil && field.Replace
	switch {
	case right.Kind == yamltree.List && t.Shape != schema.Flag && !replace:
		return m.mergeLists(left, right, t, path)
	case left == nil:
		return right
	case right.Kind == yamltree.Null, right.Kind == yamltree.Map && right.Len() == 0 && left.Kind == yamltree.Map:
		return left
	case right.Kind == yamltree.Map && left.Kind == yamltree.Map && !replace:
		return m.mergeMaps(left, right, t, path)
	case isIgnoredZero(right, t, field) && left.Kind == right.Kind && left.Text != right.Text:
		m.run.warn(m.patch, "%s: an empty or zero value leaves the earlier one in place; to clear it, use $patch: delete", path)
		return left
	}
	return right
}

// isIgnoredZero reports whether machinery takes a scalar for "not set".
func isIgnoredZero(n *yamltree.Node, t *schema.Type, field *schema.Field) bool {
	switch {
	case field != nil && field.Pointer, n.Kind == yamltree.Bool, t.IsEnum():
		return false
	case t.Shape == schema.Any:
		return n.Kind == yamltree.String && n.Text == "" || n.Kind == yamltree.Int && n.Text == "0"
	case t.Shape == schema.Scalar && t.Go.Kind() == reflect.Slice:
		return false // bytes, such as a CA's key
	}
	return (t.Shape == schema.Text || t.Shape == schema.Scalar) && t.IsZero(n)
}

func (m merger) mergeMaps(left, right *yamltree.Node, t *schema.Type, path schema.Path) *yamltree.Node {
	entries := withoutAlternatives(slices.Clone(left.Entries), right, t)
	positions := make(map[string]int, len(entries))
	for i, e := range entries {
		positions[e.Key] = i
	}
	for _, e := range right.Entries {
		i, found := positions[e.Key]
		if !found {
			i, entries = len(entries), append(entries, yamltree.Entry{Key: e.Key})
		}
		entries[i].Value = m.merge(entries[i].Value, e.Value, t.Describe(e.Key), t.Field(e.Key), path.Key(e.Key))
	}
	return left.WithEntries(entries)
}

// withoutAlternatives drops the keys that exclude one which the patch chooses. Machinery gets the same effect by
// replacing a whole image verification rule, which also erases what the patch does not mention.
func withoutAlternatives(entries []yamltree.Entry, patch *yamltree.Node, t *schema.Type) []yamltree.Entry {
	var alternatives []string
	switch t.Go {
	case reflect.TypeFor[security.ImageVerificationRuleV1Alpha1]():
		alternatives = []string{"skip", "deny", "keyless", "publicKey"}
	case reflect.TypeFor[security.ImageKeylessVerifierV1Alpha1]():
		alternatives = []string{"subject", "subjectRegex"}
	}
	if !slices.ContainsFunc(alternatives, func(key string) bool { return patch.Get(key) != nil && patch.TextAt(key) != "false" }) {
		return entries
	}
	return slices.DeleteFunc(entries, func(e yamltree.Entry) bool { return slices.Contains(alternatives, e.Key) && patch.Get(e.Key) == nil })
}

func (m merger) mergeLists(left, right *yamltree.Node, t *schema.Type, path schema.Path) *yamltree.Node {
	items := slices.Clone(left.Elements())
	if len(right.Items) == 0 && len(items) > 0 {
		m.run.warn(m.patch, "%s: [] does not clear a list, because lists are appended to; to clear it, use $patch: delete", path)
		return left
	}
	positions := itemPositions(items, t)
	for index, item := range right.Items {
		key := itemKey(item, t)
		if i, found := positions[key]; found && key != "" {
			items[i] = m.merge(items[i], item, t.Elem, nil, path.Index(index))
		} else {
			positions[key], items = len(items), append(items, item)
		}
	}
	return right.WithItems(items)
}

// listKeys are the fields by which a list's items are merged, the first that is set. Other lists are appended to.
func listKeys(t *schema.Type) []string {
	switch t.Go {
	case reflect.TypeFor[v1alpha1.NetworkDeviceList]():
		return []string{"interface", "deviceSelector"}
	case reflect.TypeFor[v1alpha1.VlanList]():
		return []string{"vlanId"}
	case reflect.TypeFor[v1alpha1.AdmissionPluginConfigList]():
		return []string{"name"}
	case reflect.TypeFor[extensions.ConfigFileList]():
		return []string{"mountPath"}
	case reflect.TypeFor[security.ImageVerificationRules]():
		return []string{"image"}
	}
	return nil
}

// itemPositions maps each itemKey to the first item that has it.
func itemPositions(items []*yamltree.Node, t *schema.Type) map[string]int {
	positions := map[string]int{}
	for i, item := range slices.Backward(items) {
		positions[itemKey(item, t)] = i
	}
	return positions
}

// itemKey is equal for the items that merge, and "" for one that is appended.
func itemKey(item *yamltree.Node, t *schema.Type) string {
	for _, key := range listKeys(t) {
		value := item.Get(key)
		if value == nil || value.Kind == yamltree.String && value.Text == "" {
			continue
		}
		if value.Get("physical") != nil {
			return "" // machinery never finds two such selectors equal
		}
		return key + string(yamltree.ToJSON(schema.Tidy(value, t.Elem.Describe(key))))
	}
	return ""
}
