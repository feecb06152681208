package provider_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"terraform-provider-talos/talos/internal/acctest"
)

func TestFunctionsWorkOnAConfigAndKeepItSensitive(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		s.Config(genConfigHCL(offlineEndpoint, `talos_version = "v1.13"`) + `
		locals {
		  config    = talos_gen_config.this.control_plane_config
		  documents = provider::talos::decode(local.config)
		  patched   = provider::talos::patch(local.config, [{ machine = { nodeLabels = { stage = "1.10" } } }, null, "machine: {}"])
		  awkward = [{
		    none = null, holes = [null, 1, { a = null }], empty = {}, list = [], text = "\n007\n", "1.10" = "yes"
		    big = 123456789012345678901234567890, exact = 18446744073709551616, ratio = 0.1, third = 1 / 3
		  }]
		}

		output "kinds" { value = nonsensitive(join(",", [for document in local.documents : try(document.kind, "v1alpha1")])) }
		output "stage" { value = nonsensitive(provider::talos::decode(local.patched)[0].machine.nodeLabels.stage) }
		output "same_text" { value = nonsensitive(provider::talos::encode(local.documents) == local.config) }
		output "same_values" { value = provider::talos::decode(provider::talos::encode(local.awkward)) == local.awkward }
		output "collections" { value = provider::talos::encode(tolist([{ set = toset(["b", "a"]), map = tomap({ a = 1 }), none = tostring(null) }])) }

		resource "terraform_data" "shown_in_the_plan" {
		  triggers_replace = [
		    local.documents[0].machine.token, local.patched, provider::talos::encode([{ a = { b = sensitive("hunter2") } }]),
		  ]
		}`)

		output := s.Apply()
		assert.NotContains(t, output, "hunter2")
		assert.Equal(t, "v1alpha1,HostnameConfig", s.Output("kinds"))
		assert.Equal(t, "1.10", s.Output("stage"))
		assert.Equal(t, "true", s.Output("same_text"))
		assert.Equal(t, "true", s.Output("same_values"))
		assert.Equal(t, "map:\n    a: 1\nnone: null\nset:\n    - a\n    - b\n", s.Output("collections"))

		token := valueAt(t, s.Attr("talos_gen_config.this", "control_plane_config"), "machine", "token").(string)
		assert.NotContains(t, s.Plan("-destroy"), token)

		s.Write("bad.tf", `output "decoded" { value = local.documents[0].machine.token }
		locals { bad = provider::talos::patch(local.config, [{ machine = { install = { wipe = talos_gen_config.this.secrets } } }]) }`)
		output = s.Fails("plan")
		assert.Contains(t, output, "patches[0]: machine.install.wipe: must be true or false")
		assert.Contains(t, output, "Output refers to sensitive values")
		assert.NotContains(t, output, token)
	})
}
