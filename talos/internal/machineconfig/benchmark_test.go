package machineconfig

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// BenchmarkNodePatch is what a plan does for each node: read a small patch and apply it to the role's config.
func BenchmarkNodePatch(b *testing.B) {
	secrets, err := NewSecrets(v12)
	require.NoError(b, err)
	base, err := Generate(testOptions(v12), secrets, ControlPlane, nil, PatchOptions{})
	require.NoError(b, err)
	for name, patch := range map[string]string{
		"merge":    "machine:\n  network:\n    hostname: node-%d\n  nodeLabels:\n    example.com/rack: r1\n",
		"JSON6902": `[{"op": "add", "path": "/machine/network/hostname", "value": "node-%d"}]`,
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				mustApply(b, base.Config, PatchOptions{}, fmt.Sprintf(patch, i))
			}
		})
	}
}

func BenchmarkInlineManifest(b *testing.B) {
	const line = "        example.com/key: a value of ordinary length\n"
	base := mustGenerate(b, testOptions(v12), ControlPlane).Config
	for _, mebibytes := range []int{1, 10} {
		patch := "cluster:\n  inlineManifests:\n    - name: a\n      contents: |\n" + strings.Repeat(line, mebibytes<<20/len(line))
		b.Run(fmt.Sprintf("%dMiB", mebibytes), func(b *testing.B) {
			b.ReportAllocs()
			b.SetBytes(int64(len(patch)))
			for b.Loop() {
				mustApply(b, base, PatchOptions{}, patch)
			}
		})
	}
}

func BenchmarkManyValues(b *testing.B) {
	base := mustGenerate(b, testOptions(v12), ControlPlane).Config
	for name, form := range map[string][2]string{
		"keys":       {"machine:\n  sysctls:\n", "    key%d: a\n"},
		"items":      {"machine:\n  network:\n    interfaces:\n", "      - interface: eth%d\n"},
		"documents":  {"", "---\napiVersion: v1alpha1\nkind: DummyLinkConfig\nname: link%d\n"},
		"deletions":  {"machine:\n  network:\n    interfaces:\n", "      - {interface: eth%d, mtu: {$patch: delete}}\n"},
		"operations": {"", "- {op: add, path: /machine/nodeLabels/key%d, value: a}\n"},
	} {
		for _, count := range []int{2_000, 20_000} {
			var patch strings.Builder
			patch.WriteString(form[0])
			for i := range count {
				fmt.Fprintf(&patch, form[1], i)
			}
			b.Run(fmt.Sprintf("%s/%d", name, count), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					mustApply(b, base, PatchOptions{}, patch.String())
				}
			})
		}
	}
}

func BenchmarkRefusal(b *testing.B) {
	for name, test := range pastTheLimits(b) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				_, err := tryGenerate(b, testOptions(v12), Worker, test[0])
				require.ErrorContains(b, err, test[1])
			}
		})
	}
}
