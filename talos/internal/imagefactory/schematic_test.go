package imagefactory

import (
	"flag"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"terraform-provider-talos/talos/talostest"
)

const emptyID = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba"

// TestMain fixes the property test's seed. -rapid.seed still overrides it.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "14", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}

	m.Run()
}

func mustParse(t *testing.T, text string) Schematic {
	t.Helper()

	s, err := ParseSchematic(text)
	require.NoError(t, err)

	return s
}

func TestIDsAreTheFactorys(t *testing.T) {
	t.Parallel()

	client := newClient(t, Options{URL: talostest.NewFactory(t, talostest.FactoryOptions{}).URL()})

	for id, spellings := range map[string][]string{
		emptyID: {"{}", "customization:", "customization: {bootloader: auto, extraKernelArgs: [], systemExtensions: {}}"},
		"9cba8e32753f91a16c1837ab8abf356af021706ef284aef07380780177d9a06c": {
			"  customization:\n    extraKernelArgs: [noapic, 'nolapic'] # indented\n", `{"customization": {"extraKernelArgs": ["noapic", "nolapic"]}}`,
			"---\n# a header\n---\ncustomization: {extraKernelArgs: [noapic, nolapic]}\n---\n",
			"\ufeffcustomization:\r\n  extraKernelArgs:\r\n    - noapic\r\n    - nolapic\r\n",
		},
		"ee21ef4a5ef808a9b7484cc0dda0f25075021691c8c09a276591eedb638ea1f9": {"overlay: {name: rpi_generic, image: siderolabs/sbc-raspberrypi}"},
		"d308a2a5ee2277bed5fbaa104fcbc8d59122abfa737df987a95b4ca763459a7f": {"customization: {meta: [{value: foo, key: 0xa}]}"},
		"fa8e05f142a851d3ee568eb0a8e5841eaf6b0ebc8df9a63df16ac5ed2c04f3e6": {"customization: {secureboot: {includeWellKnownCertificates: true}}"},
		"92833e9ddd9bb9e11b2464fa5525429f01866306d52ebd882ee08d7918f6d1ea": {"customization: {diskImage: {sectorSize: 4096}}"},
	} {
		for _, text := range spellings {
			assert.Equal(t, id, mustParse(t, text).ID(), text)

			registered, err := client.Register(t.Context(), mustParse(t, text))
			require.NoError(t, err)
			assert.Equal(t, id, registered, text)
		}
	}
}

// The stand-in reads and writes with another YAML library, so this also finds where the two differ.
func TestAnyTextGetsThePlannedID(t *testing.T) {
	t.Parallel()

	client := newClient(t, Options{URL: talostest.NewFactory(t, talostest.FactoryOptions{}).URL()})
	full := mustParse(t, `{overlay: {name: a, image: b, options: {z: [1, true], a: {b: 0.5}}},
customization: {bootloader: sd-boot, meta: [{key: 1, value: ""}], secureboot: {enrollKeys: "off"}, diskImage: {sectorSize: 512}}}`)
	text := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{
		"console=ttyS0,115200n8", strings.Repeat("long words ", 12), "-", "- ", ": ", " #", "'", `"`, "\n", " ", "é", "no", "1.10", "0x1f", "{", "*", "?a=b&c", "---",
	}), 1, 4), func(parts []string) string { return strings.Join(parts, "") })

	rapid.Check(t, func(r *rapid.T) {
		s := full
		s.Customization.ExtraKernelArgs = []string{text.Draw(r, "argument")}
		s.Customization.EmbeddedConfig = text.Draw(r, "config")
		s.Customization.SystemExtensions.Official = []string{"siderolabs/zfs", "siderolabs/i915"}

		if s.Validate() != nil {
			require.Regexp(r, `(^|\x00)\s`, s.Customization.ExtraKernelArgs[0]+"\x00"+s.Customization.EmbeddedConfig)

			return
		}

		id, err := client.Register(t.Context(), s)
		require.NoError(r, err)
		require.Equal(r, s.ID(), id)
	})
}

func TestBadSchematicsAreRefusedWithoutTheirValues(t *testing.T) {
	t.Parallel()

	for text, want := range map[string]string{
		"hunter2.yaml":                                       "read a path with file()",
		"customization: {}\n---\nowner: hunter2":             "has 2 YAML documents",
		"customization:\n  extraKernelArg: [hunter2]":        "line 2: a schematic has no key extraKernelArg here",
		"customization: {token:hunter2}":                     "line 1: a schematic has no key token… here",
		"customization:\n  extraKernelArgs: hunter2":         "line 2: the value has the wrong type",
		"customization: {meta: [{key: 256}]}":                "out of range",
		"customization: *hunter2":                            "is not valid YAML",
		"customization: {bootloader: hunter2}":               "must be auto, dual-boot, grub or sd-boot",
		"customization: {secureboot: {enrollKeys: hunter2}}": "must be off, manual, if-safe or force",
		"owner: " + strings.Repeat("a", maxSchematicSize):    "larger than 1 MiB",
	} {
		_, err := ParseSchematic(text)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestAnEmbeddedConfigKeepsItsLeadingBlankLine(t *testing.T) {
	t.Parallel()

	schematic, err := ParseSchematic(`customization: {embeddedMachineConfiguration: "\nkind: A\n"}`)
	require.NoError(t, err)

	again, err := ParseSchematic(string(schematic.YAML()))
	require.NoError(t, err)
	assert.Equal(t, "\nkind: A\n", again.Customization.EmbeddedConfig)
}
