package node_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/progress"
)

func TestPollRepeatsWhatItIsWaitingFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lines []string

		ctx, cancel := context.WithTimeout(progress.With(t.Context(), func(line string) { lines = append(lines, line) }), 100*time.Second)
		defer cancel()

		target, start := node.Direct(node.Address{Host: "cp1"}), time.Now()

		err := node.Poll(ctx, func(ctx context.Context) error {
			switch waited := time.Since(start); {
			case waited < 40*time.Second:
				return node.Pending(target, "rebooting")
			case waited < 50*time.Second:
				return node.Pending(target, "joining etcd")
			}

			<-ctx.Done() // An attempt that hangs must not silence the log.

			return node.Pending(target, "cut short")
		})

		assert.EqualError(t, err, "node cp1: still joining etcd after 1m40s")
		assert.Equal(t, []string{
			"node cp1: rebooting (waiting for 30s)", "node cp1: joining etcd (waiting for 1m0s)", "node cp1: joining etcd (waiting for 1m30s)",
		}, lines)
	})
}

func TestAWaitInsideTheLastAttemptDoesNotHideTheCause(t *testing.T) {
	target := node.Direct(node.Address{Host: "cp1"})
	innerWait := func(ctx context.Context) error {
		return node.Poll(ctx, func(ctx context.Context) error {
			<-ctx.Done()

			return node.Pending(target, "unreachable")
		})
	}
	lateVerdict := func(ctx context.Context) error {
		<-ctx.Done()

		return node.Errorf(target, "is a worker")
	}

	for want, test := range map[string]struct {
		from time.Duration
		last func(context.Context) error
	}{
		"node cp1: still without Kubernetes after 5s": {4 * time.Second, innerWait},
		"node cp1: still unreachable after 5s":        {0, innerWait},
		"node cp1: is a worker":                       {4 * time.Second, lateVerdict},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
			defer cancel()

			start := time.Now()

			assert.EqualError(t, node.Poll(ctx, func(ctx context.Context) error {
				if time.Since(start) < test.from {
					return node.Pending(target, "without Kubernetes")
				}

				return test.last(ctx)
			}), want)
		})
	}
}
