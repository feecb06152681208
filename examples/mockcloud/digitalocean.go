package main

import "github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"

type attributes = map[string]*schema.Schema

// digitalOcean describes just the arguments that examples/digitalocean uses, with the types and
// the replacement rules that they have in digitalocean/digitalocean 2.99.
func digitalOcean() *schema.Provider {
	const text, number = schema.TypeString, schema.TypeInt

	return &schema.Provider{ResourcesMap: map[string]*schema.Resource{
		"digitalocean_custom_image": {Schema: attributes{
			"name": required(text), "url": replaces(required(text)), "regions": textSet(),
		}},
		"digitalocean_droplet": {Schema: attributes{
			"name": required(text), "size": required(text), "tags": textSet(),
			"image":         replaces(required(text)),
			"region":        replaces(optional(text)),
			"vpc_uuid":      replaces(optional(text)),
			"user_data":     replaces(optional(text)),
			"droplet_agent": replaces(optional(schema.TypeBool)),
			"ssh_keys":      replaces(textSet()),
			"ipv4_address":  computedText(), "ipv4_address_private": computedText(),
		}},
		"digitalocean_firewall": {Schema: attributes{
			"name": required(text), "tags": textSet(),
			"inbound_rule": blocks(schema.TypeSet, attributes{
				"protocol": required(text), "port_range": optional(text),
				"source_addresses": textSet(), "source_tags": textSet(), "source_load_balancer_uids": textSet(),
			}),
			"outbound_rule": blocks(schema.TypeSet, attributes{
				"protocol": required(text), "port_range": optional(text), "destination_addresses": textSet(),
			}),
		}},
		"digitalocean_loadbalancer": {Schema: attributes{
			"name": required(text), "droplet_tag": optional(text), "ip": computedText(),
			"region": replaces(optional(text)), "type": replaces(optional(text)), "vpc_uuid": replaces(optional(text)),
			"forwarding_rule": blocks(schema.TypeSet, attributes{
				"entry_protocol": required(text), "entry_port": required(number),
				"target_protocol": required(text), "target_port": required(number),
			}),
			"healthcheck": blocks(schema.TypeList, attributes{
				"protocol": required(text), "port": required(number), "healthy_threshold": optional(number),
			}),
		}},
		"digitalocean_tag": {Schema: attributes{"name": replaces(required(text))}},
		"digitalocean_vpc": {Schema: attributes{
			"name": required(text), "region": replaces(required(text)), "ip_range": replaces(optional(text)),
		}},
	}}
}

func required(kind schema.ValueType) *schema.Schema {
	return &schema.Schema{Type: kind, Required: true}
}

func optional(kind schema.ValueType) *schema.Schema {
	return &schema.Schema{Type: kind, Optional: true}
}

func computedText() *schema.Schema { return &schema.Schema{Type: schema.TypeString, Computed: true} }

func textSet() *schema.Schema {
	return &schema.Schema{Type: schema.TypeSet, Optional: true, Elem: &schema.Schema{Type: schema.TypeString}}
}

func blocks(kind schema.ValueType, content attributes) *schema.Schema {
	return &schema.Schema{Type: kind, Optional: true, Elem: &schema.Resource{Schema: content}}
}

func replaces(attribute *schema.Schema) *schema.Schema {
	attribute.ForceNew = true

	return attribute
}
