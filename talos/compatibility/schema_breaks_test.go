package compatibility_test

import (
	"slices"

	tfjson "github.com/hashicorp/terraform-json"
)

// breaks are the changes that HCL or state of the old schema would not survive.
type breaks []string

func schemaBreaks(old, current schemas) []string {
	var found breaks

	for name, was := range old {
		is := current[name]
		if found.addIf(is == nil, name, "is gone") {
			continue
		}

		found.addIf(is.Version < was.Version, name, "has a lower version")
		found.compareBlock(name, was.Block, is.Block)
	}

	slices.Sort(found)

	return found
}

func (b *breaks) addIf(broken bool, path, how string) bool {
	if broken {
		*b = append(*b, path+": "+how)
	}

	return broken
}

func (b *breaks) compareBlock(path string, was, is *tfjson.SchemaBlock) {
	for name, attribute := range was.Attributes {
		b.compareAttribute(path+"."+name, attribute, is.Attributes[name])
	}

	for name, nested := range was.NestedBlocks {
		b.compareNested(path+"."+name, nested, is.NestedBlocks[name])
	}

	for name, attribute := range is.Attributes {
		b.addIf(was.Attributes[name] == nil && attribute.Required, path+"."+name, "is new and required")
	}

	for name, nested := range is.NestedBlocks {
		b.addIf(was.NestedBlocks[name] == nil && nested.MinItems > 0, path+"."+name, "is new and required")
	}
}

func (b *breaks) compareAttribute(path string, was, is *tfjson.SchemaAttribute) {
	if b.addIf(is == nil, path, "is gone") {
		return
	}

	b.addIf(is.AttributeNestedType != nil || !was.AttributeType.Equals(is.AttributeType), path, "has another type")
	b.addIf(is.Required && !was.Required, path, "is now required")
	b.addIf((was.Required || was.Optional) && !is.Required && !is.Optional, path, "cannot be set")
	b.addIf(was.Computed && !is.Computed, path, "is not computed")
	// Either way breaks: one prints a secret, and the other fails every output that is not marked.
	b.addIf(is.Sensitive != was.Sensitive, path, "changed sensitivity")
	b.addIf(is.WriteOnly != was.WriteOnly, path, "changed write-only")
}

func (b *breaks) compareNested(path string, was, is *tfjson.SchemaBlockType) {
	if b.addIf(is == nil, path, "is gone") {
		return
	}

	b.addIf(is.NestingMode != was.NestingMode, path, "nests differently")
	b.addIf(is.MinItems > was.MinItems, path, "needs more blocks")
	b.addIf(is.MaxItems != 0 && (was.MaxItems == 0 || is.MaxItems < was.MaxItems), path, "takes fewer blocks")
	b.compareBlock(path, was.Block, is.Block)
}
