package provider_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"terraform-provider-talos/talos/internal/acctest"
)

func TestDataSourcesRefuseMissingArgumentsAndGivenOutputs(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		s.Config(`data "talos_machineconfig_patch" "this" {
		  config         = null
		  patched_config = "mine"
		}`)

		output := s.Fails("plan")
		assert.Contains(t, output, `The argument "config" is required`)
		assert.Contains(t, output, `configure a value for "patched_config"`)
	})
}

func TestMachineconfigPatchGivesBackItsArguments(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		const source = "data.talos_machineconfig_patch.this"

		worker := newExistingCluster(t, offlineEndpoint).worker
		s.Config(`data "talos_machineconfig_patch" "this" {
		  config       = %s
		  config_patch = [null, "# nothing"]
		}`, acctest.Quote(worker))
		s.Apply()
		s.PlanEmpty()

		assert.Equal(t, worker, s.Attr(source, "config"))
		assert.Equal(t, worker, s.Attr(source, "patched_config"))
		assert.JSONEq(t, `[null, "# nothing"]`, s.Attr(source, "config_patch"))
	})
}
