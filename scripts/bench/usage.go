package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// usageFile is where a metered provider notes what each of its processes used, in the stack's folder.
const usageFile = "provider.usage"

// meteredMirror holds a script that runs the binary through this program, as the CLI tells nothing of its plugins.
func meteredMirror(mirror, binary string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}

	quote := func(path string) string { return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'" }

	return writeProvider(mirror, fmt.Appendf(nil, "#!/bin/sh\nexec %s -meter %s\n", quote(self), quote(binary)))
}

// meter runs the provider. GNU time would do, but not every machine has it.
func meter(binary string) error {
	provider := exec.Command(binary)
	provider.Stdin, provider.Stdout, provider.Stderr = os.Stdin, os.Stdout, os.Stderr

	if err := provider.Run(); err != nil {
		return err
	}

	file, err := os.OpenFile(usageFile, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()

	state := provider.ProcessState
	_, err = fmt.Fprintln(file, int64(state.UserTime()+state.SystemTime()), peakMemory(state))

	return err
}

// usage is that of the provider's processes in one command: their CPU time together, and the largest one's memory in bytes.
type usage struct {
	cpu    time.Duration
	memory int64
}

func (s stack) metered(args ...string) (total usage, _ error) {
	path := filepath.Join(string(s), usageFile)
	if err := os.RemoveAll(path); err != nil {
		return total, err
	}

	if err := s.tofu(args...); err != nil {
		return total, err
	}

	lines, err := os.ReadFile(path)
	for line := range strings.Lines(string(lines)) {
		var one usage
		if _, err := fmt.Sscan(line, &one.cpu, &one.memory); err != nil {
			return total, err
		}

		total = usage{total.cpu + one.cpu, max(total.memory, one.memory)}
	}

	return total, err
}
