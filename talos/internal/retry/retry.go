// Package retry holds the loop in which the provider waits for nodes and for Kubernetes.
package retry

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"terraform-provider-talos/talos/internal/progress"
)

// Do calls try until it succeeds, fails with an error that is not retryable, or ctx ends. In the last case it gives
// what gaveUp makes of the last error and the context's. A long wait logs the last error as its progress.
func Do(ctx context.Context, retryable func(error) bool, gaveUp func(last, cause error) error, try func(context.Context) error) error {
	var (
		backoff Backoff
		last    atomic.Pointer[error]
	)

	stop := progress.Waiting(ctx, func() string {
		if err := last.Load(); err != nil {
			return (*err).Error()
		}

		return ""
	})
	defer stop()

	for {
		err := try(ctx)
		if err == nil {
			return nil
		}

		// An attempt that was cut short says less than the one before it, also where a wait inside it gave up.
		if ended := Ended(ctx); ended != nil && last.Load() != nil && (retryable(err) || errors.Is(err, ended)) {
			return gaveUp(*last.Load(), ended)
		}

		if !retryable(err) {
			return err
		}

		last.Store(&err)

		if !backoff.Pause(ctx) {
			return gaveUp(*last.Load(), Ended(ctx))
		}
	}
}

// Backoff gives the pauses between attempts: 50 ms at first, growing to a second. The zero value is ready.
type Backoff struct{ last time.Duration }

// Pause sleeps for the next pause, and reports false if ctx ended first.
func (b *Backoff) Pause(ctx context.Context) bool {
	b.last = min(max(b.last*5/4, 50*time.Millisecond), time.Second)

	return Sleep(ctx, b.last)
}

// Sleep waits, and reports false if ctx ended first.
func Sleep(ctx context.Context, duration time.Duration) bool {
	timer := time.NewTimer(duration)
	defer timer.Stop()

	select {
	case <-ctx.Done():
		return false
	case <-timer.C:
		return Ended(ctx) == nil
	}
}

// Ended is ctx.Err, but does not lag behind the deadline, which a dial can notice before the context does.
func Ended(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok && ctx.Err() == nil && !time.Now().Before(deadline) {
		return context.DeadlineExceeded
	}

	return ctx.Err()
}
