package rollout_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/health"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/preflight"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/talostest"
)

// forever is a timeout that no test reaches, so only the interrupt can end these waits.
const forever = time.Hour

type wait = func(context.Context) error

// endlessWaits sets up each kind of wait, by what its error says.
func endlessWaits() map[string]func(*fixture) wait {
	apply := func(f *fixture, changes ...rollout.Change) wait {
		return func(ctx context.Context) error { return f.applyEach(ctx, forever, changes...)[0] }
	}
	bootstrap := func(f *fixture, n *talostest.Node, listed ...*talostest.Node) wait {
		return func(ctx context.Context) error {
			_, err := f.Bootstrap(ctx, rollout.BootstrapRequest{Machine: f.machine(n), ControlPlanes: f.addresses(listed...), Timeout: forever})

			return err
		}
	}
	ready := func(f *fixture, level health.Readiness) wait {
		return func(ctx context.Context) error {
			return f.wait(ctx, health.Request{Machine: f.machine(f.controlPlanes[0]), WaitFor: level})
		}
	}

	return map[string]func(*fixture) wait{
		"it does not answer": func(f *fixture) wait {
			f.start(1, 0).controlPlanes[0].Inject(talostest.Hang)

			return apply(f, f.changes(livePatch, f.controlPlanes...)...)
		},
		"connection refused": func(f *fixture) wait {
			f.blank(machineconfig.Worker).PowerOff()

			return apply(f, f.firstConfigs(f.workers...)...)
		},
		"would lose quorum": func(f *fixture) wait {
			f.start(3, 0).controlPlanes[2].PowerOff()

			return apply(f, f.changes(rebootPatch, f.controlPlanes[0])...)
		},
		"not back from its reboot": func(f *fixture) wait {
			f.start(1, 0).controlPlanes[0].Inject(talostest.NeverReturns)

			return apply(f, f.changes(rebootPatch, f.controlPlanes...)...)
		},
		"waiting for its turn": func(f *fixture) wait {
			holder := f.start(2, 0).controlPlanes[0]
			holder.Inject(talostest.NeverReturns)

			changes := f.changes(rebootPatch, f.controlPlanes...)

			// It writes to the test's folder as it ends.
			holding := background(func() error { return f.applyEach(f.t.Context(), forever, changes[0])[0] })
			f.t.Cleanup(func() { <-holding })

			f.await("the lock to be held", func() bool { return holder.Reboots() == 1 })

			return apply(f, changes[1])
		},
		"failing the trial": func(f *fixture) wait {
			f.start(1, 1).workers[0].UnreachableWhen(func(config string) bool { return strings.Contains(config, "192.0.2.53") })

			return apply(f, f.change(f.workers[0], networkPatch, rollout.ModeTry))
		},
		"without a ready API server": func(f *fixture) wait {
			f.start(1, 0).controlPlanes[0].Inject(talostest.APIServerFails)
			f.kubernetes = nextKubernetes

			return apply(f, f.changes("", f.controlPlanes...)...)
		},
		"in maintenance mode": func(f *fixture) wait { return bootstrap(f, f.blank(machineconfig.ControlPlane)) },
		"may have etcd data": func(f *fixture) wait {
			f.boot(2, 0).controlPlanes[1].PowerOff()

			return bootstrap(f, f.controlPlanes[0], f.controlPlanes[1])
		},
		"failing the etcd check": func(f *fixture) wait { return ready(f.boot(1, 0), health.ReadyEtcd) },
		"failing the api check": func(f *fixture) wait {
			f.boot(1, 0).controlPlanes[0].Inject(talostest.APIServerFails)

			return ready(f.start(0, 0), health.ReadyAPI)
		},
		"cluster unhealthy": func(f *fixture) wait {
			f.start(1, 0).controlPlanes[0].Inject(talostest.NodeNotReady)

			return ready(f, health.ReadyHealthy)
		},
		"not back in maintenance mode": func(f *fixture) wait {
			f.start(1, 1).workers[0].Inject(talostest.NeverReturns)

			return func(ctx context.Context) error {
				_, err := f.Reset(ctx, rollout.ResetRequest{Removals: f.removals(f.workers...), Timeout: forever})

				return err
			}
		},
		"without a vote in etcd": func(f *fixture) wait {
			f.start(1, 0).blank(machineconfig.ControlPlane).Inject(talostest.NeverJoins)

			return apply(f, f.firstConfigs(f.controlPlanes[1])...)
		},
		"max_unavailable": func(f *fixture) wait {
			f.start(1, 2).workers[1].PowerOff()

			return apply(f, f.changes(rebootPatch, f.workers[0])...)
		},
		"default/guarded": func(f *fixture) wait {
			n := f.start(1, 1).workers[0]
			require.NoError(f.t, f.Kubernetes().AddPod(n, "guarded"))
			require.NoError(f.t, f.Kubernetes().BlockEviction("guarded"))

			image, err := node.ParseImage("ghcr.io/siderolabs/installer:v1.13.10")
			require.NoError(f.t, err)

			return func(ctx context.Context) error {
				_, _, err := f.Upgrade(ctx, rollout.UpgradeRequest{Upgrade: preflight.Upgrade{Machine: f.running(n, image)}, Drain: true, Timeout: forever})

				return err
			}
		},
	}
}

// BenchmarkInterrupt reports how long each wait goes on after Ctrl-C.
func BenchmarkInterrupt(b *testing.B) {
	for saw, prepare := range endlessWaits() {
		b.Run(saw, func(b *testing.B) {
			var longest time.Duration

			for b.Loop() {
				run := prepare(newFixture(b))
				interrupted := time.Now().Add(time.Second)

				ctx, cancel := context.WithCancel(b.Context())
				time.AfterFunc(time.Until(interrupted), cancel)

				require.ErrorContains(b, run(ctx), saw)
				longest = max(longest, time.Since(interrupted))
			}

			b.ReportMetric(0, "ns/op")
			b.ReportMetric(longest.Seconds()*1000, "ms-to-stop")
		})
	}
}

func TestAnInterruptEndsEveryWaitAndSaysWhatItSaw(t *testing.T) {
	t.Parallel()

	for saw, prepare := range endlessWaits() {
		t.Run(saw, func(t *testing.T) {
			t.Parallel()

			// On a loaded machine the interrupt may come before the wait has got that far.
			for delay := time.Second; ; delay *= 3 {
				run := prepare(newFixture(t))

				ctx, cancel := context.WithCancel(t.Context())
				time.AfterFunc(delay, cancel)

				err := run(ctx)
				require.ErrorIs(t, err, context.Canceled)
				require.ErrorContains(t, err, "interrupted while still")

				if strings.Contains(err.Error(), saw) || delay > 20*time.Second {
					require.ErrorContains(t, err, saw)

					return
				}
			}
		})
	}
}
