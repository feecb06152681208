package talos

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"
)

// attributes is a schema, or a part that several types share.
type attributes map[string]*schema.Schema

func (a attributes) with(parts ...attributes) attributes {
	for _, part := range parts {
		maps.Copy(a, part)
	}

	return a
}

func requiredString(description string) *schema.Schema {
	return &schema.Schema{Type: schema.TypeString, Required: true, Description: description}
}

func optionalString(description string) *schema.Schema {
	return &schema.Schema{Type: schema.TypeString, Optional: true, Description: description}
}

func optionalBool(description string) *schema.Schema {
	return &schema.Schema{Type: schema.TypeBool, Optional: true, Description: description}
}

func optionalList(description string) *schema.Schema {
	return &schema.Schema{Type: schema.TypeList, Elem: &schema.Schema{Type: schema.TypeString}, Optional: true, Description: description}
}

func optionalMap(description string) *schema.Schema {
	return &schema.Schema{Type: schema.TypeMap, Elem: &schema.Schema{Type: schema.TypeString}, Optional: true, Description: description}
}

func outputString(description string) *schema.Schema { return output(optionalString(description)) }

func output(attribute *schema.Schema) *schema.Schema {
	attribute.Optional, attribute.Computed = false, true

	return attribute
}

// filledIn marks an argument whose value the plan step picks when the HCL leaves it out.
func filledIn(attribute *schema.Schema) *schema.Schema {
	attribute.Computed = true

	return attribute
}

func withDefault[T string | bool](attribute *schema.Schema, value T) *schema.Schema {
	attribute.Default = value

	return attribute
}

func secret(attribute *schema.Schema) *schema.Schema {
	attribute.Sensitive = true

	return attribute
}

func writeOnly(attribute *schema.Schema) *schema.Schema {
	attribute.WriteOnly = true

	return secret(attribute)
}

// oneOf reads an argument with a fixed set of values. The first is the default.
func oneOf[T ~string](o object, name string, values ...T) (T, error) {
	value := T(o.str(name))
	if value == "" {
		return values[0], nil
	}

	if slices.Contains(values, value) {
		return value, nil
	}

	names := make([]string, len(values))
	for i, allowed := range values {
		names[i] = string(allowed)
	}

	return values[0], problemf(name, "%q is not allowed; use one of %s", value, strings.Join(names, ", "))
}
