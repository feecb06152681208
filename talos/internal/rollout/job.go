package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/preflight"
	"terraform-provider-talos/talos/internal/progress"
	"terraform-provider-talos/talos/internal/retry"
)

const (
	defaultTimeout = 10 * time.Minute
	// maxAttempts bounds how often a call is made again after the node was seen not to have taken it.
	maxAttempts = 3
)

// errNotTaken says that a call whose reply was lost left no trace on the node, so it is safe to make again.
var errNotTaken = errors.New("the node did not take the call")

// job is the work on one node.
type job struct {
	observe.Machine
	coordinator *Coordinator
	cluster     *cluster
	client      *node.Client
	pace        Pace
	timeout     time.Duration // for each wait
	// origin and destination are set if its config moves it.
	origin, destination node.Target

	rebootMode node.RebootMode

	outcome       Outcome
	sawHardware   bool                    // Hardware is what the machine showed in this job
	installed     bool                    // it was sent a first config
	disrupted     bool                    // it was sent something that it may not come back from
	holds         string                  // as in Finding
	pendingReboot bool                    // likewise
	installation  *preflight.Installation // likewise
	cordon        *cordon
	warnings      []string
	err           error
}

func (c *Coordinator) newJob(m observe.Machine, timeout time.Duration) (*job, error) {
	client, err := node.Dial(m.Target, m.Credentials)
	if err != nil {
		return nil, err
	}
	return &job{Machine: m, coordinator: c, cluster: c.clusterOf(m.Credentials), client: client, pace: c.pace, timeout: cmp.Or(timeout, defaultTimeout)}, nil
}

// close reads the client when it is called, since turnTo replaces it.
func (j *job) close() { j.client.Close() }

func (j *job) warnf(format string, args ...any) {
	if warning := fmt.Sprintf("node %s: ", j.Target) + fmt.Sprintf(format, args...); !slices.Contains(j.warnings, warning) {
		j.warnings = append(j.warnings, warning)
	}
}

// logf reports a step of the job. It never takes a config value.
func (j *job) logf(ctx context.Context, format string, args ...any) {
	progress.Logf(ctx, "node %s: %s", j.Target, fmt.Sprintf(format, args...))
}

// poll waits for one thing within the job's timeout.
func (j *job) poll(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, j.timeout)
	defer cancel()

	return node.Poll(ctx, func(ctx context.Context) error {
		err := try(ctx)
		// After a timeout, nil may only mean that a peer did not reply.
		if err == nil && retry.Ended(ctx) != nil {
			return node.Pending(j.Target, "slow to answer")
		}
		return j.tolerate(ctx, err)
	})
}

// pollUnlessStopped is poll for a job that has not begun, which the cluster's first failure ends.
func (j *job) pollUnlessStopped(ctx context.Context, try func(context.Context) error) error {
	return j.poll(ctx, func(ctx context.Context) error {
		if err := j.cluster.stop(j.Target); err != nil {
			return err
		}
		return try(ctx)
	})
}

// tolerate prepares the next try. An endpoint in maintenance mode may have its config on the way, and a machine that has
// moved its certificate. Where the endpoint is down, the job turns to another route before the node is blamed.
func (j *job) tolerate(ctx context.Context, err error) error {
	if j.moves() {
		return node.Tolerate(err, node.EndpointMaintenance, node.WrongName)
	}

	if failure, ok := errors.AsType[*node.Error](err); ok && node.Is(err, node.Unreachable, node.EndpointMaintenance) && j.Target.Routed() && failure.Target == j.Target {
		switch target, endpointDown := j.cluster.Reroute(ctx, j.Machine); {
		case target != j.Target:
			j.logf(ctx, "its endpoint %s is down, so it is reached through %s", j.Target.Endpoint, target.Endpoint)
			err = cmp.Or(j.turnTo(target), err)
		case endpointDown && failure.Kind == node.Unreachable:
			err = failure.WithHint(fmt.Sprintf("its endpoint %s does not answer, and no other control plane reaches it", j.Target.Endpoint))
		}
	}
	return node.Tolerate(err, node.EndpointMaintenance)
}

// turnTo has the job reach its machine by another route.
func (j *job) turnTo(target node.Target) error {
	client, err := node.Dial(target, j.Credentials)
	if err != nil {
		return err
	}

	j.close()
	j.Target, j.client = target, client
	return nil
}

// silent says of an error that may pass what the node's silence means here.
func (j *job) silent(err error, meaning, hint string) error {
	failure, ok := errors.AsType[*node.Error](err)
	if !ok || !node.IsRetryable(err) {
		return err
	}

	explained := failure.WithHint(hint)
	explained.Problem = meaning + ": " + failure.Problem
	return explained
}

// retryUntaken makes a call again that the node was seen not to have taken.
func (j *job) retryUntaken(attempt func() error) error {
	for range maxAttempts {
		if err := attempt(); !errors.Is(err, errNotTaken) {
			return err
		}
	}
	return node.Errorf(j.Target, "the connection broke %d times before the node took the call", maxAttempts).WithHint("check the network, and apply again")
}

// identify learns which machine answers, and refuses another than the one that state, or an earlier look, found there.
func (j *job) identify(ctx context.Context) error {
	switch id, err := j.client.Identity(ctx); {
	case node.Is(err, node.NotFound):
		return node.Pending(j.Target, "booting: it has no node ID yet")
	case err != nil:
		return node.Ignore(err, node.Unsupported)
	case !j.HasID(id):
		return invalid{node.Errorf(j.Target, "it is another machine than the one in state, so it is left alone").
			WithHint("correct the address, or plan again with a refresh")}
	default:
		j.NodeID = id
		return j.learnHardware(ctx, j.client)
	}
}

// learnHardware takes a client of the job's own machine.
func (j *job) learnHardware(ctx context.Context, c *node.Client) error {
	if j.sawHardware {
		return nil
	}

	seen, err := c.Hardware(ctx)
	if err == nil {
		j.Hardware, j.sawHardware = seen, true
	}
	return err
}

// invalid is an error about the change itself, rather than about the state that the node happens to be in. It fails a plan.
type invalid struct{ error }

func (i invalid) Unwrap() error { return i.error }

// stopwatch times a condition from when it is first seen. The zero value has not seen it.
type stopwatch struct{ since time.Time }

func (s *stopwatch) elapsed() time.Duration {
	if s.since.IsZero() {
		s.since = time.Now()
	}
	return time.Since(s.since)
}
