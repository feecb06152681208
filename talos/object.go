package talos

import (
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/go-cty/cty"
)

// object is a configuration, plan or state, or one of their blocks, exactly as Terraform sent it.
// The SDK's own getters cannot tell unknown, null and empty apart. A nil object is an absent one,
// and the getters give the zero value for whatever is absent, null or unknown.
type object map[string]cty.Value

func objectOf(value cty.Value) object {
	if !present(value) {
		return nil
	}

	return value.AsValueMap()
}

func present(value cty.Value) bool {
	return value != cty.NilVal && value.IsKnown() && !value.IsNull()
}

func elements(value cty.Value) []cty.Value {
	if !present(value) {
		return nil
	}

	return value.AsValueSlice()
}

func text(value cty.Value) string {
	if !present(value) {
		return ""
	}

	return value.AsString()
}

func (o object) str(name string) string { return text(o[name]) }

func (o object) flag(name string) bool { return present(o[name]) && o[name].True() }

// strs keeps a null element as "", so that indexes in messages match the HCL.
func (o object) strs(name string) []string {
	var items []string
	for _, item := range elements(o[name]) {
		items = append(items, text(item))
	}

	return items
}

// nonEmptyStrs leaves out the null and empty elements that switch an item off.
func (o object) nonEmptyStrs(name string) []string {
	return slices.DeleteFunc(o.strs(name), func(item string) bool { return item == "" })
}

func (o object) strMap(name string) map[string]string {
	items := map[string]string{}

	for key, item := range objectOf(o[name]) {
		if present(item) {
			items[key] = item.AsString()
		}
	}

	return items
}

func (o object) blocks(name string) []object {
	var blocks []object
	for _, block := range elements(o[name]) {
		blocks = append(blocks, objectOf(block))
	}

	return blocks
}

// duration reads a positive duration such as "10m".
func (o object) duration(name string, fallback time.Duration) (time.Duration, error) {
	if o.str(name) == "" {
		return fallback, nil
	}

	value, err := time.ParseDuration(o.str(name))
	if err != nil || value <= 0 {
		return 0, problemf(name, `%q is not a positive duration; write it like "90s", "10m" or "720h"`, o.str(name))
	}

	return value, nil
}

// isSet reports whether an argument has a value, or will have one at apply.
func (o object) isSet(name string) bool { return !o.known(name) || !blank(o[name]) }

func (o object) isNull(name string) bool { return o[name] == cty.NilVal || o[name].IsNull() }

func (o object) known(names ...string) bool {
	return !slices.ContainsFunc(names, func(name string) bool {
		return o[name] != cty.NilVal && !o[name].IsWhollyKnown()
	})
}

// sameAs reports whether the named attributes are known and mean the same in both objects.
func (o object) sameAs(other object, names ...string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return !equivalent(o[name], other[name]) })
}

func (o object) setStr(name, value string) { o[name] = cty.StringVal(value) }

func (o object) setFlag(name string, value bool) { o[name] = cty.BoolVal(value) }

func (o object) setStrs(name string, items []string) {
	values := make([]cty.Value, len(items))
	for i, item := range items {
		values[i] = cty.StringVal(item)
	}

	o[name] = cty.ListValEmpty(cty.String)
	if len(values) > 0 {
		o[name] = cty.ListVal(values)
	}
}

func (o object) setStrMap(name string, items map[string]string) {
	values := make(map[string]cty.Value, len(items))
	for key, item := range items {
		values[key] = cty.StringVal(item)
	}

	o[name] = cty.MapValEmpty(cty.String)
	if len(values) > 0 {
		o[name] = cty.MapVal(values)
	}
}

// setBlocks needs at least one.
func (o object) setBlocks(name string, blocks []object) {
	values := make([]cty.Value, len(blocks))
	for i, block := range blocks {
		values[i] = cty.ObjectVal(block)
	}

	o[name] = cty.ListVal(values)
}

func (o object) setUnknown(names ...string) {
	for _, name := range names {
		o[name] = cty.UnknownVal(o[name].Type())
	}
}

// blank reports whether a value is null or its type's zero, which the SDK stores alike.
func blank(value cty.Value) bool {
	switch {
	case value == cty.NilVal || value.IsNull():
		return true
	case !value.IsKnown():
		return false
	case value.Type() == cty.String:
		return value.AsString() == ""
	case value.Type() == cty.Bool:
		return value.False()
	case value.Type() == cty.Number:
		return value.RawEquals(cty.Zero)
	default:
		return value.LengthInt() == 0
	}
}

// equivalent is equality in which null and empty are equal, and an unknown equals nothing.
func equivalent(a, b cty.Value) bool {
	switch {
	case blank(a) || blank(b):
		return blank(a) && blank(b)
	case !a.IsKnown() || !b.IsKnown():
		return false
	case a.Type().IsPrimitiveType():
		return a.RawEquals(b)
	case a.Type().IsListType():
		return slices.EqualFunc(a.AsValueSlice(), b.AsValueSlice(), equivalent)
	}

	left, right := a.AsValueMap(), b.AsValueMap()
	for _, side := range []map[string]cty.Value{left, right} {
		for key := range side {
			if !equivalent(left[key], right[key]) {
				return false
			}
		}
	}

	return true
}

func indexed(name string, index int) string { return fmt.Sprintf("%s[%d]", name, index) }
