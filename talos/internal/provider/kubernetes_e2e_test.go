//go:build e2e

package provider_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"terraform-provider-talos/internal/testcli"
	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

func TestE2EManifestsReachAPrivateCluster(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		requireManifestsReachAPrivateCluster(t, s.RealPace(), talostest.NewNetwork(t, talostest.RealKubernetes()))
	})
}

func TestE2EASyncRemovesAFieldThatAnOldTalosCreated(t *testing.T) {
	f := newFleet(t, acctest.New(t, testcli.Names()[0]), asNodeBlocks, 1, 0, talostest.RealKubernetes()).up()
	kubeconfig := f.Attr(bootstrap, "raw")

	// Talos 1.12 makes its objects with a plain create.
	kubectl(t, kubeconfig, "create", "configmap", "own", "--field-manager=talos", "--from-literal=stays=a", "--from-literal=goes=b")
	kubectl(t, kubeconfig, "label", "configmap", "own", "by=hand")

	f.config = "sync_manifests = true"
	f.machines[0].patch = `{ cluster = { inlineManifests = [{ name = "own", contents = "{apiVersion: v1, kind: ConfigMap, metadata: {name: own}, data: {stays: a}}" }] } }`
	f.write()
	f.Apply()
	assert.Equal(t, `{"stays":"a"} {"by":"hand"}`, kubectl(t, kubeconfig, "get", "configmap", "own", "--output=jsonpath={.data} {.metadata.labels}"))
}
