package rollout

import (
	"context"
	"errors"

	"terraform-provider-talos/talos/internal/node"
)

// Outcome is what became of one node.
type Outcome int

// The outcomes.
const (
	Untouched Outcome = iota // it surely has what it had
	Uncertain                // something was sent, and not all of it confirmed
	Done                     // it has what was wanted, maybe from before
	Assumed                  // it cannot be asked yet, and is taken to have it
)

// Report is what a rollout did, also when it failed.
type Report struct {
	Outcomes []Outcome // one for each node, in the order given
	Machines []Machine // likewise
	Warnings []string
	// ManifestsPending is set if the rollout failed before a sync that was asked for, or that an edit calls for.
	ManifestsPending bool
	// RestartPending is set if it failed before Talos's own workloads were restarted for another Kubernetes CA.
	RestartPending bool
}

// Machine is what a rollout learnt of a node, for state to keep.
type Machine struct {
	NodeID    string        // "" if it was not seen
	Hardware  node.Hardware // zero if it was not seen
	Installed bool          // it was sent a first config
	// Holds is the digest of a config that it turned out to run, against what the plan said.
	Holds   string
	Failure *Failure
}

func emptyReport(nodes int) Report {
	return Report{Outcomes: make([]Outcome, nodes), Machines: make([]Machine, nodes)}
}

// report closes the jobs and sums them up. Those that were only stopped, or interrupted in the queue, add no error
// of their own when another has one.
func report(jobs []*job) (Report, error) {
	var (
		summary    Report
		errs, idle []error
	)

	for _, j := range jobs {
		j.client.Close()

		summary.Outcomes = append(summary.Outcomes, j.outcome)
		summary.Machines = append(summary.Machines, Machine{NodeID: j.NodeID, Hardware: j.Hardware, Installed: j.installed, Holds: j.holds, Failure: j.failure})
		summary.Warnings = append(summary.Warnings, j.warnings...)

		switch {
		case errors.As(j.err, new(stopped)), errors.As(j.err, new(refusal)) && errors.Is(j.err, context.Canceled):
			idle = append(idle, j.err)
		case j.err != nil:
			errs = append(errs, j.err)
		}
	}

	if len(errs) == 0 && len(idle) > 0 {
		return summary, idle[0]
	}

	return summary, errors.Join(errs...)
}
