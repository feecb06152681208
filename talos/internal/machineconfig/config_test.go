package machineconfig

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/siderolabs/talos/pkg/machinery/config/configloader"
	"github.com/siderolabs/talos/pkg/machinery/config/encoder"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseRefusesWhatIsNoConfig(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"":                                  "is empty",
		marker + ".yaml":                    "is not a Talos machine config",
		"context: a\ncontexts: {}":          "is not a Talos machine config",
		"machine: {}\n---\ncluster: {}":     "has two v1alpha1 documents",
		"machine: {token: '" + marker + "}": "is not valid YAML",
	} {
		_, err := Parse(text)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), marker)
	}
}

func TestKubernetesVersions(t *testing.T) {
	t.Parallel()
	for image, want := range map[string]string{
		"a:5000/kubelet:v1.35.2": "1.35.2", "a:v1.35.2-slim": "1.35.2", "a:1.35.2@sha256:00": "1.35.2", "a:v1.36.0-rc.1-fat": "1.36.0-rc.1",
		"a:latest": "", "a:5000/kubelet": "", "a:v1.35": "", "": "",
	} {
		apiServer, kubelet := mustParse(t, fmt.Sprintf("machine: {kubelet: {image: %q}}", image)).KubernetesVersions()
		require.Equal(t, [2]string{"", want}, [2]string{apiServer, kubelet}, image)
	}

	upgraded := testOptions(v12)
	upgraded.KubernetesVersion = "1.35.0"
	old, next := mustParse(t, mustGenerate(t, testOptions(v12), ControlPlane).Config), mustParse(t, mustGenerate(t, upgraded, ControlPlane).Config)
	halfway, err := next.WithKubeletImageOf(old)
	require.NoError(t, err)
	require.Equal(t, []string{"machine.kubelet.image"}, next.ChangedPaths(mustParse(t, halfway)))
	apiServer, kubelet := mustParse(t, halfway).KubernetesVersions()
	require.Equal(t, [2]string{"1.35.0", "1.34.3"}, [2]string{apiServer, kubelet})
	require.Equal(t, ControlPlane, mustParse(t, "machine: {type: init}").Role())
}

func TestFingerprintIgnoresHowAConfigIsWritten(t *testing.T) {
	t.Parallel()
	patches := []string{`{machine: {kubelet: {extraArgs: {a: ""}}}, cluster: {inlineManifests: [{name: lead, contents: "\n\na: 1\n"}]}}`}
	for _, name := range []string{"scalars", "free-form data", "disks and mounts", "interfaces by name", "registries", "lists append"} {
		patches = append(patches, ordinaryPatches[name]...)
	}
	patches = append(patches, ordinaryDocumentPatches["firewall rules are replaced"]...)
	text := mustGenerate(t, testOptions(v13), ControlPlane, patches...).Config
	loaded, err := configloader.NewFromBytes([]byte(text))
	require.NoError(t, err)

	documents := strings.Split(text, "---\n")
	slices.Reverse(documents)
	spellings := []string{strings.Join(documents, "---\n"), "# note\n" + strings.Replace(text, "machine:\n", "machine:\n    logging: {}\n    sysfs: {}\n    udev: null\n", 1)}
	for _, comments := range []encoder.CommentsFlags{encoder.CommentsDisabled, encoder.CommentsAll} {
		encoded, err := loaded.Clone().EncodeString(encoder.WithComments(comments))
		require.NoError(t, err)
		spellings = append(spellings, encoded)
	}
	var asJSON []string
	for _, document := range decodeAll(t, text) {
		asJSON = append(asJSON, jsonText(t, document))
	}
	for i, spelling := range append(spellings, strings.Join(asJSON, "\n---\n")) {
		require.Equal(t, mustParse(t, text).Summary(), mustParse(t, spelling).Summary(), i)
		require.Equal(t, mustParse(t, text).Fingerprint(), mustParse(t, spelling).Fingerprint(), i)
	}
}

func TestEveryChangeOfMeaningShows(t *testing.T) {
	t.Parallel()
	const keyed = "cluster: {secret: a}\n"
	seen := map[string]string{}
	for _, text := range []string{
		"", "debug: false", "debug: true", "future: 1", "future: '1'", "future: {}",
		"machine: {nodeLabels: {a: ''}}", "machine: {nodeLabels: {b: ''}}", `machine: {nodeLabels: {a: '""'}}`,
		"machine: {certSANs: [a, b]}", "machine: {certSANs: [b, a]}", "machine: {certSANs: ['a, b']}",
		"machine: {env: {'a b': c}}", "machine: {env: {'a c': c}}", "machine: {env: {'a b': c, 'a c': c}}",
		"machine: {nodeLabels: {'a b': c}}", "machine: {nodeLabels: {'a c': c}}",
		"machine: {systemDiskEncryption: {state: {keys: [{nodeID: {}}]}}}", "machine: {systemDiskEncryption: {state: {keys: [{tpm: {}}]}}}",
		"machine: {pods: [{a: {b: {}}}]}", "machine: {pods: [{a: {}}]}", "machine: {files: [{path: a}, {path: b}]}", "machine: {files: [{path: b}, {path: a}]}",
		"---\n" + doc("DHCPv4Config", "name: a"), "---\n" + doc("DHCPv4Config", "name: b"), "---\n" + doc("FutureConfig", "a: b"), "---\n" + doc("FutureConfig", "a: c"),
	} {
		config := mustParse(t, keyed+text)
		for _, identity := range []string{config.Fingerprint(), fmt.Sprint(config.Summary())} {
			require.NotContains(t, seen, identity, "%s and %s", text, seen[identity])
			seen[identity] = text
		}
	}
}

func TestSummaryShowsOnlyHarmlessValues(t *testing.T) {
	t.Parallel()
	base := mustGenerate(t, testOptions(v12), ControlPlane).Config
	patched := mustGenerate(t, testOptions(v12), ControlPlane, strings.ReplaceAll(`
machine:
  kubelet: {image: "ghcr.io/siderolabs/kubelet:v1.35.2", extraArgs: {token: SECRET}, extraConfig: {pin: 123456}}
  env: {PASSWORD: SECRET}
  certSANs: ["u:SECRET@example.com"]
  files: [{op: create, path: /var/a, content: SECRET}]
  install: {extraKernelArgs: [SECRET]}
  registries:
    config: {a: {auth: {username: SECRET, password: SECRET}}}
    mirrors: {a: {endpoints: ["https://u:SECRET@a"]}, b: {endpoints: ["https://a/SECRET"]}, c: {endpoints: ["https://a?SECRET"]}, d: {endpoints: ["https://a:5000"]}}
cluster:
  inlineManifests: [{name: a, contents: SECRET}]
  extraManifests: ["https://a/SECRET"]
`, "SECRET", marker), doc("HostnameConfig", "hostname: w1")).Config

	summary := mustParse(t, patched).Summary()
	require.Subset(t, summary, values{
		"machine.kubelet.image": "ghcr.io/siderolabs/kubelet:v1.35.2", "HostnameConfig.hostname": "w1", "machine.install.disk": "/dev/sda",
		"machine.features.kubePrism.enabled": "true", "machine.registries.mirrors.d.endpoints": "https://a:5000",
	})
	require.Regexp(t, "^digest:[0-9a-f]{10}$", summary["machine.env.PASSWORD"])
	require.NotEqual(t, summary["machine.env.PASSWORD"], summary["machine.kubelet.extraArgs.token"], "equal values must not be recognisable")
	hidden := []string{marker, "123456", "LS0tLS1"}
	for which := range secretCount {
		hidden = append(hidden, testSecrets(t).value(which))
	}
	for _, secret := range hidden {
		if secret != "" {
			require.NotContains(t, fmt.Sprint(summary), secret)
		}
	}

	before := mustParse(t, base).Summary()
	var changed []string
	for _, path := range slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(summary))) {
		if before[path] != summary[path] {
			changed = append(changed, path)
		}
	}
	slices.Sort(changed)
	require.Equal(t, slices.Compact(changed), mustParse(t, base).ChangedPaths(mustParse(t, patched)))

	foreign := mustParse(t, strings.Replace(patched, testSecrets(t).value(clusterSecret), "other", 1))
	require.NotEqual(t, summary["machine.env.PASSWORD"], foreign.Summary()["machine.env.PASSWORD"], "digests are keyed")
}

func TestPatchesAndConfigsAreSharedSafely(t *testing.T) {
	t.Parallel()
	base := mustGenerate(t, testOptions(v11), ControlPlane).Config
	patches, err := readPatches(slices.Concat(ordinaryPatches["JSON6902"], ordinaryPatches["delete keys"], ordinaryPatches["interfaces by name"])...)
	require.NoError(t, err)
	want, err := ApplyPatches(base, patches, PatchOptions{})
	require.NoError(t, err)
	shared := mustParse(t, base)
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			got, err := shared.Patch(patches, PatchOptions{})
			assert.NoError(t, err)
			assert.Equal(t, want, got)
		})
	}
	group.Wait()
}
