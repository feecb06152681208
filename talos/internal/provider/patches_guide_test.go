package provider_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
)

// patchGuide is the guide's code: an opening example, patches each followed by its diff or error, and a plan's line.
type patchGuide struct {
	hcl, planLine string
	diffs, errors [][2]string
}

func readPatchGuide(t *testing.T) patchGuide {
	t.Helper()

	blocks := codeIn(t, "patches")
	guide := patchGuide{hcl: blocks[0].text, planLine: codeIn(t, "plans")[0].text}

	for pair := range slices.Chunk(blocks[1:], 2) {
		require.Len(t, pair, 2, "each patch is followed by its result")
		require.Equal(t, "yaml", pair[0].language)

		if example := [2]string{pair[0].text, pair[1].text}; pair[1].language == "diff" {
			guide.diffs = append(guide.diffs, example)
		} else {
			guide.errors = append(guide.errors, example)
		}
	}

	require.NotEmpty(t, guide.diffs)
	require.NotEmpty(t, guide.errors)

	return guide
}

func patchExamplesHCL(config string, examples [][2]string) (hcl string) {
	for i, example := range examples {
		hcl += fmt.Sprintf("data \"talos_machineconfig_patch\" \"example%d\" {\n  config = %s\n  config_patch = [%s]\n}\n", i, config, acctest.Quote(example[0]))
	}

	return hcl
}

// linesOnlyIn gives the lines that text has more often than other, each after a sign.
func linesOnlyIn(text, other, sign string) (lines []string) {
	count := map[string]int{}
	for line := range strings.Lines(other) {
		count[line]++
	}

	for line := range strings.Lines(text) {
		if count[line]--; count[line] < 0 {
			lines = append(lines, sign+line)
		}
	}

	return lines
}

func TestPatchGuideExamples(t *testing.T) {
	guide := readPatchGuide(t)

	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		base := genConfigHCL(offlineEndpoint, `talos_version = "v1.12"`, givenSecrets(s, freshSecrets(t)))
		s.Config(base + patchExamplesHCL(genConfig+".control_plane_config", guide.diffs))
		s.Apply()

		before := s.Attr(genConfig, "control_plane_config")

		for i, example := range guide.diffs {
			after := s.Attr(fmt.Sprint("data.talos_machineconfig_patch.example", i), "patched_config")

			// Opening a map that was empty is not worth a line of the guide.
			changed := slices.Concat(linesOnlyIn(before, after, "-"), linesOnlyIn(after, before, "+"))
			if slices.Contains(changed, "-    network: {}\n") {
				changed = slices.DeleteFunc(changed, func(line string) bool { return strings.HasPrefix(line[1:], "    network:") })
			}

			var shown []string

			for line := range strings.Lines(example[1]) {
				if line[0] == ' ' {
					assert.Contains(t, after, "\n"+line[1:])
				} else {
					shown = append(shown, line)
				}
			}

			assert.ElementsMatch(t, changed, shown, example[0])
		}

		s.Config(base + patchExamplesHCL(genConfig+".control_plane_config", guide.errors))
		messages := planErrors(t, s)

		for i, example := range guide.errors {
			assert.Contains(t, messages[fmt.Sprint("data.talos_machineconfig_patch.example", i)], example[1][:len(example[1])-1])
		}
	})
}

func TestPatchGuideOpeningExampleAndItsPlan(t *testing.T) {
	guide := readPatchGuide(t)

	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		s.AsProcess()
		s.Write("registries.yaml", "machine: {registries: {mirrors: {docker.io: {endpoints: ['https://mirror.example.com']}}}}")
		s.Config(guide.hcl)
		s.Apply()

		worker := s.Attr("data.talos_machineconfig_patch.w1", "patched_config")
		assert.Equal(t, "w1", valueAt(t, worker, "machine", "network", "hostname"))
		assert.Equal(t, []any{"ntp.example.com"}, valueAt(t, worker, "machine", "time", "servers"))
		assert.NotNil(t, valueAt(t, worker, "machine", "registries", "mirrors", "docker.io"))
		assert.Nil(t, valueAt(t, s.Attr(genConfig, "control_plane_config"), "cluster", "apiServer", "admissionControl"))

		s.Config(strings.Replace(guide.hcl, "1.35.2", "1.36.3", 1))
		assert.Contains(t, acctest.OneLine(s.Plan()), acctest.OneLine(guide.planLine))
	})
}
