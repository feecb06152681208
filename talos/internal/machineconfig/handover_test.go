package machineconfig

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/machineconfig/talos114"
)

const (
	roleKey    = "node-role.kubernetes.io~1control-plane"
	excludeKey = "node.kubernetes.io~1exclude-from-external-load-balancers"
)

func TestDocumentsStartFromTheGeneratedDefaults(t *testing.T) {
	t.Parallel()
	selector := doc("UnattendedInstallConfig", "provisioning: {diskSelector: {match: disk.size > 1u}}")

	for name, test := range map[string]struct {
		patches []string
		want    values
	}{
		"a deleted taint": {
			[]string{doc("KubeNodeConfig", "labels: {rack: a}, taints: {node-role.kubernetes.io/control-plane: {$patch: delete}}")},
			values{"KubeNodeConfig/taints/" + roleKey: "null", "KubeNodeConfig/labels/" + roleKey: `""`, "KubeNodeConfig/labels/rack": "a", "/machine/nodeLabels": "null"},
		},
		"deleted taints": {
			[]string{doc("KubeNodeConfig", "taints: {$patch: delete}")}, values{"KubeNodeConfig/taints": "null", "KubeNodeConfig/labels/" + excludeKey: `""`},
		},
		"no taints": {[]string{doc("KubeNodeConfig", "taints: {}")}, values{"KubeNodeConfig/taints": "{}", "KubeNodeConfig/labels/" + roleKey: `""`}},
		"a label deleted from the field": {
			[]string{doc("KubeNodeConfig", "labels: {rack: a}"), "machine: {nodeLabels: {node.kubernetes.io/exclude-from-external-load-balancers: {$patch: delete}}}"},
			values{"KubeNodeConfig/labels/" + excludeKey: "null", "KubeNodeConfig/taints/" + roleKey: "NoSchedule", "/machine/nodeLabels": "null"},
		},
		"kube-proxy off": {
			[]string{doc("KubeProxyConfig", "enabled: false")},
			values{"KubeProxyConfig/enabled": "false", "KubeProxyConfig/image": "registry.k8s.io/kube-proxy:v1.34.3", "/cluster/proxy": "null"},
		},
		"one kubelet setting": {
			[]string{doc("KubeletConfig", "config: {maxPods: 200}")},
			values{
				"KubeletConfig/image": "ghcr.io/siderolabs/kubelet:v1.34.3", "KubeletConfig/config/maxPods": "200",
				"KubeletConfig/defaultRuntimeSeccompProfileEnabled": "true", "/machine/kubelet": "null",
			},
		},
		"a disk selector": {
			[]string{selector},
			values{
				"UnattendedInstallConfig/installer/image": "registry.example.com/installer:v1.12.6", "/machine/install": "null",
				"UnattendedInstallConfig/provisioning": "{diskSelector: {match: disk.size > 1u}, wipe: false}",
			},
		},
		"a disk selector and a delete": {
			[]string{"machine: {install: {$patch: delete}}", selector},
			values{"UnattendedInstallConfig/installer/image": "registry.example.com/installer:v1.12.6", "/machine/install": "null"},
		},
		"the install disk": {
			[]string{doc("UnattendedInstallConfig", "reboot: true")}, values{"UnattendedInstallConfig/provisioning/diskSelector/match": `disk.dev_path == "/dev/sda"`},
		},
		"the cluster's name": {
			[]string{doc("KubeClusterConfig", "clusterName: other")},
			values{
				"KubeClusterConfig/endpoint": "https://k8s.example.com:6443", "KubeServiceAccountConfig/issuer/issuerURL": "https://k8s.example.com:6443",
				"/cluster/serviceAccount": "null", "/cluster/controlPlane": "null",
			},
		},
		"the cluster's name and a delete": {
			[]string{doc("KubeClusterConfig", "clusterName: a, endpoint: 'https://k8s.example.com:6443'"), "cluster: {clusterName: {$patch: delete}, controlPlane: {$patch: delete}}"},
			values{"KubeServiceAccountConfig/issuer/issuerURL": "https://k8s.example.com:6443", "/cluster/serviceAccount": "null"},
		},
		"the API server": {
			[]string{doc("KubeAPIServerConfig", "certExtraSANs: [a.example.com]")},
			values{
				"KubeAPIServerConfig/certExtraSANs": "[a.example.com]", "KubeAuthorizerConfig:node/type": "Node", "KubeAuthorizerConfig:rbac/type": "RBAC",
				"KubeAdmissionControlConfig:PodSecurity/configuration/defaults/enforce": "baseline", "KubeAuditPolicyConfig/configuration/kind": "Policy",
				"KubeAuthenticationConfig/configuration/anonymous/conditions/0/path": "/livez", "/cluster/apiServer": "null",
			},
		},
		"the API server without Pod Security": {
			[]string{"cluster: {apiServer: {admissionControl: [{name: PodSecurity, $patch: delete}]}}", doc("KubeAPIServerConfig", "apiPort: 7443")},
			values{"KubeAdmissionControlConfig:PodSecurity": "null", "KubeAuthorizerConfig:rbac/type": "RBAC", "/cluster/apiServer": "null"},
		},
		"authentication, which needs the API server's document": {
			[]string{doc("KubeAuthenticationConfig", "configuration: {jwt: []}")}, values{"KubeAPIServerConfig/image": "registry.k8s.io/kube-apiserver:v1.34.3"},
		},
		"subnets keep Flannel": {
			[]string{doc("KubeNetworkConfig", "podSubnets: [10.42.0.0/16]")},
			values{"KubeNetworkConfig/podSubnets": "[10.42.0.0/16]", "KubeNetworkConfig/serviceSubnets": "[10.96.0.0/12]", "KubeFlannelCNIConfig/backendType": "vxlan"},
		},
		"a setting of Flannel": {
			[]string{doc("KubeFlannelCNIConfig", "extraArgs: [--iface=eth1]")}, values{"KubeFlannelCNIConfig/backendPort": "4789", "KubeNetworkConfig/dnsDomain": "cluster.local"},
		},
		"no Flannel keeps the subnets": {
			[]string{doc("KubeFlannelCNIConfig", "$patch: delete")},
			values{"KubeFlannelCNIConfig": "null", "KubeNetworkConfig/podSubnets": "[10.244.0.0/16]", "/cluster/network": "null"},
		},
		"no KubePrism": {[]string{doc("KubePrismConfig", "$patch: delete")}, values{"KubePrismConfig": "null", "/machine/features/kubePrism": "null"}},
		"no discovery": {[]string{doc("DiscoveryServiceConfig", "name: default, $patch: delete")}, values{"DiscoveryServiceConfig:default": "null", "/cluster/discovery": "null"}},
		"a document that is deleted and given anew": {
			[]string{doc("KubeNodeConfig", "$patch: delete"), doc("KubeNodeConfig", "labels: {rack: a}")}, values{"KubeNodeConfig/labels": "{rack: a}", "KubeNodeConfig/taints": "null"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			result, err := tryGenerate(t, testOptions(v13), ControlPlane, test.patches...)
			require.NoError(t, err)
			assert.Empty(t, result.Warnings)
			requireValues(t, result.Config, test.want)

			// A node's own patches meet a finished config.
			later := mustApply(t, mustGenerate(t, testOptions(v13), ControlPlane).Config, PatchOptions{}, test.patches...)
			assert.Equal(t, result.Config, later.Config)
		})
	}
}

func TestEveryDocumentTakesOverItsFieldsWithNoLoss(t *testing.T) {
	t.Parallel()
	const fields = `
machine:
  kubelet: {extraArgs: {v: "2"}, nodeIP: {validSubnets: [10.0.0.0/8]}, credentialProviderConfig: {kind: CredentialProviderConfig}}
  nodeAnnotations: {a: b}
  baseRuntimeSpecOverrides: {a: b}
  features: {imageCache: {localEnabled: true}}
cluster: {network: {cni: {name: custom, urls: ["https://example.com/cni.yaml"]}}}`
	const controlPlaneFields = `
machine: {controlPlane: {scheduler: {disabled: true}}, features: {kubernetesTalosAPIAccess: {enabled: true, allowedRoles: ["os:reader"]}}}
cluster: {coreDNS: {disabled: true}, allowSchedulingOnControlPlanes: true, controlPlane: {localAPIServerPort: 7443}}`
	names := values{"KubeClusterConfig": "clusterName: demo", "DiscoveryServiceConfig": "name: default", "KubeAdmissionControlConfig": "name: PodSecurity", "KubeAuthorizerConfig": "name: rbac"}

	for _, format := range []Format{{1, 2}, {1, 7}, v13} {
		for role, patches := range map[Role][]string{Worker: {fields}, ControlPlane: {fields, controlPlaneFields}} {
			before := mustGenerate(t, testOptions(format), role, patches...).Config

			var all []string
			for kind, rule := range talos114.Rules {
				if len(rule.Clashes) > 0 && kind != "KubeFlannelCNIConfig" && (role == ControlPlane || !rule.ControlPlaneOnly) && (format == v13 || kind != "KubePrismConfig") {
					all = append(all, documentOf(kind, names[kind]))
				}
			}
			after := mustApply(t, before, PatchOptions{}, all...)
			assert.Empty(t, after.Warnings)

			old, next := mustParse(t, before), mustParse(t, after.Config)
			assert.Empty(t, old.Loses(next))
			assert.Nil(t, old.LosesIssuer(next))
			assert.Equal(t, old.Install(), next.Install())
			assert.Equal(t, old.Trust(), next.Trust())
			requireValues(t, after.Config, values{
				"KubeletConfig/extraArgs": `{v: "2"}`, "KubeNodeConfig/nodeIP/validSubnets": "[10.0.0.0/8]", "KubeNodeConfig/taints": "null",
				"ImageCacheConfig/local/enabled": "true", "KubeFlannelCNIConfig": "null", "/machine/kubelet": "null", "/cluster/ca": "null",
			})
			if role == ControlPlane {
				requireValues(t, after.Config, values{
					"KubeSchedulerConfig/enabled": "false", "KubeCoreDNSConfig/enabled": "false", "KubeAPIServerConfig/apiPort": "7443",
					"KubeExternalManifestConfig:custom-cni-1/url": "https://example.com/cni.yaml", "KubeTalosAPIAccessConfig/allowedRoles": `["os:reader"]`,
				})
			}
		}
	}
}

func TestAFieldThatPatchesDeleteGivesNoDefaults(t *testing.T) {
	t.Parallel()
	o := testOptions(v13)
	o.InstallImage = DefaultInstallImage

	for deletion, document := range (values{
		"cluster: {proxy: {$patch: delete}}":   documentOf("KubeProxyConfig", "enabled: false"),
		"{op: remove, path: /machine/kubelet}": documentOf("KubeletConfig", "config:\n    maxPods: 200\nimage: example.com/kubelet:v1.34.3"),
		"cluster: {network: {$patch: delete}}": documentOf("KubeNetworkConfig", "dnsDomain: a.local"),
		"machine: {install: {$patch: delete}}": documentOf("UnattendedInstallConfig", "provisioning:\n    diskSelector:\n        match: system_disk"),
	}) {
		result, err := tryGenerate(t, o, ControlPlane, document, deletion)
		require.NoError(t, err)
		_, last, _ := strings.Cut(result.Config, "auto: stable\n---\n")
		assert.Equal(t, document, last)
	}
}

func TestAFieldThatPatchesSetStaysOrClashes(t *testing.T) {
	t.Parallel()
	kubelet, withoutFlannel := doc("KubeletConfig", "config: {maxPods: 200}"), doc("KubeFlannelCNIConfig", "$patch: delete")

	_, err := tryGenerate(t, testOptions(v13), Worker, "machine: {kubelet: {extraArgs: {v: 2}}}", kubelet)
	require.ErrorContains(t, err, "beside machine.kubelet; patch only the fields, or only the documents, with machine.kubelet.extraArgs as KubeletConfig.extraArgs")
	_, err = tryGenerate(t, testOptions(v13), Worker, kubelet, "machine: {kubelet: {extraMounts: [{source: /a, destination: /a}]}}")
	require.ErrorContains(t, err, "has no place in it")
	_, err = tryGenerate(t, testOptions(v13), Worker, "machine: {nodeLabels: {a: b}}", kubelet)
	require.NoError(t, err)

	const noCNI = "cluster: {network: {cni: {name: none}}}"
	plain := mustGenerate(t, testOptions(v13), ControlPlane, noCNI).Config
	both := mustGenerate(t, testOptions(v13), ControlPlane, withoutFlannel, noCNI)
	assert.Equal(t, plain, both.Config)
	require.ErrorContains(t, both.Warnings[0], "starting from cluster.network")
	assert.Equal(t, Result{Config: plain}, mustApply(t, plain, PatchOptions{}, withoutFlannel))
	assert.Equal(t, mustGenerate(t, testOptions(v13), Worker), mustGenerate(t, testOptions(v13), Worker, withoutFlannel))
}
