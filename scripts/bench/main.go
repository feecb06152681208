// Command bench measures a release build against the project's targets for plan time and size, and
// fails if it misses one. It needs tofu on PATH, and a quiet machine.
//
//	bench [-runs N] BINARY
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"
)

const (
	maxMegabytes = 50
	maxRatio     = 3.2 // of plan times, at targetNodes
	targetNodes  = 100
)

func main() {
	runs := flag.Int("runs", 15, "timed plans of each stack")
	flag.Parse()

	if flag.NArg() != 1 || *runs < 1 {
		fmt.Fprintln(os.Stderr, "usage: bench [-runs N] BINARY")
		os.Exit(2)
	}

	if err := run(flag.Arg(0), *runs); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(binary string, runs int) error {
	info, err := os.Stat(binary)
	if err != nil {
		return err
	}

	dir, err := os.MkdirTemp("", "bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	if err := fillMirror(filepath.Join(dir, "mirror"), binary); err != nil {
		return err
	}

	var missed []error

	megabytes := float64(info.Size()) / 1e6
	if megabytes > maxMegabytes {
		missed = append(missed, fmt.Errorf("missed: the binary is %.1f MB, over %d", megabytes, maxMegabytes))
	}

	fmt.Printf("%s/%s, %d cores\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	fmt.Printf("Stripped binary: %.1f MB (target: at most %d)\n", megabytes, maxMegabytes)
	fmt.Printf("No-op tofu plan, median and range of %d alternating runs (target: ratio at most %.1f for %d nodes)\n", runs, maxRatio, targetNodes)

	for _, nodes := range []int{targetNodes, 1000} {
		ours, baseline, err := compare(dir, nodes, runs)
		if err != nil {
			return err
		}

		ratio := ours.median().Seconds() / baseline.median().Seconds()
		fmt.Printf("%6d nodes: talos %s, terraform_data %s, ratio %.2f\n", nodes, ours, baseline, ratio)

		if nodes == targetNodes && ratio > maxRatio {
			missed = append(missed, fmt.Errorf("missed: the plan of %d nodes takes %.2f times the baseline, over %.1f", nodes, ratio, maxRatio))
		}
	}

	return errors.Join(missed...)
}

// compare alternates between the stacks, so that a change in the machine's load falls on both.
func compare(dir string, nodes, runs int) (ours, baseline timings, err error) {
	var (
		stacks [2]stack
		taken  [2]timings
	)

	for i, hcl := range []string{talosStack, baselineStack} {
		if stacks[i], err = newStack(dir, fmt.Sprintf(hcl, nodes)); err != nil {
			return nil, nil, err
		}
	}

	for range runs {
		for i, s := range stacks {
			started := time.Now()

			if err := s.plan(); err != nil {
				return nil, nil, err
			}

			taken[i] = append(taken[i], time.Since(started).Round(time.Millisecond))
		}
	}

	return taken[0], taken[1], nil
}

type timings []time.Duration

func (t timings) median() time.Duration { return slices.Sorted(slices.Values(t))[len(t)/2] }

func (t timings) String() string {
	return fmt.Sprintf("%s (%s to %s)", t.median(), slices.Min(t), slices.Max(t))
}
