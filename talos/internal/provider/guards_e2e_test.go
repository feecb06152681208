//go:build e2e

package provider_test

import (
	"testing"
	"time"

	"terraform-provider-talos/internal/testcli"
	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

func TestE2ERealAPIServerGatesAStoragePool(t *testing.T) {
	f := newFleet(t, acctest.New(t, testcli.Names()[0]), asForEach, 1, 0, talostest.RealKubernetes())
	rollStorageCluster(t, f.with(asForEach, workerRole, 6, talostest.NodeOptions{RebootTime: 2 * time.Second}))
}
