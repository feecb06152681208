package rollout

import (
	"cmp"
	"context"
	"errors"
	"time"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/preflight"
)

// Outcome is what became of one node.
type Outcome int

// The outcomes.
const (
	Untouched Outcome = iota // it surely has what it had
	Uncertain                // something was sent, and not all of it confirmed
	Unwell                   // it has what was wanted, and is not well
	Done                     // it has what was wanted, maybe from before
	Assumed                  // it cannot be asked yet, and is taken to have it
)

// Report is what a rollout did, also when it failed.
type Report struct {
	Outcomes []Outcome // one for each node, in the order given
	Findings []Finding // likewise
	Warnings []string
	// ManifestsPending is set if the rollout failed before a sync that was asked for, or that an edit calls for.
	ManifestsPending bool
	// RestartPending is set if it failed before Talos's own workloads were restarted for another Kubernetes CA.
	RestartPending bool
}

// Finding is what a rollout learnt of a node, for state to keep.
type Finding struct {
	NodeID    string        // "" if it was not seen
	Hardware  node.Hardware // zero if it was not seen
	Installed bool          // it was sent a first config
	// Holds is the digest of a config that it turned out to run, against what the plan said.
	Holds string
	// PendingReboot is set if some of its config waits for the next boot.
	PendingReboot bool
	// Installation is set once it was seen to run its image.
	Installation *preflight.Installation
}

// newJobs gives a job for each machine. After an error it gives the report in which nothing was done.
func (c *Coordinator) newJobs(machines []observe.Machine, timeout time.Duration) (jobs []*job, _ Report, _ error) {
	for _, m := range machines {
		j, err := c.newJob(m, timeout)
		if err != nil {
			_, _ = report(jobs...) // It closes them.
			return nil, Report{Outcomes: make([]Outcome, len(machines)), Findings: make([]Finding, len(machines))}, err
		}
		jobs = append(jobs, j)
	}
	return jobs, Report{}, nil
}

// report closes the jobs and sums them up. Those that were only stopped, or interrupted in the queue, add no error
// of their own when another has one.
func report(jobs ...*job) (summary Report, _ error) {
	var errs, idle []error

	for _, j := range jobs {
		j.close()
		summary.Outcomes = append(summary.Outcomes, j.outcome)
		summary.Findings = append(summary.Findings, Finding{
			NodeID: j.NodeID, Hardware: j.Hardware, Installed: j.installed, Holds: j.holds, PendingReboot: j.pendingReboot, Installation: j.installation,
		})
		summary.Warnings = append(summary.Warnings, j.warnings...)

		if errors.As(j.err, new(stopped)) || errors.As(j.err, new(refusal)) && errors.Is(j.err, context.Canceled) {
			idle = append(idle, j.err)
		} else {
			errs = append(errs, j.err)
		}
	}
	return summary, cmp.Or(errors.Join(errs...), cmp.Or(idle...))
}
