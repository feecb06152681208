// Command bench measures a release build against the project's targets for size, plan time, CPU and memory, and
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
	maxMegabytes         = 52
	maxRatio             = 4.5 // of plan times, at targetNodes
	maxNodeMillis        = 8   // of the provider's CPU, for each live node in an empty plan
	snapshotMiB          = 2048
	maxSnapshotMegabytes = 150 // of memory
	targetNodes          = 100
)

func main() {
	runs := flag.Int("runs", 51, "timed plans of each stack of 100 nodes; those of 1,000 get a tenth")
	metering := flag.Bool("meter", false, "run BINARY as a plugin, and note what it used; bench does this itself")
	flag.Parse()

	if flag.NArg() != 1 || *runs < 1 {
		fmt.Fprintln(os.Stderr, "usage: bench [-runs N] BINARY")
		os.Exit(2)
	}

	binary, err := filepath.Abs(flag.Arg(0))
	if err == nil && *metering {
		err = meter(binary)
	} else if err == nil {
		err = run(binary, *runs)
	}

	if err != nil {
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

	if err := errors.Join(fillMirror(filepath.Join(dir, "mirror"), binary), meteredMirror(filepath.Join(dir, "metered"), binary)); err != nil {
		return err
	}

	fmt.Printf("%s/%s, %d cores. Empty plans by tofu, as the median and range of their runs:\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU())

	ratio, ratioErr := measurePatching(dir, runs)
	perNode, liveErr := measureLiveNodes(dir, max(runs/3, 1))
	memory, snapshotErr := measureSnapshot(dir, snapshotMiB)

	if err := errors.Join(ratioErr, liveErr, snapshotErr); err != nil {
		return err
	}

	return errors.Join(
		judge("the stripped binary, in MB", float64(info.Size())/1e6, maxMegabytes),
		judge("a plan that patches 100 workers, over its baseline", ratio, maxRatio),
		judge("the provider's CPU for each live node, in ms", perNode.Seconds()*1e3, maxNodeMillis),
		judge("the provider's memory with that snapshot, in MB", float64(memory)/1e6, maxSnapshotMegabytes),
	)
}

func judge(what string, measured, target float64) error {
	switch {
	case measured == 0:
		fmt.Printf("not measured here: %s\n", what)
	case measured <= target:
		fmt.Printf("met: %s, is %.2f, and the target at most %g\n", what, measured, target)
	default:
		return fmt.Errorf("missed: %s, is %.2f, and the target at most %g", what, measured, target)
	}

	return nil
}

// measurePatching gives the ratio at targetNodes.
func measurePatching(dir string, runs int) (ratio float64, _ error) {
	for _, nodes := range []int{targetNodes, 1000} {
		taken, err := compare(dir, max(runs*targetNodes/nodes, 1),
			fmt.Sprintf(baselineStack, nodes), fmt.Sprintf(talosStack, nodes, "worker"), fmt.Sprintf(talosStack, nodes, "control_plane"))
		if err != nil {
			return 0, err
		}

		baseline, workers, controlPlanes := taken[0], taken[1], taken[2]
		fmt.Printf("%5d terraform_data  %s, %d runs\n", nodes, baseline, len(baseline))
		fmt.Printf("%5d workers         %s, ratio %.2f\n", nodes, workers, workers.over(baseline))
		fmt.Printf("%5d control planes  %s, ratio %.2f\n", nodes, controlPlanes, controlPlanes.over(baseline))

		if nodes == targetNodes {
			ratio = workers.over(baseline)
		}
	}

	return ratio, nil
}

// compare alternates between the stacks, so that a change in the machine's load falls on both.
func compare(dir string, runs int, hcls ...string) (taken []timings, err error) {
	stacks := make([]stack, len(hcls))
	taken = make([]timings, len(hcls))

	for i, hcl := range hcls {
		stacks[i], err = newStack(dir, "mirror", hcl)
		if err != nil {
			return nil, err
		}
	}

	for range runs {
		for i, s := range stacks {
			started := time.Now()

			if err := s.plan(); err != nil {
				return nil, err
			}

			taken[i] = append(taken[i], time.Since(started).Round(time.Millisecond))
		}
	}

	return taken, nil
}

type timings []time.Duration

func (t timings) median() time.Duration { return slices.Sorted(slices.Values(t))[len(t)/2] }

func (t timings) over(baseline timings) float64 {
	return t.median().Seconds() / baseline.median().Seconds()
}

func (t timings) String() string {
	return fmt.Sprintf("%s (%s to %s)", t.median(), slices.Min(t), slices.Max(t))
}
