package acctest

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
)

// OnFreshRunners has the commands that follow run as in a pipeline: an apply or a destroy is a saved plan that
// a second command applies. It implies AsProcess.
func (s *Stack) OnFreshRunners() *Stack {
	s.freshRunners = true

	return s.AsProcess()
}

// run gives what the command printed, after what its plan printed if that was a command of its own.
func (s *Stack) run(command string, args ...string) (string, error) {
	s.t.Helper()

	if !s.freshRunners || command != "apply" && command != "destroy" {
		return s.Start(command, args...).Wait()
	}

	saved := filepath.Join(s.home, "saved.tfplan")

	planArgs := append([]string{"-out=" + saved}, args...)
	if command == "destroy" {
		planArgs = append(planArgs, "-destroy")
	}

	planned, err := s.Start("plan", planArgs...).Wait()
	if err != nil {
		return planned, err
	}

	// A saved plan holds the other options.
	applyArgs := slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return !strings.HasPrefix(arg, "-parallelism=") })
	applied, err := s.Start("apply", append(applyArgs, saved)...).Wait()

	return planned + applied, err
}

// emptyFolder has a short path, unlike the test's own, because the provider's socket goes there.
func (s *Stack) emptyFolder() string {
	folder, err := os.MkdirTemp("", "")
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = os.RemoveAll(folder) })

	return folder
}
