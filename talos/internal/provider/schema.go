package provider

import (
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"

	"terraform-provider-talos/talos/internal/sdkserver"
)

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

func withDefault[T string | bool | int](attribute *schema.Schema, value T) *schema.Schema {
	attribute.Default = value

	return attribute
}

func secret(attribute *schema.Schema) *schema.Schema {
	attribute.Sensitive = true

	return attribute
}

// writeOnly is in no plan or state, and needs no secret around it. The CLIs would plan an update of every stored resource
// for a new sensitive argument.
func writeOnly(attribute *schema.Schema) *schema.Schema {
	attribute.WriteOnly = true

	return attribute
}

func optionalInt(description string) *schema.Schema {
	return &schema.Schema{Type: schema.TypeInt, Optional: true, Description: description}
}

func optionalBlocks(description string, body sdkserver.Schema) *schema.Schema {
	return &schema.Schema{Type: schema.TypeList, Elem: &schema.Resource{Schema: body}, Optional: true, Description: description}
}

func renewalSchema() sdkserver.Schema {
	return sdkserver.Schema{
		"crt_ttl": optionalString("Lifetime of the client certificate. Defaults to `8760h`. Changing it issues a new one from the same CA."),
		"renew_before": optionalString("A refresh renews the certificate when less than this is left, or it has expired. " +
			"Defaults to `720h`, or a third of a shorter lifetime."),
	}
}
