//go:build e2e

package provider_test

import (
	"testing"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

func TestE2EManifestsReachAPrivateCluster(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		requireManifestsReachAPrivateCluster(t, s.RealPace(), talostest.NewNetwork(t, talostest.RealKubernetes()))
	})
}
