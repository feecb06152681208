package machineconfig

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestGenerateEqualsTalosctl(t *testing.T) {
	t.Parallel()
	for _, format := range []Format{{1, 2}, {1, 7}, v11, v12} {
		t.Run(format.String(), func(t *testing.T) {
			t.Parallel()
			secretsFile := filepath.Join(t.TempDir(), "secrets.yaml")
			talosctl(t, "gen", "secrets", "--talos-version", format.String(), "-o", secretsFile)
			secrets, err := ParseSecrets(fileText(t, secretsFile))
			require.NoError(t, err)
			require.YAMLEq(t, fileText(t, secretsFile), secrets.YAML())

			undiscovered := testOptions(format)
			undiscovered.ClusterDiscovery, undiscovered.ClusterEndpoint = false, "https://k8s.example.com"
			everything := Options{
				ClusterName: "every option", ClusterEndpoint: "https://[2001:db8::10]:6443", KubernetesVersion: "v1.25.1",
				InstallDisk: "/dev/vdb", InstallImage: "registry.example.com/other:v1", DNSDomain: "k8s.example.com", Format: format,
				AdditionalSANs:   []string{"api.example.com", "192.0.2.10"},
				RegistryMirrors:  map[string]string{"docker.io": "https://mirror.example.com", "*": "http://192.0.2.20:5000/v2"},
				ClusterDiscovery: true, KubeSpan: true, Docs: true, Examples: true,
			}
			for _, o := range []Options{testOptions(format), undiscovered, everything} {
				out := t.TempDir()
				talosctl(t, append(genConfigArguments(o), "--with-secrets", secretsFile, "-o", out)...)
				for _, role := range []Role{ControlPlane, Worker} {
					ours, err := Generate(o, secrets, role, nil, PatchOptions{})
					require.NoError(t, err)
					theirs := fileText(t, out, string(role)+".yaml")
					requireSameConfig(t, theirs, ours.Config)
					if o.Docs {
						talosctl(t, "validate", "-m", "metal", "-c", writeFile(t, ours.Config))
					}
				}
			}
		})
	}
}

func genConfigArguments(o Options) []string {
	flag := func(name string, on bool) string { return name + map[bool]string{true: "=true", false: "=false"}[on] }
	args := []string{
		"gen", "config", o.ClusterName, o.ClusterEndpoint, "--talos-version", o.Format.String(),
		"--kubernetes-version", o.KubernetesVersion, "--install-disk", o.InstallDisk, "--install-image", o.InstallImage,
		"--dns-domain", o.DNSDomain, flag("--with-cluster-discovery", o.ClusterDiscovery), flag("--with-kubespan", o.KubeSpan),
		flag("--with-docs", o.Docs), flag("--with-examples", o.Examples),
	}
	for _, san := range o.AdditionalSANs {
		args = append(args, "--additional-sans", san)
	}
	for host, mirror := range o.RegistryMirrors {
		args = append(args, "--registry-mirror", host+"="+mirror)
	}
	return args
}

func requireSameConfig(t *testing.T, want, got string) {
	t.Helper()
	require.Equal(t, withoutEmpty(decodeAll(t, want)), withoutEmpty(decodeAll(t, got)))
	require.Empty(t, mustParse(t, want).ChangedPaths(mustParse(t, got)))
	require.Equal(t, mustParse(t, want).Fingerprint(), mustParse(t, got).Fingerprint())
}

// ordinaryPatches are those that talosctl gets right. Each row is applied in order to a control plane config.
var ordinaryPatches = map[string][]string{
	"scalars": {
		`machine: {install: {disk: /dev/vda, wipe: true}, features: {kubePrism: {port: 7446, enabled: false}}, time: {bootTimeout: 90s}}`,
		`{debug: yes, cluster: {allowSchedulingOnControlPlanes: true, proxy: {disabled: true}, adminKubeconfig: {certLifetime: 1h}}}`,
	},
	"zero values and nulls": {
		`machine: {nodeLabels: {a: b, c: null}, sysctls: {x: "1"}}`,
		`machine: {install: {disk: "", image: null}, features: {kubePrism: {port: 0}}, nodeLabels: {a: ""}, sysctls: {}, certSANs: [], kubelet: null}`,
	},
	"numbers as strings": {`machine: {sysctls: {a: 1, b: 1.10, c: true, d: 007, e: 0x1F}, kubelet: {extraArgs: {max-pods: 180}}, env: {1: 2}}`},
	"maps merge": {
		`{machine: {nodeLabels: {a: x, b: y}, nodeTaints: {t: "v:NoSchedule"}}, cluster: {apiServer: {extraArgs: {a: x, b: y}}}}`,
		`{machine: {nodeLabels: {b: z}, nodeAnnotations: {c: d}}, cluster: {apiServer: {extraArgs: {b: z}}}}`,
	},
	"lists append": {
		`machine: {certSANs: [a], files: [{op: create, path: /var/a, permissions: 0o600, content: "x\n"}], kernel: {modules: [{name: a}]}}`,
		`machine: {certSANs: [b, null], files: [{op: create, path: /var/b, permissions: 0644}], kernel: {modules: [{name: b, parameters: [c]}]}}`,
	},
	"replaced fields": {
		`cluster: {network: {podSubnets: [10.1.0.0/16], serviceSubnets: [10.2.0.0/16]}, apiServer: {auditPolicy: {rules: [{level: None}]}}}`,
		`cluster: {apiServer: {auditPolicy: {}}}`,
	},
	"interfaces by name": {
		`machine: {network: {interfaces: [{interface: eth0, dhcp: true, addresses: [192.0.2.1/24], vlans: [{vlanId: 7, mtu: 1400}]}, {interface: eth1}]}}`,
		`machine: {network: {interfaces: [{interface: eth0, dhcp: false, addresses: [192.0.2.2/24], vip: {ip: 192.0.2.9},
		  vlans: [{vlanId: 7, dhcp: true}, {vlanId: 8, routes: [{network: 0.0.0.0/0, gateway: 192.0.2.254}]}]}]}}`,
	},
	"interfaces by selector": {
		`machine: {network: {interfaces: [{deviceSelector: {busPath: "0*", driver: e1000}, dhcp: true}, {deviceSelector: {physical: true}, dhcp: true}]}}`,
		`machine: {network: {interfaces: [{deviceSelector: {driver: e1000, busPath: "0*"}, mtu: 9000}, {deviceSelector: {physical: true}, mtu: 1400}]}}`,
	},
	"admission plugins by name": {
		`cluster: {apiServer: {admissionControl: [{name: PodSecurity, configuration: {defaults: {enforce: privileged}, exemptions: {namespaces: [a]}}},
		  {name: Other, configuration: {limit: 1.5}}]}}`,
	},
	"free-form data": {
		`machine: {kubelet: {extraConfig: {a: {b: 1, c: [x], d: off, e: 0644, f: 2.0}}}, pods: [{kind: Pod, spec: {volumes: [{emptyDir: {}}]}}]}`,
		`machine: {kubelet: {extraConfig: {a: {b: 2, c: [y], g: false}}}, pods: [{kind: Pod, metadata: {name: b}}]}`,
	},
	"registries": {
		`machine: {registries: {mirrors: {docker.io: {endpoints: ["https://a.example.com"]}}, config: {a.example.com: {auth: {username: u}}}}}`,
		`machine: {registries: {mirrors: {docker.io: {endpoints: ["https://b.example.com"], skipFallback: true}},
		  config: {a.example.com: {auth: {password: p}, tls: {ca: YWJj}}}}}`,
	},
	"disks and mounts": {
		`machine: {install: {diskSelector: {size: ">= 10GB", type: ssd}}, disks: [{device: /dev/sdb, partitions: [{size: 1000MB, mountpoint: /var/a}]}],
		  kubelet: {extraMounts: [{destination: /var/a, type: bind, source: /var/a, options: [bind]}]},
		  systemDiskEncryption: {state: {provider: luks2, keys: [{nodeID: {}, slot: 0}]}}}`,
	},
	"manifests": {
		"cluster:\n  network: {cni: {name: none}}\n  extraManifests: [\"https://example.com/a\"]\n  inlineManifests:\n  - name: a\n    contents: |\n      a: 1\n      ---\n      b: 2\n",
	},
	"anchors": {"machine:\n  nodeLabels: &labels {a: b}\n  nodeAnnotations: *labels\n"},
	"delete keys": {
		`machine: {nodeLabels: {a: b}, sysctls: {c: d}}`,
		`{machine: {nodeLabels: {a: {$patch: delete}, e: f}, sysctls: {$patch: delete}, features: {kubePrism: {$patch: delete}}},
		  cluster: {apiServer: {auditPolicy: {$patch: delete}}, network: {dnsDomain: {$patch: delete}}}}`,
	},
	"delete list items": {
		`{machine: {network: {interfaces: [{interface: eth0}, {interface: eth1}]}}, cluster: {inlineManifests: [{name: a, contents: x}, {name: b, contents: y}]}}`,
		`{machine: {network: {interfaces: [{interface: eth0, $patch: delete}, {interface: eth2}]}},
		  cluster: {inlineManifests: [{$patch: delete, name: a}], apiServer: {admissionControl: [{name: PodSecurity, $patch: delete}]}}}`,
	},
	"JSON6902": {
		`[{"op": "add", "path": "/machine/certSANs/-", "value": "a"}, {"op": "add", "path": "/machine/certSANs/0", "value": "b"},
		  {"op": "replace", "path": "/cluster/network/cni", "value": {"name": "none"}}, {"op": "test", "path": "/machine/type", "value": "controlplane"},
		  {"op": "copy", "from": "/machine/nodeLabels", "path": "/machine/nodeAnnotations"}, {"op": "add", "path": "/machine/sysctls", "value": {}},
		  {"op": "move", "from": "/machine/certSANs/1", "path": "/cluster/apiServer/certSANs/-"}]`,
		"- {op: add, path: /machine/sysctls/vm.swappiness, value: '10'}\n- {op: remove, path: /cluster/apiServer/admissionControl/0}\n",
	},
}

var ordinaryDocumentPatches = map[string][]string{
	"documents merge by kind and name": {
		doc("HostnameConfig", "auto: off, hostname: a") + "\n---\n" + doc("LinkConfig", "name: eth0, mtu: 1400, addresses: [{address: 192.0.2.1/24}]"),
		doc("LinkConfig", "name: eth0, up: false, addresses: [{address: 192.0.2.2/24}], routes: [{gateway: 192.0.2.254}]"),
		doc("LinkConfig", "name: eth1, up: true") + "\n---\n" + doc("ResolverConfig", "nameservers: [{address: 192.0.2.53}]"),
	},
	"firewall rules are replaced": {
		doc("NetworkRuleConfig", "name: a, portSelector: {ports: [80, 1000-2000], protocol: tcp}, ingress: [{subnet: 10.0.0.0/8}]"),
		doc("NetworkRuleConfig", "name: a, portSelector: {ports: [443]}, ingress: [{subnet: 192.0.2.0/24, except: 192.0.2.1/32}]"),
		doc("NetworkDefaultActionConfig", "ingress: block"),
	},
	"extension files by path": {
		doc("ExtensionServiceConfig", "name: a, configFiles: [{mountPath: /a, content: x}], environment: [A=1]"),
		doc("ExtensionServiceConfig", "name: a, configFiles: [{mountPath: /a, content: y}, {mountPath: /b, content: z}], environment: [B=2]"),
	},
	"volumes and registries": {
		doc("UserVolumeConfig", "name: a, provisioning: {diskSelector: {match: '!system_disk'}, minSize: 1GiB, maxSize: 50%}, filesystem: {type: ext4}"),
		doc("VolumeConfig", "name: STATE, encryption: {provider: luks2, keys: [{slot: 0, tpm: {}}]}"),
		doc("RegistryMirrorConfig", "name: docker.io, endpoints: [{url: 'https://a.example.com', overridePath: true}]"),
		doc("KmsgLogConfig", "name: a, url: 'tcp://192.0.2.1:514/'"),
	},
	"delete documents and their keys": {
		doc("LinkConfig", "name: eth0, mtu: 1400, up: true") + "\n---\n" + doc("LinkConfig", "name: eth1, up: true"),
		doc("LinkConfig", "name: eth1, $patch: delete") + "\n---\n" + doc("HostnameConfig", "$patch: delete"),
		doc("LinkConfig", "name: eth0, mtu: {$patch: delete}"),
	},
}

func TestPatchesEqualTalosctl(t *testing.T) {
	t.Parallel()
	for format, table := range map[Format]map[string][]string{v11: ordinaryPatches, v12: ordinaryDocumentPatches} {
		base := mustGenerate(t, testOptions(format), ControlPlane).Config
		for name, patches := range table {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				args := []string{"machineconfig", "patch", writeFile(t, base)}
				for _, patch := range patches {
					args = append(args, "--patch", "@"+writeFile(t, patch))
				}
				ours := mustApply(t, base, PatchOptions{}, patches...).Config
				requireSameConfig(t, talosctl(t, args...), ours)
				requireTalosAccepts(t, ours)
				require.Equal(t, ours, mustGenerate(t, testOptions(format), ControlPlane, patches...).Config)
			})
		}
	}
}
