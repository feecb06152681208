package machineconfig_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/machineconfig"
)

func withComponents(t *testing.T, role, version string) *machineconfig.Config {
	t.Helper()
	config, err := machineconfig.Parse(fmt.Sprintf(`version: v1alpha1
machine:
  type: %s
  kubelet:
    image: kubelet:v%[2]s-slim
    extraArgs: {cloud-provider: external, pod-infra-container-image: hunter2}
    extraConfig: {featureGates: {SizeMemoryBackedVolumes: true, UserNamespacesHostNetworkSupport: true}}
cluster:
  apiServer:
    image: apiserver:v%[2]s
    extraArgs: {cloud-provider: external, feature-gates: "CPUManagerPolicyOptions=true, AppArmor=true"}
  scheduler: {image: "scheduler:latest", extraArgs: {feature-gates: AppArmor=true}}
  extraManifests: ["https://example.com/a.yaml"]
  inlineManifests: [{name: b, contents: text}]
---
apiVersion: v1alpha1
kind: KubeControllerManagerConfig
image: manager:v%[2]s
extraArgs: {feature-gates: [A=true, ElasticIndexedJob=true]}
---
{apiVersion: v1alpha1, kind: KubeInlineManifestConfig, name: c, manifest: more}
`, role, version))
	require.NoError(t, err)
	return config
}

func TestRemovedArgumentsGoByEachComponentsVersion(t *testing.T) {
	t.Parallel()
	all := []string{
		"cluster.apiServer.extraArgs has the flag cloud-provider, which Kubernetes 1.33 removed",
		"cluster.apiServer.extraArgs has the feature gate AppArmor, which Kubernetes 1.33 removed",
		"KubeControllerManagerConfig.extraArgs has the feature gate ElasticIndexedJob, which Kubernetes 1.34 removed",
		"machine.kubelet.extraArgs has the flag pod-infra-container-image, which Kubernetes 1.35 removed",
		"machine.kubelet.extraConfig has the feature gate SizeMemoryBackedVolumes, which Kubernetes 1.35 removed",
	}
	assert.Empty(t, withComponents(t, "controlplane", "1.32.9").RemovedArguments())
	assert.Equal(t, all[:2], withComponents(t, "controlplane", "1.33.0").RemovedArguments())
	assert.Equal(t, all, withComponents(t, "controlplane", "1.36.3").RemovedArguments())
	assert.Equal(t, all[3:], withComponents(t, "worker", "1.35.0-rc.1").RemovedArguments())

	for gate, removed := range map[string]bool{"PodIndexLabel": true, "LoadBalancerIPMode": true, "SidecarContainers": false} {
		config, err := machineconfig.Parse("machine: {kubelet: {image: 'a:v1.35.0', extraArgs: {feature-gates: " + gate + "=true}}}")
		require.NoError(t, err)
		assert.Equal(t, removed, len(config.RemovedArguments()) == 1, gate)
	}
}

func TestUpgradedImagesAndUserManifests(t *testing.T) {
	t.Parallel()
	old := withComponents(t, "controlplane", "1.34.3")
	assert.Empty(t, old.UpgradedImages(old))
	assert.Equal(t, []machineconfig.ComponentImage{
		{Component: machineconfig.APIServer, Image: "apiserver:v1.35.2"},
		{Component: machineconfig.ControllerManager, Image: "manager:v1.35.2"},
		{Component: machineconfig.Kubelet, Image: "kubelet:v1.35.2-slim"},
	}, old.UpgradedImages(withComponents(t, "controlplane", "1.35.2")))
	assert.Equal(t, []machineconfig.UserManifest{
		{ID: "99-https://example.com/a.yaml", URL: "https://example.com/a.yaml"}, {ID: "99-b", Inline: "text"}, {ID: "99-c", Inline: "more"},
	}, old.UserManifests())
	assert.Empty(t, withComponents(t, "worker", "1.34.3").UserManifests())
}
