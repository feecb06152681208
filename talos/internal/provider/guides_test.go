package provider_test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
)

type codeBlock struct{ language, text string }

// codeIn gives the fenced blocks of a guide.
func codeIn(t *testing.T, guide string) (blocks []codeBlock) {
	t.Helper()

	content, err := os.ReadFile("../../../templates/guides/" + guide + ".md")
	require.NoError(t, err)

	for _, match := range regexp.MustCompile("(?s)```(\\w*)\n(.*?)```").FindAllStringSubmatch(string(content), -1) {
		blocks = append(blocks, codeBlock{match[1], match[2]})
	}

	return blocks
}

func TestTheNightlyJobsOfTheCIGuide(t *testing.T) {
	jobs := slices.DeleteFunc(codeIn(t, "ci"), func(block codeBlock) bool { return block.language != "terraform" })
	require.Len(t, jobs, 2)

	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cluster, store := newRunningCluster(t, "", 1, 1), newBucket(t)
		controlPlane, worker := cluster.controlPlanes[0], cluster.workers[0]

		s.Config(cluster.provider() + jobs[0].text)
		s.Setenv("TF_VAR_control_plane", controlPlane.Address())

		for _, night := range []string{"/monday", "/tuesday"} {
			s.Setenv("TF_VAR_backup_url", store.signed(night))
			assert.NotContains(t, s.Apply(), leakMarker)
			assert.NotEmpty(t, store.object(night))
			s.PlanEmpty()
		}

		s.Write("worker.yaml", cluster.worker)
		s.Config(cluster.provider() + resourceOn("talos_apply_config", worker, `config = file("worker.yaml")`, `mode = "staged-if-reboot"`,
			"config_patch = [yamlencode("+envPatch("night")+")]"))
		s.Apply()

		s.Config(cluster.provider() + jobs[1].text)
		s.Setenv("TF_VAR_addresses", fmt.Sprintf("[%q, %q]", controlPlane.Address(), worker.Address()))

		for range 2 {
			s.Apply()
			assert.Equal(t, []int{0, 1}, rebootsOf(controlPlane, worker))
		}
	})
}

func TestTheGatesOfTheStorageGuideCompile(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		stack := codeIn(t, "storage")[0].text + `resource "talos_gen_secrets" "this" {}`

		s.Config(stack)
		s.Plan()

		s.Config(strings.Replace(stack, "orValue", "orElse", 1))
		assert.Contains(t, s.Fails("plan"), "orElse")
	})
}
