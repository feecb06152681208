package compatibility_test

import (
	"encoding/json"
	"testing"

	tfjson "github.com/hashicorp/terraform-json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos"
	"terraform-provider-talos/talos/internal/acctest"
)

func TestSchemaAcceptsAllThatTheReleasesDid(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		s.Config(`provider "talos" {}`)

		current := parseSchemas(t, s.Run("providers", "schema", "-json"))
		for _, release := range releases {
			assert.Empty(t, schemaBreaks(recordedSchemas(t, release), current), release)
		}
	})
}

func TestSchemaCheckTellsBreaksFromAdditions(t *testing.T) {
	t.Parallel()

	const genConfig = "talos_gen_config"

	block := func(s schemas) *tfjson.SchemaBlock { return s[genConfig].Block }
	attr := func(s schemas, name string) *tfjson.SchemaAttribute { return block(s).Attributes[name] }
	node := func(s schemas) *tfjson.SchemaBlockType { return block(s).NestedBlocks["node"] }

	// Each key is the one break to be found. Those that start with + are additions, and break nothing.
	for want, mutate := range map[string]func(schemas){
		"talos_reboot: is gone":                     func(s schemas) { delete(s, "talos_reboot") },
		"data.talos_get: is gone":                   func(s schemas) { delete(s, "data.talos_get") },
		"ephemeral.talos_kubeconfig: is gone":       func(s schemas) { delete(s, "ephemeral.talos_kubeconfig") },
		"provider.context: is gone":                 func(s schemas) { delete(s["provider"].Block.Attributes, "context") },
		"talos_gen_config: has a lower version":     func(s schemas) { s[genConfig].Version-- },
		"talos_gen_config.node: is gone":            func(s schemas) { delete(block(s).NestedBlocks, "node") },
		"talos_gen_config.node.wipe: is gone":       func(s schemas) { delete(node(s).Block.Attributes, "wipe") },
		"talos_gen_config.node: nests differently":  func(s schemas) { node(s).NestingMode = tfjson.SchemaNestingModeSet },
		"talos_gen_config.node: needs more blocks":  func(s schemas) { node(s).MinItems = 1 },
		"talos_gen_config.node: takes fewer blocks": func(s schemas) { node(s).MaxItems = 9 },

		"talos_gen_config.persist: has another type":      func(s schemas) { attr(s, "persist").AttributeType = attr(s, "id").AttributeType },
		"talos_gen_config.persist: is now required":       func(s schemas) { attr(s, "persist").Required = true },
		"talos_gen_config.install_image: cannot be set":   func(s schemas) { attr(s, "install_image").Optional = false },
		"talos_gen_config.install_image: is not computed": func(s schemas) { attr(s, "install_image").Computed = false },
		"talos_gen_config.secrets: changed sensitivity":   func(s schemas) { attr(s, "secrets").Sensitive = false },
		"talos_gen_config.applied: changed sensitivity":   func(s schemas) { attr(s, "applied").Sensitive = true },
		"talos_gen_config.crt_ttl: changed write-only":    func(s schemas) { attr(s, "crt_ttl").WriteOnly = true },

		"talos_gen_config.a: is new and required": func(s schemas) { block(s).Attributes["a"] = attr(s, "cluster_name") },
		"talos_gen_config.b: is new and required": func(s schemas) { block(s).NestedBlocks["b"] = &tfjson.SchemaBlockType{MinItems: 1} },

		"+type":      func(s schemas) { s["talos_new"] = s[genConfig] },
		"+version":   func(s schemas) { s[genConfig].Version++ },
		"+argument":  func(s schemas) { node(s).Block.Attributes["new"] = attr(s, "crt_ttl") },
		"+attribute": func(s schemas) { block(s).Attributes["new"] = attr(s, "secrets") },
		"+block":     func(s schemas) { block(s).NestedBlocks["new"] = node(s) },
		"+default":   func(s schemas) { attr(s, "cluster_name").Required, attr(s, "cluster_name").Optional = false, true },
	} {
		mutated := recordedSchemas(t, releases[0])
		mutate(mutated)

		if found := schemaBreaks(recordedSchemas(t, releases[0]), mutated); want[0] == '+' {
			assert.Empty(t, found, want)
		} else {
			assert.Equal(t, []string{want}, found)
		}
	}
}

// schemas are keyed as HCL refers to them, such as data.talos_get, and the provider's by "provider".
type schemas map[string]*tfjson.Schema

func recordedSchemas(t testing.TB, release string) schemas {
	t.Helper()

	return parseSchemas(t, recorded(t, release, "schema.json"))
}

func parseSchemas(t testing.TB, text string) schemas {
	t.Helper()

	var printed tfjson.ProviderSchemas
	require.NoError(t, json.Unmarshal([]byte(text), &printed))

	provider := printed.Schemas[talos.Address]
	require.NotNil(t, provider, "no schema of %s", talos.Address)

	all := schemas{"provider": provider.ConfigSchema}

	for prefix, group := range map[string]schemas{
		"": provider.ResourceSchemas, "data.": provider.DataSourceSchemas, "ephemeral.": provider.EphemeralResourceSchemas,
	} {
		for name, schema := range group {
			all[prefix+name] = schema
		}
	}

	return all
}
