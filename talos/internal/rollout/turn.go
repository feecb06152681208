package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"terraform-provider-talos/talos/internal/lock"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/progress"
	"terraform-provider-talos/talos/internal/retry"
)

const waitingForTurn = "waiting for its turn"

// logWait repeats what the job waits for, until the function that it gives is called.
func (j *job) logWait(ctx context.Context, what string) (stop func()) {
	line := fmt.Sprintf("node %s: %s", j.Target, what)
	return progress.Waiting(ctx, func() string { return line })
}

func (j *job) interrupted(ctx context.Context) error {
	return refusal{node.GaveUp(node.Pending(j.Target, waitingForTurn), retry.Ended(ctx), j.timeout)}
}

// enter waits for a place, until failed is closed.
func (j *job) enter(ctx context.Context, q *lock.Queue, failed <-chan struct{}) (*lock.Turn, error) {
	if q.Full() {
		j.logf(ctx, waitingForTurn)
	}
	defer j.logWait(ctx, waitingForTurn)()

	turn, err := q.Enter(ctx, failed)
	switch {
	case errors.Is(err, lock.ErrStopped):
		return nil, j.cluster.stop(j.Target)
	case err != nil:
		return nil, j.interrupted(ctx)
	case turn.Unshared:
		j.warnf("its turn is not locked against other provider aliases and runs, as no temporary or cache folder is writable; set TMPDIR to one that is")
	}
	return turn, nil
}

// queued is the error of a node that must wait for those whose turns have these labels.
type queued struct {
	error
	labels      []string
	standsAside bool
}

// takeTurn enters the queue and, once in, asks admit whether to go on. On a retryable error it leaves the queue, so that
// a repair can get through, and tries again. Time spent behind other nodes does not count against the timeout.
func (j *job) takeTurn(ctx context.Context, q *lock.Queue, failed <-chan struct{}, admit func(context.Context, *lock.Turn) error) (*lock.Turn, error) {
	var (
		turn    *lock.Turn
		backoff retry.Backoff
		last    error = node.Pending(j.Target, "slow to answer")
		logged  time.Time
	)

	for first, left := true, j.timeout; ; first = false {
		var err error
		if turn == nil {
			if turn, err = j.enter(ctx, q, failed); ctx.Err() != nil && !first && err != nil {
				return nil, refusal{node.GaveUp(last, ctx.Err(), j.timeout-left)}
			} else if err != nil {
				return nil, err
			}
		}

		start := time.Now()
		attempt, cancel := context.WithTimeout(ctx, left)
		err = j.tolerate(attempt, admit(attempt, turn))
		// After a timeout, nil may only mean that a peer did not reply.
		complete := retry.Ended(attempt) == nil
		cancel()

		if behind, ok := errors.AsType[queued](err); ok {
			if behind.standsAside {
				turn.Leave()
				turn = nil
			}
			if err = j.awaitSlots(ctx, behind); err == nil {
				continue
			}
			turn.Leave()
			return nil, err
		}
		if err == nil && complete {
			return turn, nil
		}

		turn.Leave()
		if turn = nil; err != nil && (complete || first) {
			last = err
		}
		if !node.IsRetryable(last) {
			return nil, refusal{last}
		}
		if time.Since(logged) >= progress.Interval {
			logged = time.Now()
			progress.Logf(ctx, "%v", last)
		}

		again := backoff.Pause(ctx)
		if left -= time.Since(start); !again || left <= 0 {
			return nil, refusal{node.GaveUp(last, cmp.Or(retry.Ended(ctx), context.DeadlineExceeded), j.timeout-left)}
		}
	}
}

// awaitSlots lets a job that does not stand aside keep its slot, or each worker behind it would observe the cluster in
// turn and learn the same.
func (j *job) awaitSlots(ctx context.Context, behind queued) error {
	progress.Logf(ctx, "%v", behind)
	defer j.logWait(ctx, node.Problem(behind.error))()

	for backoff := new(retry.Backoff); slices.Equal(behind.labels, j.cluster.labels()); {
		if !backoff.Pause(ctx) {
			return j.interrupted(ctx)
		}
	}
	return j.cluster.stop(j.Target)
}

// queueBehind waits until no work of the stages is running or queued, and reports whether there was any.
// If there is none at first, it allows a moment for some to begin.
func (j *job) queueBehind(ctx context.Context, moment time.Duration, stages ...stage) (waited bool, err error) {
	defer j.logWait(ctx, waitingForTurn)()

	for patience := time.After(moment); ; {
		busy, changed := j.cluster.busy(stages...)
		if !busy && (waited || patience == nil) {
			return waited, j.cluster.stop(j.Target)
		}
		waited = waited || busy

		select {
		case <-changed:
		case <-patience:
			patience = nil
		case <-j.cluster.failed:
			return waited, j.cluster.stop(j.Target)
		case <-ctx.Done():
			return waited, j.interrupted(ctx)
		}
	}
}
