package provider_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

func TestANodesStepsAreLoggedAtInfo(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		n := talostest.NewNetwork(t).Add(talostest.NodeOptions{})
		s.AsProcess().Setenv("TF_LOG_PROVIDER", "info")
		s.Config(genConfigHCL(offlineEndpoint, givenSecrets(s, freshSecrets(t)), nodeBlock(n, "controlplane", "insecure = true")))

		output := s.Apply()
		assert.Regexp(t, `\[INFO\] .*: node `+n.Address()+`: .*install`, output)
		assert.NotContains(t, output, "PRIVATE KEY")
	})
}
