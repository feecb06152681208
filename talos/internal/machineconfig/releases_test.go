package machineconfig

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/machineconfig/netif"
)

func TestFaultsOnARelease(t *testing.T) {
	t.Parallel()
	const v14 = 14
	cri := func(op, name string) string {
		return filesPatch("op: " + op + ", path: /etc/cri/conf.d/" + name + ".part")
	}

	for patch, fails := range map[string]int{
		"cluster: {apiServer: {extraArgs: {tls-min-version: VersionTLS13}}}":      v14,
		"cluster: {etcd: {extraArgs: {tls-min-version: TLS1.3}}}":                 v14,
		"cluster: {etcd: {extraArgs: {feature-gates: a=true}}}":                   v14,
		"cluster: {etcd: {extraArgs: {listen-client-http-urls: a}}}":              v14,
		"cluster: {etcd: {extraArgs: {watch-progress-notify-interval: 5s}}}":      v14,
		"cluster: {etcd: {extraArgs: {experimental-initial-corrupt-check: 'a'}}}": 13,
		cri("overwrite", "20-customization"):                                      v14,
		cri("append", "01-registries"):                                            v14,
		cri("create", "20-customization"):                                         0,
		"cluster: {apiServer: {extraArgs: {authentication-config: /a}}}":          0,
		"cluster: {proxy: {extraArgs: {config: /a}}}":                             0,
		"cluster: {etcd: {extraArgs: {listen-metrics-urls: 'http://a:2381'}}}":    0,
	} {
		config := mustParse(t, mustGenerate(t, testOptions(v13), ControlPlane, patch).Config)
		for _, minor := range []int{13, v14} {
			assert.Equal(t, minor == fails, len(config.FaultsOn(Format{1, minor})) == 1, "%s on 1.%d", patch, minor)
		}
	}

	worker := mustGenerate(t, testOptions(v13), Worker, "cluster: {apiServer: {extraArgs: {tls-min-version: VersionTLS13}}}")
	assert.Empty(t, mustParse(t, worker.Config).FaultsOn(Format{1, v14}))
}

func TestArgumentsThatCannotWork(t *testing.T) {
	t.Parallel()
	const pinned = "cluster: {apiServer: {image: 'registry.k8s.io/kube-apiserver:v1.34.3'}}"
	factory := "factory.talos.dev/metal-installer/" + strings.Repeat("ab", 32)

	for _, test := range []struct{ endpoint, image, kubernetes, patch, refusal string }{
		{image: factory + ":v1.13.9"},
		{image: factory[:len(factory)-3] + ":v1.13.9", refusal: "install_image: machine.install.image: has a schematic ID of 61 characters"},
		{image: "example.com/installer/0123abc:v1.13.9"},
		{image: "https://example.com/installer:v1.13.9", refusal: "install_image: machine.install.image: is not an image reference"},
		{endpoint: "https://kubernetes.default.svc:6443", refusal: "cluster_endpoint: cluster.controlPlane.endpoint: is a name inside the cluster"},
		{endpoint: "https://a.b.svc.cluster.local:6443", refusal: "is a name inside the cluster"},
		{endpoint: "https://a.b.svc.cluster.local:6443", patch: "machine: {network: {extraHostEntries: [{ip: 192.0.2.1, aliases: [a.b.svc.cluster.local]}]}}"},
		{endpoint: "https://api.cluster.local:6443"},
		{endpoint: "https://k8s.svc.example.com:6443"},
		{kubernetes: "1.35.0", patch: pinned, refusal: "cluster.scheduler.image: is Kubernetes 1.35, and must not be ahead of the API server's 1.34"},
		{kubernetes: "1.34.9", patch: pinned},
		{kubernetes: "1.33.0", patch: pinned},
	} {
		o := testOptions(v13)
		patches, err := readPatches(test.patch)
		require.NoError(t, err)
		previous, err := Generate(o, testSecrets(t), ControlPlane, patches, PatchOptions{})
		require.NoError(t, err)

		// The patch is unedited.
		patches[0].Tolerant = true
		o.ClusterEndpoint, o.InstallImage = cmp.Or(test.endpoint, o.ClusterEndpoint), cmp.Or(test.image, o.InstallImage)
		o.KubernetesVersion = cmp.Or(test.kubernetes, o.KubernetesVersion)
		if _, err = Generate(o, testSecrets(t), ControlPlane, patches, PatchOptions{Previous: previous.Config}); test.refusal == "" {
			assert.NoError(t, err, test)
		} else {
			assert.ErrorContains(t, err, test.refusal)
		}
	}
}

func TestMayLease(t *testing.T) {
	t.Parallel()
	own := netif.Link{Names: []string{"enp1s0", "net0"}, HardwareAddr: "02:00:00:00:00:01", Driver: "virtio_net", Physical: true}
	other := netif.Link{Names: []string{"enp2s0"}, HardwareAddr: "02:00:00:00:00:02", Driver: "e1000", Physical: true}
	interfaces := func(items string) string { return "machine: {network: {interfaces: [" + items + "]}}" }

	for patch, want := range map[string]bool{
		"": true,
		interfaces("{interface: enp1s0, mtu: 9000}"):                                                    false,
		interfaces("{interface: enp1s0, mtu: 9000, dhcp: true}"):                                        true,
		interfaces("{interface: enp2s0, mtu: 9000}"):                                                    true,
		interfaces("{interface: eth0, mtu: 9000}"):                                                      true,
		interfaces("{interface: net0, vip: {ip: 192.0.2.9}}, {interface: enp2s0, dhcp: true}"):          false,
		interfaces("{interface: enp1s0, dhcp: true, dhcpOptions: {ipv4: false, ipv6: true}}"):           false,
		interfaces("{deviceSelector: {physical: true}, vip: {ip: 192.0.2.9}}"):                          false,
		interfaces("{deviceSelector: {hardwareAddr: '02:*:01'}, mtu: 9000}"):                            false,
		interfaces("{deviceSelector: {driver: e1000}, mtu: 9000}"):                                      true,
		interfaces("{interface: bond0, bond: {mode: active-backup, interfaces: [enp1s0]}}"):             false,
		interfaces("{interface: bond0, dhcp: true, bond: {mode: active-backup, interfaces: [enp1s0]}}"): true,
		doc("LinkConfig", "name: enp2s0, mtu: 9000"):                                                    false,
		doc("LinkConfig", "name: enp1s0, mtu: 9000") + "\n---\n" + doc("DHCPv4Config", "name: enp1s0"):  true,
		doc("DHCPv4Config", "name: enp2s0"):                                                             false,
		doc("DHCPv4Config", "name: new-alias"):                                                          true,
		doc("Layer2VIPConfig", "name: 192.0.2.9, link: enp1s0"):                                         true,
	} {
		assert.Equal(t, want, mustParse(t, mustGenerate(t, testOptions(v13), ControlPlane, patch).Config).MayLease(own, []netif.Link{other}), patch)
	}
}

func TestLosesIssuer(t *testing.T) {
	t.Parallel()
	moved := testOptions(v13)
	moved.ClusterEndpoint = "https://new.example.com:6443"
	config := func(o Options, patches ...string) *Config {
		result, err := tryGenerate(t, o, ControlPlane, patches...)
		require.NoError(t, err)
		return mustParse(t, result.Config)
	}

	for _, layout := range []string{"", doc("KubeClusterConfig", "clusterName: demo")} {
		before := config(testOptions(v13), layout)
		loss := before.LosesIssuer(config(moved, layout))
		require.NotNil(t, loss)
		assert.False(t, loss.Chosen)
		assert.Nil(t, before.LosesIssuer(config(moved, layout, loss.Patch)))

		const flag = "cluster: {apiServer: {extraArgs: {service-account-issuer: %s}}}"
		assert.True(t, before.LosesIssuer(config(moved, layout, fmt.Sprintf(flag, "'https://new.example.com:6443'"))).Chosen)
		assert.Nil(t, before.LosesIssuer(config(moved, layout, fmt.Sprintf(flag, "['https://a.example.com', 'https://k8s.example.com:6443']"))))
	}
}

func TestInputsThatAreNotYetWhatTheyStandFor(t *testing.T) {
	t.Parallel()
	const encrypted = "ENC[AES256_GCM,data:YQ==,iv:YQ==,tag:YQ==,type:str]"
	secrets := testSecrets(t)
	certificate, err := secrets.IssueClient([]string{"os:admin"}, time.Now(), time.Hour)
	require.NoError(t, err)
	talosconfig, err := certificate.Talosconfig("demo", nil, nil)
	require.NoError(t, err)

	token := secrets.value(trustdToken)
	for name, input := range map[string]struct {
		text, secret string
		read         func(string) error
	}{
		"secrets":     {secrets.YAML(), token, func(text string) error { _, err := ParseSecrets(text); return err }},
		"talosconfig": {talosconfig, base64.StdEncoding.EncodeToString([]byte(certificate.Key)), func(text string) error { _, err := ParseTalosconfig(text, ""); return err }},
		"patch":       {"machine:\n    token: " + token + "\n", token, func(text string) error { _, err := tryGenerate(t, testOptions(v13), Worker, text); return err }},
	} {
		with := func(value string) string { return strings.Replace(input.text, input.secret, value, 1) }
		require.NoError(t, input.read(input.text), name)
		require.NoError(t, input.read("\ufeff"+strings.ReplaceAll(input.text, "\n", "\r\n")), name)

		for text, cause := range (values{
			with(encrypted) + "sops:\n    mac: " + encrypted: "still encrypted with SOPS",
			with(encrypted): "SOPS has encrypted",
			"-----BEGIN AGE ENCRYPTED FILE-----\nYQ==\n":     "still encrypted",
			"$ANSIBLE_VAULT;1.1;AES256\n6162\n":              "still encrypted",
			"\x00GITCRYPT\x00\xff\xfe":                       "still encrypted",
			with("${TOKEN}"):                                 "template placeholder",
			with("'{{ token }}'"):                            "template placeholder",
			with("op://vault/talos/token"):                   "reference to a secret store",
			with("<token>"):                                  "a placeholder",
			"<<EOT\n" + input.text + "\nEOT\n":               "terraform output -raw",
			"secrets = <sensitive>\n":                        "terraform output -raw",
			strconv.Quote(input.text):                        "terraform output -raw",
			strings.Replace(input.text, "\n    ", "\n\t", 1): "is indented with a tab",
		}) {
			err := input.read(text)
			if assert.ErrorContains(t, err, cause, name) {
				assert.NotContains(t, err.Error(), input.secret)
			}
		}
	}

	fromFile, err := ParseSecrets("@" + writeFile(t, secrets.YAML()))
	require.NoError(t, err)
	assert.Equal(t, secrets.YAML(), fromFile.YAML())
	_, err = ParseSecrets("@missing.yaml")
	require.ErrorContains(t, err, "file missing.yaml: does not exist")
}

func TestALinkInAWarningStaysWhole(t *testing.T) {
	t.Parallel()
	warnings := mustGenerate(t, testOptions(v11), Worker, "machine: {install: {extensions: [{image: example.com/a:latest}]}, nodeLabels: {a: talos, b: latest}}").Warnings
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0].Message, "https://docs.siderolabs.com/talos/latest/platform-specific-installations/boot-assets")
}
