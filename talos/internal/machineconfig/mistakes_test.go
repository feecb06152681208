package machineconfig

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func filesPatch(items ...string) string {
	return "machine: {files: [{" + strings.Join(items, "}, {") + "}]}"
}

func TestMistakesThatTalosAcceptsAreRefused(t *testing.T) {
	t.Parallel()
	const cri = "op: create, path: /etc/cri/conf.d/20-customization.part"
	for _, test := range [][2]string{
		{filesPatch("op: create, path: /srv/SECRET"), "machine.files[0].path: must be under /var"},
		{filesPatch("op: create, path: /variable/a"), "must be under /var"},
		{filesPatch("op: create, path: /var/../etc/a"), "must be under /var"},
		{filesPatch("op: create, path: /opt/a"), "must be under /var"},
		{filesPatch("op: create, path: /etc/kubernetes/manifests/a/b.yaml"), "must be under /var"},
		{filesPatch("op: create, path: /etc/cri/conf.d/21-more.part"), "must be under /var"},
		{"{op: add, path: /machine/files, value: [{op: create, path: /etc/a}]}", "must be under /var"},
		{filesPatch("op: Create, path: /var/a"), "machine.files[0].op: must be create, append or overwrite"},
		{filesPatch("path: /var/a"), "machine.files[0].op: must be create"},
		{filesPatch("op: create, path: /var/a/"), "must name a file"},
		{filesPatch("op: overwrite"), "must name a file"},
		{filesPatch("op: create, path: /var/a", "op: create, path: /var/a/b/c"), "machine.files[1].path: must not use another item's file"},
		{filesPatch("op: create, path: /var/a/b/c", "op: create, path: /var/a"), "machine.files[1].path: must not use another item's file"},
		{filesPatch("op: overwrite, path: /srv/a"), "machine.files[0].path: must be a file that Talos or an extension has"},
		{"machine: {kubelet: {extraConfig: {max-pods: 1}}}", "extraConfig.max-pods: must be written like maxPods"},
		{doc("KubeletConfig", "image: 'a:v1.35.0', config: {MaxPods: 1}"), "KubeletConfig.config.MaxPods: must be written like maxPods"},
		{filesPatch(cri, cri), "machine.files[1]: only one item"},
		{filesPatch(cri + `, content: "[a]\nb = SECRET"`), "must be valid TOML, or the node stops as it boots; look at its line 2"},
		{filesPatch(cri + `, content: "[SECRET]\n[SECRET]"`), "set twice"},
		{`machine: {env: {"": SECRET}}`, "must have a name"},
		{"machine: {disks: [{device: sdb}]}", "machine.disks[0].device: must be a path"},
		{"machine: {kubelet: {extraMounts: [{destination: /var/a}]}}", "needs a source"},
		{"machine: {kubelet: {extraArgs: {cert-dir: SECRET}}}", "machine.kubelet.extraArgs.cert-dir: Talos sets this flag itself"},
		{"machine: {kubelet: {extraArgs: {--max-pods: 1}}}", "without its leading dashes"},
		{"cluster: {etcd: {extraArgs: {listen-client-urls: SECRET}}}", "cluster.etcd.extraArgs.listen-client-urls: Talos sets"},
		{"cluster: {apiServer: {extraArgs: {encryption-provider-config: SECRET}}}", "Talos sets"},
		{"cluster: {network: {podSubnets: ['10.244.0.0/16,fd00::/64']}}", "cluster.network.podSubnets[0]: must be one subnet"},
		{doc("KubeProxyConfig", "extraArgs: {config: SECRET}"), "KubeProxyConfig.extraArgs.config: Talos sets"},
		{doc("KubeAPIServerConfig", "extraArgs: {authentication-config: SECRET}"), "KubeAPIServerConfig.extraArgs.authentication-config: Talos sets"},
		{doc("KubeAPIServerConfig", "extraArgs: {tls-min-version: SECRET}"), "KubeAPIServerConfig.extraArgs.tls-min-version: Talos sets"},
		{"cluster: {apiServer: {extraVolumes: [{hostPath: /var/SECRET}]}}", "extraVolumes[0]: needs a hostPath and a mountPath"},
		{"cluster: {etcd: {image: 'u:SECRET@example.com/etcd'}}", "cluster.etcd.image: is not an image reference"},
		{doc("KubeletConfig", "image: 'example.com/Kubelet:v1.34.3'"), "KubeletConfig.image: is not an image reference"},
		{"machine: {kubelet: {extraConfig: {maxPods: '250'}}}", "extraConfig.maxPods: must be a whole number"},
		{"machine: {kubelet: {extraConfig: {systemReserved: {cpu: 1}}}}", "systemReserved: must be a map whose values are text"},
		{doc("KubeletConfig", "config: {featureGates: {A: 'true'}}"), "KubeletConfig.config.featureGates: must be a map of true or false"},
		{doc("KubeletConfig", "config: {imageMaximumGCAge: 7d}"), "must be a duration"},
		{"machine: {kubelet: {extraArgs: {node-labels: 'a=b,node-role.kubernetes.io/db=x'}}}", "a label that a kubelet may not set"},
		{"machine: {network: {nameservers: ['192.0.2.1:53']}}", "nameservers[0]: must be one IP address"},
		{"machine: {network: {interfaces: [{interface: a, vlans: [{vlanId: 1, routes: [{gateway: SECRET}]}]}]}}", "routes[0].gateway: must be one IP address"},
		{doc("KubeNodeConfig", "labels: {'a b': c}"), "invalid machine node labels"},

		{"machine: {install: {disk: '${SECRET}'}}", "machine.install.disk: holds an unrendered"},
		{"machine: {install: {disk: $DISK}}", "machine.install.disk: holds an unrendered"},
		{"machine: {install: {image: 'a:{{ .SECRET }}'}}", "machine.install.image: holds an unrendered"},
		{"machine: {token: '${SECRET}'}", "machine.token: holds an unrendered"},
		{"machine: {certSANs: [a, 'api.${SECRET}']}", "machine.certSANs[1]: holds an unrendered"},
		{"machine: {sysctls: {'net.${SECRET}': 1}}", "machine.sysctls: a key holds an unrendered"},
		{"machine: {kubelet: {extraArgs: {a: ['%{ if SECRET }']}}}", "machine.kubelet.extraArgs.a[0]: holds an unrendered"},
		{"machine: {kubelet: {extraConfig: {a: {b: '${SECRET}'}}}}", "machine.kubelet.extraConfig.a.b: holds an unrendered"},
		{filesPatch("op: create, path: '${SECRET}/a'"), "machine.files[0].path: holds an unrendered"},
		{"cluster: {extraManifests: ['https://a/${SECRET}']}", "cluster.extraManifests[0]: holds an unrendered"},
		{doc("RegistryMirrorConfig", "name: a, endpoints: [{url: 'https://a/${SECRET}'}]"), "endpoints[0].url: holds an unrendered"},
		{doc("LinkConfig", "name: '${SECRET}'"), "name: holds an unrendered"},
		{doc("LinkAliasConfig", `name: a, selector: {match: 'mac(link.permanent_addr) == "${SECRET}"'}`), "selector.match: holds an unrendered"},
		{"machine: {sysctls: {$$patch: delete}}", "machine.sysctls: its $$patch is escaped"},
		{"machine: {nodeLabels: {$$patch: delete}}", "machine.nodeLabels: its $$patch is escaped"},
		{"machine: {pods: [{$$patch: delete}]}", "machine.pods[0]: its $$patch is escaped"},
	} {
		_, err := tryGenerate(t, testOptions(v12), ControlPlane, "debug: true", strings.ReplaceAll(test[0], "SECRET", marker), "debug: false")
		var problem Problem
		if assert.ErrorAs(t, err, &problem, test[0]) {
			assert.Equal(t, "config_patch[1]", problem.Argument, test[0])
			assert.ErrorContains(t, err, test[1])
			assert.NotContains(t, err.Error(), marker)
		}
	}
}

func TestWhatOnlyLooksLikeAMistakePasses(t *testing.T) {
	t.Parallel()
	for patch, warning := range (values{
		filesPatch("op: create, path: /etc/kubernetes/manifests/a.yaml"):                                                               "",
		filesPatch(`op: overwrite, path: /etc/cri/conf.d/20-customization.part, content: "a = 1"`):                                     "",
		filesPatch("op: overwrite, path: /etc/nfsmount.conf"):                                                                          "",
		filesPatch("op: create, path: /var/a/b, content: '${HOME}'", "op: append, path: /var/a/b"):                                     "",
		"machine: {env: {A: '${B}'}, pods: [{a: '${B}'}], udev: {rules: ['RUN=\"${A}\"']}}":                                            "",
		"machine: {install: {extraKernelArgs: ['talos.config=https://a?u=${uuid}']}}":                                                  "",
		"machine: {registries: {config: {a: {auth: {username: robot$A, password: 'a${b'}}}}}":                                          "",
		"cluster: {inlineManifests: [{name: a, contents: '{{ .a }}'}]}":                                                                "",
		"cluster: {apiServer: {extraArgs: {advertise-address: $(POD_IP)}}}":                                                            "",
		doc("ExtensionServiceConfig", "name: a, environment: ['A=${B}']"):                                                              "",
		"machine: {kubelet: {extraConfig: {maxPods: 2.5e2, systemReserved: {cpu: '1'}, imageMaximumGCAge: 168h, laterKey: 1}}}":        "",
		"machine: {kubelet: {extraArgs: {node-labels: 'node.kubernetes.io/db=x,topology.kubernetes.io/zone=a'}}}":                      "",
		"machine: {nodeLabels: {node-role.kubernetes.io/db: ''}, nodeTaints: {a: NoSchedule}}":                                         "",
		"machine: {network: {interfaces: [{interface: a, vlans: [{vlanId: 1, routes: [{network: 0.0.0.0/0, gateway: 192.0.2.1}]}]}]}}": "",
		"machine: {network: {interfaces: [{interface: lo, addresses: [10.96.0.9/32]}]}}":                                               "",
		"cluster: {apiServer: {extraVolumes: [{hostPath: /var/a, mountPath: /a}]}}":                                                    "",
		doc("LinkConfig", "name: a, addresses: [{address: 10.244.0.9/24}]"):                                                            "podSubnets[0]: this subnet holds a static address",
		filesPatch("op: append, path: /etc/a.conf"):                                                                                    "machine.files[0].path: must be a file that Talos or an extension has",
		filesPatch("op: append, path: /var/a"):                                                                                         "machine.files[0].op: needs the file to exist",
		"machine: {disks: [{device: /dev/sdb, partitions: [{mountpoint: /data}]}]}":                                                    "mountpoint: must be under /var or exist",
		"machine: {registries: {config: {a: {auth: {password: '${password}'}}}}}":                                                      "password: looks like an unrendered",
	}) {
		warnings := mustGenerate(t, testOptions(v12), ControlPlane, patch).Warnings
		if warning == "" {
			assert.Empty(t, warnings, patch)
		} else if assert.Len(t, warnings, 1, patch) {
			assert.Contains(t, warnings[0].Message, warning)
		}
	}
}

func TestAMistakeIsAWarningUntilItsInputIsEdited(t *testing.T) {
	t.Parallel()
	const want = "machine.files[0].path: must be under /var"
	valid := mustGenerate(t, testOptions(v12), Worker).Config
	patches, err := readPatches(filesPatch("op: create, path: /etc/a"), "debug: true")
	require.NoError(t, err)
	old, err := ApplyPatches(valid, patches, PatchOptions{Tolerant: true})
	require.NoError(t, err)
	require.Len(t, old.Warnings, 1)
	require.ErrorContains(t, mustParse(t, old.Config).Mistakes("config")[0], "config: "+want)

	_, err = ApplyPatches(valid, patches, PatchOptions{Previous: old.Config})
	require.ErrorContains(t, err, "config_patch[0]: "+want, "the patch was edited")
	patches[0].Tolerant = true
	kept, err := ApplyPatches(valid, patches, PatchOptions{Previous: old.Config})
	require.NoError(t, err)
	require.ErrorContains(t, kept.Warnings[0], "config_patch[0]: "+want)

	_, err = ApplyPatches(old.Config, nil, PatchOptions{Previous: valid})
	require.ErrorContains(t, err, "config: "+want, "the config is new")
	require.ErrorContains(t, mustApply(t, old.Config, PatchOptions{Previous: old.Config}, "debug: false").Warnings[0], "config: "+want)
	require.Empty(t, mustApply(t, old.Config, PatchOptions{Checked: true}, "debug: false").Warnings)
}

func TestAWorkerIsWarnedOfWhatItMayNotSetOnItsNode(t *testing.T) {
	t.Parallel()
	for patch, warning := range (values{
		"machine: {nodeLabels: {node-role.kubernetes.io/db: ''}}":                                                                      "is a label that a worker may not give itself",
		doc("KubeNodeConfig", "labels: {kubernetes.io/role: db}"):                                                                      "is a label that a worker may not give itself",
		doc("KubeNodeConfig", "taints: {a: NoSchedule}"):                                                                               "may not change its own taints",
		"machine: {nodeLabels: {topology.kubernetes.io/zone: a, a.node.kubernetes.io/b: c, kubernetes.io.example.com/a: b, role: db}}": "",
		"machine: {nodeTaints: {a: NoSchedule}, kubelet: {extraConfig: {registerWithTaints: [{key: a, effect: NoSchedule}]}}}":         "",
	}) {
		result, err := tryGenerate(t, testOptions(v13), Worker, patch)
		require.NoError(t, err)
		if warning == "" {
			assert.Empty(t, result.Warnings, patch)
		} else if assert.Len(t, result.Warnings, 1, patch) {
			assert.Contains(t, result.Warnings[0].Message, warning)
		}
	}
}
