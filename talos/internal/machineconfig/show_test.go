package machineconfig

import (
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/machineconfig/schema"
)

const keyedConfig = "cluster: {secret: a}\n"

func TestSummaryShowsWhatIsHarmlessByItsPlace(t *testing.T) {
	t.Parallel()
	summary := mustParse(t, mustGenerate(t, testOptions(v13), ControlPlane, `
machine:
  sysctls: {net.ipv4.tcp_rmem: 4096 87380 33554432, net.core.default_qdisc: fq}
  nodeLabels: {example.com/rack: r1}
  nodeTaints: {dedicated: "db:NoSchedule"}
  files: [{op: create, path: /var/motd, content: hello}]
  install: {diskSelector: {model: Samsung SSD*, size: ">= 1TB"}, extraKernelArgs: [net.ifnames=0, "console=ttyS0,115200", quiet]}
  kubelet:
    extraMounts: [{destination: /var/a, type: bind, source: /var/b, options: [bind, rshared]}]
    extraArgs: {max-pods: 180, rotate-server-certificates: true, cloud-provider: external, feature-gates: "A=true,B=false"}
    extraConfig: {imageMaximumGCAge: 168h, evictionHard: {memory.available: 5%}}
  network:
    interfaces: [{interface: bond0, bond: {mode: 802.3ad, interfaces: [eth0, eth1]}, vlans: [{vlanId: 7, addresses: [192.0.2.7/24]}]}]
cluster:
  etcd: {extraArgs: {listen-metrics-urls: "http://0.0.0.0:2381"}}
  apiServer: {extraArgs: {service-account-max-token-expiration: 24h}}`,
		doc("NetworkRuleConfig", "name: a, portSelector: {protocol: tcp, ports: [22, 80-81]}, ingress: [{subnet: 192.0.2.0/24}]"),
		doc("UserVolumeConfig", `name: a, provisioning: {minSize: 1GiB, diskSelector: {match: 'disk.transport == "nvme"'}}`),
	).Config).Summary()

	for path, want := range (values{
		"machine.sysctls.net.ipv4.tcp_rmem":                                "4096 87380 33554432",
		"machine.sysctls.net.core.default_qdisc":                           "fq",
		"machine.nodeLabels.example.com/rack":                              "r1",
		"machine.nodeTaints.dedicated":                                     "db:NoSchedule",
		"machine.files[0].path":                                            "/var/motd",
		"machine.files[0].op":                                              "create",
		"machine.install.diskSelector.model":                               "Samsung SSD*",
		"machine.install.diskSelector.size":                                ">= 1TB",
		"machine.install.extraKernelArgs":                                  `["net.ifnames=0","console=ttyS0,115200","quiet"]`,
		"machine.kubelet.extraMounts[0].options":                           "bind, rshared",
		"machine.kubelet.extraArgs.max-pods":                               "180",
		"machine.kubelet.extraArgs.rotate-server-certificates":             "true",
		"machine.kubelet.extraArgs.cloud-provider":                         "external",
		"machine.kubelet.extraArgs.feature-gates":                          "A=true,B=false",
		"machine.kubelet.extraConfig.imageMaximumGCAge":                    "168h",
		"machine.kubelet.extraConfig.evictionHard":                         `{"memory.available":"5%"}`,
		"machine.network.interfaces[0].bond.mode":                          "802.3ad",
		"machine.network.interfaces[0].bond.interfaces":                    "eth0, eth1",
		"machine.network.interfaces[0].vlans[0].addresses":                 "192.0.2.7/24",
		"cluster.etcd.extraArgs.listen-metrics-urls":                       "http://0.0.0.0:2381",
		"cluster.apiServer.extraArgs.service-account-max-token-expiration": "24h",
		"NetworkRuleConfig/a.portSelector.ports":                           "22, 80-81",
		"NetworkRuleConfig/a.ingress[0].subnet":                            "192.0.2.0/24",
		"UserVolumeConfig/a.provisioning.diskSelector.match":               `disk.transport == "nvme"`,
	}) {
		assert.Equal(t, want, summary[path], path)
	}
}

func TestSummaryHidesSecretsInHarmlessPlaces(t *testing.T) {
	t.Parallel()
	for _, text := range []string{
		"machine: {env: {A: 7654321}}",
		"machine: {sysctls: {net.ipv4.tcp_fastopen_key: SECRET}}",
		"machine: {nodeLabels: {apiToken: SECRET}}",
		"machine: {nodeAnnotations: {a: SECRET}}",
		"machine: {kubelet: {extraArgs: {a: SECRET, password: 7654321, b: 765432176543217654321, c: 'http://192.0.2.1/SECRET', d: '[fe80::1%SECRET]:1'}}}",
		"machine: {kubelet: {extraConfig: {a: {b: 1, c: SECRET}, staticPodURLHeader: {name: [SECRET]}, d: {password:SECRET}}}}",
		"machine: {kubelet: {extraMounts: [{options: [password=SECRET], source: 'u:SECRET@a'}]}}",
		"machine: {baseRuntimeSpecOverrides: {process: {env: [A7654321=true]}}}",
		"machine: {install: {extraKernelArgs: [quiet, 'talos.config=https://a/SECRET']}}",
		"machine: {kernel: {modules: [{name: a, parameters: [key=7654321]}]}}",
		"machine: {logging: {destinations: [{endpoint: 'tcp://u:SECRET@a:1'}]}}",
		"machine: {pods: [{kind: SECRET}]}",
		"---\n" + doc("SideroLinkConfig", "apiUrl: 'https://a?jointoken=SECRET'"),
		"---\n" + doc("FutureConfig", "image: SECRET, extraArgs: {a: 7654321}"),
	} {
		summary := fmt.Sprint(mustParse(t, keyedConfig+strings.ReplaceAll(text, "SECRET", marker)).Summary())
		assert.NotContains(t, summary, marker, text)
		assert.NotContains(t, summary, "7654321", text)
	}
}

// eachPlace visits every value that a config can hold: the pattern of its place, and a config with text there.
func eachPlace(t *testing.T, text string, visit func(f fact, summary map[string]string)) {
	try := func(configOf func(string) string) {
		config := mustParse(t, configOf(text))
		for path, f := range config.meaning().facts {
			for _, part := range f.parts {
				visit(part, config.Summary())
			}
			if path != "cluster.secret" && len(f.parts) == 0 {
				visit(f, config.Summary())
			}
		}
	}
	everyPlace(schema.Main(), func(value string) string {
		if strings.HasPrefix(value, "{cluster: {secret:") {
			return keyedConfig
		} else if strings.HasPrefix(value, "{cluster: {") {
			return strings.Replace(value, "{cluster: {", "{cluster: {secret: a, ", 1)
		}
		return "{cluster: {secret: a}, " + value[1:]
	}, try)
	for _, kind := range schema.Kinds {
		everyPlace(schema.ForKind(kind), func(value string) string {
			if strings.HasPrefix(value, "{kind:") || strings.HasPrefix(value, "{apiVersion:") || strings.HasPrefix(value, "{name:") {
				return keyedConfig
			}
			return keyedConfig + "---\n" + doc(kind, value[1:len(value)-1])
		}, try)
	}
}

func TestNoPlaceOfASecretIsShown(t *testing.T) {
	t.Parallel()
	private := regexp.MustCompile(`(?i)(token|secret|key|password|passphrase|username|auth|contents?|environment|manifests?|urls|rules|args|entrypoint|\*|pods)$`)
	const word = "swordfis" // which is also base64
	checked := 0
	eachPlace(t, word, func(f fact, summary map[string]string) {
		if private.MatchString(f.at.pattern) && !placesOf("sysctls.* sysfs.* params.* nodeLabels.* labels.* nodeTaints.* taints.*").has(f.at.pattern) {
			checked++
			assert.NotContains(t, fmt.Sprint(summary), word, f.at.pattern)
		}
	})
	require.Greater(t, checked, 60)
}

func mustReveal(t *testing.T, paths ...string) Visibility {
	reveal, err := ParseVisibility(paths, nil)
	require.NoError(t, err)
	return reveal
}

func TestReveal(t *testing.T) {
	t.Parallel()
	config := mustParse(t, mustGenerate(t, testOptions(v12), Worker,
		"machine: {env: {TZ: UTC, TZDIR: /a}, files: [{op: create, path: /var/a, content: \"a\\nb\"}]}",
		doc("ExtensionServiceConfig", "name: a.b, environment: [A=b]")).Config)
	for path, want := range map[string]values{
		"machine.env.TZ":                     {"worker/machine.env.TZ": "UTC"},
		"worker/machine.env.TZ":              {"worker/machine.env.TZ": "UTC"},
		"controlplane/machine.env.TZ":        {},
		"machine.env":                        {"worker/machine.env.TZ": "UTC", "worker/machine.env.TZDIR": "/a"},
		"*.env.*DIR":                         {"worker/machine.env.TZDIR": "/a"},
		"machine.files[*].content":           {"worker/machine.files[0].content": "a\nb"},
		"machine.files[].content":            {"worker/machine.files[0].content": "a\nb"},
		"":                                   {},
		"machine.files[1]":                   {},
		"ExtensionServiceConfig/a.b":         {"worker/ExtensionServiceConfig/a.b.environment": "A=b"},
		"ExtensionServiceConfig.environment": {"worker/ExtensionServiceConfig/a.b.environment": "A=b"},
	} {
		usual := config.Summarise(View{Section: "worker"})
		got := config.Summarise(View{Section: "worker", Visibility: mustReveal(t, path), Stored: usual})
		maps.DeleteFunc(got, func(key, value string) bool { return usual[key] == value })
		assert.Equal(t, want, got, path)
	}

	for path, want := range (values{
		"env":                   "is not a path",
		"/machine/env":          "is not a path",
		"machine.enw.TZ":        "did you mean env?",
		"machine.files.content": "write machine.files[*]",
		"machine.token":         "cluster's own secrets",
		"worker/cluster.ca.key": "cluster's own secrets",
		"cluster.etcd.ca.*":     "cluster's own secrets",
	}) {
		_, err := ParseVisibility([]string{"machine.env", path}, nil)
		assert.ErrorContains(t, err, "reveal_paths[1]: ", path)
		assert.ErrorContains(t, err, want, path)
	}
}

func TestNothingRevealsTheClustersSecrets(t *testing.T) {
	t.Parallel()
	s := testSecrets(t)
	config := mustParse(t, mustGenerate(t, testOptions(v12), ControlPlane,
		"machine: {env: {A: shown, B: "+jsonText(t, s.YAML())+", C: "+jsonText(t, s.value(etcdKey))+"}}", `[
		{op: copy, from: /machine/token, path: /machine/nodeLabels/a}, {op: copy, from: /cluster/token, path: /machine/install/disk},
		{op: copy, from: /machine/ca/key, path: /machine/env/D}, {op: copy, from: /cluster/serviceAccount/key, path: /machine/env/E}]`).Config)
	summary := config.Summarise(View{Visibility: mustReveal(t, "*", "machine", "cluster", "cluster.etcd")})
	require.Equal(t, "shown", summary["machine.env.A"])
	for which := range secretCount {
		require.True(t, IsSecretPath(secretPlaces[which].inConfig))
		if value := s.value(which); value != "" {
			require.NotContains(t, fmt.Sprint(summary), value)
			require.NotContains(t, fmt.Sprint(summary), base64.StdEncoding.EncodeToString([]byte(value)))
		}
	}
}

func TestAStoredDigestStaysUntilItsValueChanges(t *testing.T) {
	t.Parallel()
	before := mustParse(t, keyedConfig+"machine: {sysctls: {a: 1, b: 1}}")
	// These are the digests that release 0.4.0 stored.
	stored := values{"cluster.secret": "digest:0954018ca5", "machine.sysctls.a": "digest:3528ab35d3", "machine.sysctls.b": "digest:a5962648ed"}
	require.Equal(t, stored, before.Summarise(View{Stored: stored}))

	after := mustParse(t, keyedConfig+"machine: {sysctls: {a: 1, b: 2}}").Summarise(View{Stored: stored})
	require.Equal(t, values{"cluster.secret": stored["cluster.secret"], "machine.sysctls.a": stored["machine.sysctls.a"], "machine.sysctls.b": "2"}, after)
}

func TestHiddenPaths(t *testing.T) {
	t.Parallel()
	config := mustParse(t, mustApply(t, mustGenerate(t, testOptions(v13), Worker).Config, PatchOptions{},
		"machine: {certSANs: [a.example.com], nodeLabels: {zone: a}}", doc("LinkConfig", "name: eth0, mtu: 9000"), doc("SysctlConfig", "params: {a: 1}")).Config)
	usual := config.Summarise(View{Section: "worker"})

	for path, key := range (values{
		"machine.nodeLabels": "machine.nodeLabels.zone", "worker/machine.install.*": "machine.install.disk", "*.zone": "machine.nodeLabels.zone",
		"machine.certSANs[0]": "machine.certSANs", "LinkConfig.mtu": "LinkConfig/eth0.mtu", "SysctlConfig.params.a": "SysctlConfig.params",
	}) {
		visibility, err := ParseVisibility([]string{"*"}, []string{path, "cluster.token"})
		require.NoError(t, err)

		summary, stored := config.Summarise(View{Section: "worker", Visibility: visibility}), maps.Clone(usual)
		visibility.Conceal(stored)
		assert.False(t, IsDigest(usual["worker/"+key]), path)
		assert.True(t, IsDigest(summary["worker/"+key]), path)
		assert.Equal(t, hidden, stored["worker/"+key], path)
		assert.Equal(t, "worker", summary["worker/machine.type"])
		assert.Equal(t, "worker", stored["worker/machine.type"])
	}

	_, err := ParseVisibility(nil, []string{"machine.nodeLables"})
	require.ErrorContains(t, err, "hide_paths[0]: machine.nodeLables: unknown key; did you mean nodeLabels?")
}

func TestFreeTextThatCouldBeACredentialIsHidden(t *testing.T) {
	t.Parallel()
	for patch, shown := range map[string]bool{
		"machine: {nodeAnnotations: {name: '123456'}}":                             false,
		doc("KubeNodeConfig", "annotations: {a: '123456'}"):                        false,
		"machine: {nodeLabels: {a: ghp1234567890abcdefghij}}":                      false,
		"machine: {nodeLabels: {a: eu-central-1a-rack-123456}}":                    true,
		"cluster: {apiServer: {extraArgs: {oidc-issuer-url: 'https://a?123456'}}}": false,
		"cluster: {apiServer: {extraArgs: {oidc-issuer-url: 'https://123456@a'}}}": false,
		"cluster: {apiServer: {extraArgs: {oidc-issuer-url: 'https://a123456'}}}":  true,
		doc("SideroLinkConfig", "apiUrl: 'https://a:8099?jointoken=123456'"):       false,
	} {
		result, err := tryGenerate(t, testOptions(v13), ControlPlane, patch)
		require.NoError(t, err)

		found := false
		for _, value := range mustParse(t, result.Config).Summary() {
			found = found || !IsDigest(value) && strings.Contains(value, "123456")
		}
		assert.Equal(t, shown, found, patch)
	}
}
