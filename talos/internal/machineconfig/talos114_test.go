package machineconfig

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/machineconfig/talos114test"
)

func documentOf(kind, body string) string {
	return "apiVersion: v1alpha1\nkind: " + kind + "\n" + body + "\n"
}

// bothLayouts gives one config as this provider writes it, and as talosctl 1.14 does.
func bothLayouts(t *testing.T, role Role) (classic, newer string) {
	classic = mustGenerate(t, testOptions(v13), role).Config
	return classic, talos114test.Rewrite(t, classic)
}

func tryApply(t *testing.T, config string, allowed []string, texts ...string) (Result, error) {
	patches, err := readPatches(texts...)
	require.NoError(t, err)
	return ApplyPatches(config, patches, PatchOptions{AllowUnknownKinds: allowed})
}

func TestEitherLayoutReadsTheSame(t *testing.T) {
	for _, role := range []Role{ControlPlane, Worker} {
		classicText, newerText := bothLayouts(t, role)
		classic, newer := mustParse(t, classicText), mustParse(t, newerText)
		read := func(c *Config) []string {
			endpoint, ca := c.Kubernetes()
			apiServer, kubelet := c.KubernetesVersions()
			return []string{string(c.Role()), endpoint, ca, apiServer, kubelet, c.MachineCA(), c.Install().Disk, c.Install().Image}
		}
		assert.Equal(t, read(classic), read(newer))
		assert.Empty(t, classic.Loses(newer))
		assert.Empty(t, newer.Loses(classic))
		assert.Equal(t, Result{Config: newerText}, mustApply(t, newerText, PatchOptions{}))

		patched := mustApply(t, newerText, PatchOptions{}, "machine: {certSANs: [a.example.com]}")
		assert.Equal(t, []string{"machine.certSANs"}, newer.ChangedPaths(mustParse(t, patched.Config)))
	}
}

func TestSecretsAndOptionsOfTheNewLayout(t *testing.T) {
	classic, newer := bothLayouts(t, ControlPlane)
	assert.Equal(t, testOptions(v13), mustParse(t, newer).Options())

	secrets, err := ParseSecrets(newer)
	require.NoError(t, err)
	again, err := Generate(testOptions(v13), secrets, ControlPlane, nil, PatchOptions{})
	require.NoError(t, err)
	assert.Equal(t, classic, again.Config)

	_, err = ParseSecrets(strings.Replace(newer, "name: key2", "name: mine", 1))
	require.ErrorContains(t, err, "could not read the cluster's Secrets")

	_, worker := bothLayouts(t, Worker)
	_, err = ParseSecrets(worker)
	require.ErrorContains(t, err, "a worker's config")
}

func TestLossesInTheNewLayout(t *testing.T) {
	classic, newer := bothLayouts(t, ControlPlane)
	renamed := strings.Replace(newer, "name: key2", "name: mine", 1)
	rotating := strings.Replace(newer, "keys: [", "keys: [{name: key3, secret: bmV3}, ", 1)
	rotated := regexp.MustCompile(`, \{name: key2.*?\}`).ReplaceAllString(rotating, "")
	foreign, err := NewSecrets(Format{1, 6})
	require.NoError(t, err)
	other, err := Generate(testOptions(v13), withSecret(foreign, secretboxKey, testSecrets(t).value(secretboxKey)), ControlPlane, nil, PatchOptions{})
	require.NoError(t, err)

	documentKey := []string{"encryption key in KubeEtcdEncryptionConfig"}
	for name, test := range map[string]struct {
		from, to string
		lost     []string
	}{
		"the field's key under another name": {classic, renamed, []string{"secretbox encryption key"}},
		"a renamed key":                      {newer, renamed, documentKey},
		"back to fields that lack a key":     {rotating, classic, documentKey},
		"a rotation begins":                  {newer, rotating, nil},
		"a rotation ends":                    {rotating, rotated, nil},
		"a rotation in one step":             {newer, rotated, documentKey},
		"another cluster":                    {newer, talos114test.Rewrite(t, other.Config), []string{"Talos CA", "Kubernetes CA", "etcd CA"}},
	} {
		assert.Equal(t, test.lost, mustParse(t, test.from).Loses(mustParse(t, test.to)), name)
	}
}

func TestNewDocumentsAreChecked(t *testing.T) {
	classic, _ := bothLayouts(t, Worker)
	const volume = "name: data\nprovisioning: {diskSelector: {match: '!system_disk'}, minSize: 1GiB}\n"
	for _, test := range []struct{ kind, body, refusal string }{
		{"SysctlConfig", "params: {vm.swappiness: 10}", ""},
		{"VolumeConfig", "name: ETCD\nprovisioning: {maxSize: 8GiB}\ntrim: {interval: 24h}", ""},
		{"UserVolumeConfig", volume + "filesystem: {type: btrfs}\nscrub: {enabled: true}", ""},
		{"TimeSyncConfig", "ntp: {servers: [time.example.com], useNTS: true}", ""},
		{"SysctlConfg", "params: {}", "the nearest known kind is SysctlConfig"},
		{"SysctlConfig", "parms: {}", "did you mean params?"},
		{"TimeSyncConfig", "ntp: {useNST: true}", "did you mean useNTS?"},
		{"FilesystemTrimConfig", "interval: hunter2", "must be a duration"},
		{"VolumeConfig", "name: ECTD", "Talos 1.14 also takes ETCD"},
		{"VolumeConfig", "name: ETCD\nprovisioning: {minSize: 2GiB, maxSize: 1GiB}", "min size is greater than max size"},
		{"KernelModuleConfig", "parameters: [a]", "KernelModuleConfig.name: Talos requires this key"},
		{"KubeAuthenticationConfig", "configuration: {jwt: []}", "only control plane machines"},
	} {
		result, err := tryApply(t, classic, nil, documentOf(test.kind, test.body))
		if test.refusal != "" {
			require.ErrorContains(t, err, test.refusal)
			assert.NotContains(t, err.Error(), "hunter2")
			continue
		}
		require.NoError(t, err, test.kind)
		assert.Empty(t, mustParse(t, classic+"---\n"+documentOf(test.kind, test.body)).ChangedPaths(mustParse(t, result.Config)))
	}
}

func TestListedKindsKeepLaterKeys(t *testing.T) {
	classic, _ := bothLayouts(t, Worker)
	for _, kind := range []string{"SysctlConfig", "TimeSyncConfig"} {
		document := documentOf(kind, "later: true")
		result, err := tryApply(t, classic, []string{kind}, document)
		require.NoError(t, err)
		assert.Contains(t, result.Config, "later: true")

		_, err = tryApply(t, result.Config, []string{kind})
		require.NoError(t, err)
		_, err = tryApply(t, result.Config, []string{"OtherConfig"})
		require.ErrorContains(t, err, kind+".later")
	}
}

// Releases that passed these kinds through unchecked wrote them so, and a config may be a server's user data.
func TestNewKindsAreWrittenAsGiven(t *testing.T) {
	classic, _ := bothLayouts(t, Worker)
	const document = "kind: FilesystemTrimConfig\ninterval: 168h\napiVersion: v1alpha1\n"
	config := mustApply(t, classic, PatchOptions{}, document).Config
	assert.Equal(t, classic+"---\n"+document, config)
}

// These are what release 0.4.0, to which the kinds were unknown, put in state.
func TestNewKindsKeepTheirDigests(t *testing.T) {
	config := mustParse(t, "machine: {token: abc.def}\n---\n"+documentOf("SysctlConfig", "params: {b: 1, a: x}")+
		"---\n"+documentOf("KubeletConfig", "config: {}")+"---\n"+documentOf("FilesystemTrimConfig", "interval: 24h"))
	stored := map[string]string{
		"FilesystemTrimConfig.interval": "digest:8e1741d6a0",
		"KubeletConfig.config":          "digest:8ff6ef4c51",
		"SysctlConfig.params":           "digest:15ce200ce4",
		"machine.token":                 "digest:ac2ddca1d2",
	}
	assert.Equal(t, "690bdb65cd15928c", config.Fingerprint())
	assert.Equal(t, stored, config.Summarise(View{Stored: stored}))
}

func TestSmallDefaultsGiveWayToDocuments(t *testing.T) {
	const role = "node-role.kubernetes.io/control-plane"
	for _, format := range []Format{v11, v13} {
		for _, test := range []struct{ kind, body, gone, kept string }{
			{"KubePrismConfig", "tlsServerName: api.example.com", "kubePrism:", "port: 7445"},
			{"ResolverConfig", "hostDNS: {resolveMemberNames: true}", "        hostDNS:", "forwardKubeDNSToHost: true"},
			{"ResolverConfig", "hostDNS: {enabled: false}", "forwardKubeDNSToHost", "enabled: false"},
			{"DiscoveryServiceConfig", "name: own\nendpoint: https://discovery.example.com", "discovery:", "name: own"},
			{"KubeAuditPolicyConfig", "configuration: {kind: Policy}", "auditPolicy:", "kind: Policy"},
			{"KubeNodeConfig", "labels: {rack: a}", "nodeLabels:", role + ": NoSchedule"},
			{"KubeNodeConfig", "taints: {}", "NoSchedule", "exclude-from-external-load-balancers"},
		} {
			result, err := tryGenerate(t, testOptions(format), ControlPlane, documentOf(test.kind, test.body))
			require.NoError(t, err, test.kind)
			assert.NotContains(t, result.Config, test.gone)
			assert.Contains(t, result.Config, test.kept)
		}
	}

	_, err := tryGenerate(t, testOptions(v13), Worker, "machine: {features: {kubePrism: {port: 7445}}}", documentOf("KubePrismConfig", "port: 7446"))
	require.ErrorContains(t, err, "config_patch[1]: KubePrismConfig: Talos refuses this document beside machine.features.kubePrism")
}

func TestWarningsAbout114(t *testing.T) {
	classic, newer := bothLayouts(t, ControlPlane)
	withoutFlannel := documentOf("KubeFlannelCNIConfig", "$patch: delete")
	for _, test := range []struct{ config, patch, warning string }{
		{classic, withoutFlannel, ""},
		{newer, withoutFlannel, ""},
		{classic, "machine: {install: {image: 'ghcr.io/siderolabs/installer:v1.14.1'}}", "is not published"},
		{classic, "machine: {install: {image: 'ghcr.io/siderolabs/installer:v1.13.1'}}", ""},
		{newer, documentOf("UnattendedInstallConfig", "installer: {image: 'ghcr.io/siderolabs/installer:v1.15.0'}"), "is not published"},
		{newer, documentOf("KubeServiceAccountConfig", "issuer: {privateKey: other}"), "replaces or drops the service account key"},
	} {
		warnings := mustApply(t, test.config, PatchOptions{}, test.patch).Warnings
		if test.warning == "" {
			assert.Empty(t, warnings)
		} else if assert.Len(t, warnings, 1, test.patch) {
			assert.Contains(t, warnings[0].Message, test.warning)
		}
	}
}

func TestBootOnlyChanges(t *testing.T) {
	const encrypted = "name: data\nprovisioning: {diskSelector: {match: '!system_disk'}, minSize: 1GiB}\nencryption: {provider: luks2, keys: [{slot: 0, nodeID: {}}]}"
	_, base := bothLayouts(t, ControlPlane)
	base = mustApply(t, base, PatchOptions{}, documentOf("KernelModuleConfig", "name: nbd"), documentOf("UserVolumeConfig", encrypted)).Config
	for patch, want := range map[string][]string{
		"machine: {env: {A: b}, sysctls: {a: b}}":                                      {"machine.env.A"},
		"cluster: {etcd: {extraArgs: {a: b}}}":                                         {"cluster.etcd.extraArgs.a"},
		documentOf("SecurityProfileConfig", "$patch: delete"):                          {"SecurityProfileConfig.workloadIsolation"},
		documentOf("CRICustomizationConfig", "name: a\ncontent: a = 1"):                {},
		filesPatch("op: create, path: " + criCustomization):                            {},
		filesPatch("op: create, path: /var/a"):                                         {"machine.files[0].op", "machine.files[0].path"},
		documentOf("KernelModuleConfig", "name: drbd"):                                 {},
		documentOf("KernelModuleConfig", "name: nbd\n$patch: delete"):                  {"KernelModuleConfig/nbd"},
		documentOf("KernelModuleConfig", "name: nbd\nparameters: [a=1]"):               {"KernelModuleConfig/nbd", "KernelModuleConfig/nbd.parameters"},
		documentOf("UserVolumeConfig", strings.Replace(encrypted, "data", "other", 1)): {},
		documentOf("UserVolumeConfig", "name: data\nencryption: {keys: [{slot: 1, tpm: {}}]}"): {
			"UserVolumeConfig/data.encryption.keys[1].slot", "UserVolumeConfig/data.encryption.keys[1].tpm",
		},
	} {
		assert.Equal(t, want, mustParse(t, base).BootOnlyChanges(mustParse(t, mustApply(t, base, PatchOptions{}, patch).Config)), patch)
	}
}

func TestKubeletImageInTheNewLayout(t *testing.T) {
	_, newer := bothLayouts(t, ControlPlane)
	upgraded := mustParse(t, strings.ReplaceAll(newer, "v1.34.3", "v1.35.0"))
	held, err := upgraded.WithKubeletImageOf(mustParse(t, newer))
	require.NoError(t, err)
	assert.Equal(t, []string{"KubeletConfig.image"}, upgraded.ChangedPaths(mustParse(t, held)))
}

func TestSummaryOfTheNewLayoutShowsNoKey(t *testing.T) {
	_, newer := bothLayouts(t, ControlPlane)
	config := mustParse(t, mustApply(t, newer, PatchOptions{},
		documentOf("KubeExternalManifestConfig", "name: a\nurl: https://example.com/hunter2\nheaders: {Authorization: hunter2}"),
		documentOf("KubeInlineManifestConfig", "name: a\nmanifest: hunter2"),
		documentOf("ContainerConfig", "name: a\nimage: example.com/a:v1\nenvironment: [A=hunter2]\nargs: [hunter2]"),
		documentOf("EtcFileConfig", "name: a\ncontents: hunter2"),
		documentOf("KubeAPIServerConfig", "env: {A: hunter2}\nextraArgs: {oidc-client-secret: hunter2}"),
		documentOf("SysctlConfig", "params: {vm.swappiness: 10}")).Config)

	summary := config.Summary()
	assert.NotContains(t, fmt.Sprint(summary), "hunter2")
	assert.Subset(t, summary, map[string]string{
		"KubeClusterConfig.endpoint": "https://k8s.example.com:6443", "KubeletConfig.image": "ghcr.io/siderolabs/kubelet:v1.34.3",
		"KubeNetworkConfig.podSubnets": "10.244.0.0/16", "SysctlConfig.params": `{"vm.swappiness":10}`,
	})

	everything, err := ParseVisibility([]string{"*"}, nil)
	require.NoError(t, err)
	revealed := fmt.Sprint(config.Summarise(View{Visibility: everything}))
	assert.Contains(t, revealed, "hunter2")
	assert.NotContains(t, revealed, "BEGIN")
	for _, which := range []secret{clusterSecret, secretboxKey, trustdToken, bootstrapToken} {
		assert.NotContains(t, revealed, testSecrets(t).value(which))
	}
}
