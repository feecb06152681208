package node

import (
	"context"
	"errors"
	"strings"
	"time"

	"terraform-provider-talos/talos/internal/retry"
)

// Poll calls try until it succeeds, fails for good (see IsRetryable) or ctx ends. Then the error says what was last seen.
func Poll(ctx context.Context, try func(context.Context) error) error {
	start := time.Now()

	return retry.Do(ctx, IsRetryable, func(last, cause error) error { return GaveUp(last, cause, time.Since(start)) }, try)
}

// GaveUp turns what a wait last saw into its final error. The cause is the context's error.
func GaveUp(last, cause error, waited time.Duration) error {
	e, ok := errors.AsType[*Error](last)
	if !ok {
		return last
	}

	final := *e
	final.cause = cause

	if errors.Is(cause, context.Canceled) {
		final.Problem, final.Hint = "interrupted while still "+e.Problem, ""
	} else {
		// The time belongs to the state, and not to the reason for it.
		state, _, _ := strings.Cut(e.Problem, ", as ")
		final.Problem = "still " + state + " after " + brief(waited) + e.Problem[len(state):]
	}

	return &final
}

func brief(duration time.Duration) string {
	if duration < time.Second {
		return duration.Round(10 * time.Millisecond).String()
	}

	text := duration.Round(time.Second).String()
	if strings.HasSuffix(text, "m0s") {
		return strings.TrimSuffix(text, "0s")
	}

	return text
}
