package compatibility_test

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	tfjson "github.com/hashicorp/terraform-json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

// newAtEachRead are the attributes that hold a new certificate, the node's own timestamps, or what the factory lists.
var newAtEachRead = []string{
	"data.talos_kubeconfig.this.id", "data.talos_kubeconfig.this.raw", "data.talos_kubeconfig.this.client_certificate",
	"data.talos_kubeconfig.this.client_key", "data.talos_get.this.json", "data.talos_image_factory.this.versions",
	"data.talos_image_factory.this.latest_version", "data.talos_image_factory.this.extensions", "data.talos_image_factory.this.overlays",
}

func TestStateOpensWholeAndTakesAnEdit(t *testing.T) {
	eachRecord(t, func(t *testing.T, s *acctest.Stack, r record) {
		nodes := restore(t, s, r)
		stored := storedResources(t, s.Read("terraform.tfstate"))

		s.PlanEmpty("-refresh=false")
		// A refresh that fails keeps state and only warns, which gives an empty plan too.
		assert.NotContains(t, s.PlanEmpty(), "Warning: node ")
		assert.Contains(t, s.Apply(), "0 added, 0 changed, 0 destroyed")

		current, old := storedResources(t, s.Read("terraform.tfstate")), recordedSchemas(t, r.release)
		for address, was := range stored {
			assertKept(t, address, old[was.typeName].Block, was.attributes, current[address].attributes)
		}

		for name, n := range nodes {
			assert.Positive(t, n.Calls(""), "%s was never read", name)
			assert.Zero(t, n.Calls("ApplyConfiguration"), name)
			assertUndisturbed(t, name, n)
		}

		configs := map[string]string{}
		for name, n := range nodes {
			configs[name] = n.Config()
		}

		s.Apply("-var=stage=after")
		s.PlanEmpty("-var=stage=after")

		for name, n := range nodes {
			require.Contains(t, configs[name], "stage: before", name)
			assert.Equal(t, strings.Replace(configs[name], "stage: before", "stage: after", 1), n.Config(), name)
			assertUndisturbed(t, name, n)
		}
	})
}

func TestStateOpensWithAllNodesOff(t *testing.T) {
	eachRecord(t, func(t *testing.T, s *acctest.Stack, r record) {
		nodes := restore(t, s, r)
		for _, n := range nodes {
			n.PowerOff()
		}

		assert.Contains(t, s.PlanEmpty("-var=read_nodes=false"), "Warning: node ")
	})
}

func TestStateWithAFailureRecordPlansEmptyOnceItsNodeIsWell(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		nodes := restore(t, s, failed)
		victim, config := nodes["patched_worker"], nodes["patched_worker"].Config()
		require.Equal(t, "unconfirmed", s.Attr("talos_apply_config.patched_worker", "applied"))

		victim.KubeletFailsWhen(func(string) bool { return true })
		victim.PowerOff()
		victim.PowerOn()
		require.Eventually(t, victim.Up, time.Minute, 10*time.Millisecond)
		assert.Contains(t, acctest.OneLine(s.Plan()), "node "+victim.Address()+": has its config, but has not been well since")

		victim.Heal()
		require.Eventually(t, func() bool { return !strings.Contains(s.Plan(), "has not been well since") }, time.Minute, time.Second)
		s.PlanEmpty()
		assert.Contains(t, s.Apply(), "0 added, 0 changed, 0 destroyed")
		s.PlanEmpty("-refresh=false")
		assert.Equal(t, config, victim.Config())
	})
}

func TestStateHoldsEveryTypeOfTheRelease(t *testing.T) {
	t.Parallel()

	for _, r := range records {
		var held []string
		for _, resource := range storedResources(t, r.template(t)) {
			held = append(held, resource.typeName)
		}

		assert.ElementsMatch(t, []string{"provider", "ephemeral.talos_gen_config", "ephemeral.talos_kubeconfig"},
			missing(slices.Collect(maps.Keys(recordedSchemas(t, r.release))), held), "only these have no state in %v", r)
	}
}

func TestRecordsHoldNoPrivateKey(t *testing.T) {
	t.Parallel()

	for _, r := range append(slices.Clone(records), failed) {
		text := r.template(t)

		for _, encoded := range regexp.MustCompile(`LS0tLS1CRUdJTi[\w+/]+`).FindAllString(text, -1) { // PEM in base64
			decoded, _ := base64.RawStdEncoding.DecodeString(encoded)
			text += string(decoded)
		}

		assert.Zero(t, strings.Count(text, "PRIVATE KEY"), r)
	}
}

func assertUndisturbed(t *testing.T, name string, n *talostest.Node) {
	t.Helper()

	assert.Zero(t, n.Reboots(), name)

	for _, method := range []string{"Bootstrap", "EtcdSnapshot", "Reboot", "Reset", "Upgrade"} {
		assert.Zero(t, n.Calls(method), "%s: %s", name, method)
	}
}

// assertKept follows the old schema, so that a block may gain attributes while a map may gain no key.
func assertKept(t *testing.T, path string, schema *tfjson.SchemaBlock, was, is any) {
	t.Helper()

	switch was := was.(type) {
	case []any:
		blocks, _ := is.([]any)
		require.Len(t, blocks, len(was), path)

		for i := range was {
			assertKept(t, path, schema, was[i], blocks[i])
		}
	case map[string]any:
		attributes, _ := is.(map[string]any)

		for name, value := range was {
			at := path + "." + name
			kept, ok := attributes[name]
			require.True(t, ok, "%s is gone", at)

			switch nested := schema.NestedBlocks[name]; {
			case nested != nil:
				assertKept(t, at, nested.Block, value, kept)
			case slices.Contains(newAtEachRead, at):
				assert.NotEmpty(t, kept, at)
			default:
				assert.Equal(t, value, kept, at)
			}
		}
	default:
		assert.Equal(t, was, is, path)
	}
}

type storedResource struct {
	typeName   string
	attributes map[string]any
}

// storedResources gives the one instance of each resource, by its address without an index.
func storedResources(t testing.TB, text string) map[string]storedResource {
	t.Helper()

	var state struct {
		Resources []struct {
			Mode, Type, Name string
			Instances        []struct{ Attributes map[string]any }
		}
	}

	require.NoError(t, json.Unmarshal([]byte(text), &state))

	resources := map[string]storedResource{}

	for _, resource := range state.Resources {
		typeName := strings.TrimPrefix(resource.Mode+"."+resource.Type, "managed.")
		require.Len(t, resource.Instances, 1, typeName)
		resources[typeName+"."+resource.Name] = storedResource{typeName, resource.Instances[0].Attributes}
	}

	return resources
}
