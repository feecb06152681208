package provider

import (
	"fmt"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/roster"
)

const (
	genSecretsName = "a talos_gen_secrets"
	keepTheKeys    = "Running nodes take no new keys, and cannot be managed without the old ones. If the resource was renamed, add a moved block. " +
		"If it is tainted, untaint it. To change the CAs, use the rotate_ca block of talos_gen_config. To start from nothing, destroy the stack first"
)

// keysIn describes a resource's secrets to the roster.
func keysIn(holder string, stored, planned attr.String) roster.Keys {
	keys := roster.Keys{Holder: holder, WayOut: keepTheKeys, Stored: talosCAs(stored.Value)}

	keys.Planned = keys.Stored
	if !planned.Equal(stored) {
		keys.Planned = talosCAs(planned.Value)
	}

	return keys
}

// talosCAs gives none for secrets that are unknown, or lost.
func talosCAs(text string) []string {
	secrets, err := machineconfig.RecoverSecrets(text)
	if err != nil {
		return nil
	}

	return secrets.Trust().EachTalosCA()
}

func (c *cluster) keys() roster.Keys {
	return keysIn(fmt.Sprintf("the talos_gen_config of cluster %q", c.Prior.ClusterName.Value), c.Prior.Secrets, c.Next.Secrets)
}
