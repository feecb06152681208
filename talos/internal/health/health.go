// Package health waits until a cluster is ready, as far as talosctl health goes.
package health

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/siderolabs/gen/xslices"

	"terraform-provider-talos/talos/internal/kube"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/parallel"
	"terraform-provider-talos/talos/internal/progress"
	"terraform-provider-talos/talos/internal/retry"
)

// Readiness is how far a cluster must have come. Each of the last two includes the first two.
type Readiness string

// The levels of readiness.
const (
	ReadyEtcd    Readiness = "etcd"    // the control planes are healthy members
	ReadyAPI     Readiness = "api"     // Kubernetes answers, which needs no CNI
	ReadyHealthy Readiness = "healthy" // as talosctl health
	ReadyNodes   Readiness = "nodes"   // every Node is Ready, which talosctl health skips where Talos brings no CNI
)

// Request asks a control plane how its cluster is. Without lists, the nodes that it knows are checked.
type Request struct {
	observe.Machine
	WaitFor                Readiness
	ControlPlanes, Workers []node.Address
	Run                    *observe.Run
}

// Wait waits until the cluster is ready or ctx ends, when the error names the check and the node that failed.
func Wait(ctx context.Context, request Request) error {
	alive := func(address node.Address) bool { return !request.isDead(ctx, address) }
	request.ControlPlanes, request.Workers = xslices.Filter(request.ControlPlanes, alive), xslices.Filter(request.Workers, alive)

	var then func(context.Context, *node.Client) error

	switch request.WaitFor {
	case ReadyEtcd:
	case ReadyAPI, ReadyNodes:
		then = request.awaitAPI
	case ReadyHealthy:
		then = request.awaitHealthy
	default:
		return fmt.Errorf("%q is not a level of readiness", request.WaitFor)
	}

	client, err := node.Dial(request.Target, request.Credentials)
	if err != nil {
		return err
	}

	defer client.Close()

	if err = node.Poll(ctx, func(ctx context.Context) error {
		return node.Tolerate(request.checkEtcd(ctx, client), node.Maintenance, node.EndpointMaintenance)
	}); err != nil || then == nil {
		return err
	}

	return then(ctx, client)
}

// isDead holds for a listed machine, unless a successor answers at its addresses.
func (r Request) isDead(ctx context.Context, addresses ...node.Address) bool {
	listed := xslices.Filter(r.Run.DeadNodes, func(dead node.Address) bool { return slices.ContainsFunc(addresses, dead.Same) })

	return len(listed) > 0 && observe.Probe(ctx, r.Via(listed...)...).Presence == observe.Absent
}

func (r Request) checkEtcd(ctx context.Context, c *node.Client) error {
	if err := observe.CheckVote(ctx, c); err != nil {
		return err
	}

	others := slices.DeleteFunc(slices.Clone(r.ControlPlanes), r.Target.Node.Same)

	return cmp.Or(parallel.Map(r.Via(others...), func(peer observe.Machine) error {
		_, err := observe.AskAny(ctx, observe.AndDirect(peer), func(ctx context.Context, c *node.Client) (struct{}, error) {
			return struct{}{}, observe.CheckVote(ctx, c)
		})
		if node.Is(err, node.Unreachable, node.Untrusted, node.Maintenance) {
			return node.Pending(peer.Target, "failing the etcd check: %s", node.Problem(err))
		}

		return err
	})...)
}

func (r Request) awaitAPI(ctx context.Context, c *node.Client) error {
	config, err := c.Kubeconfig(ctx)
	if err != nil {
		return err
	}

	api, err := r.Run.Kubernetes(config)
	if err != nil {
		return err
	}

	defer api.Close()

	return node.Poll(ctx, func(ctx context.Context) error {
		brief, cancel := context.WithTimeout(ctx, observe.AnswerTimeout)
		defer cancel()

		var nodes []kube.Node

		err := api.Ready(brief)
		if err == nil && r.WaitFor == ReadyNodes {
			nodes, err = api.Nodes(brief)
		}

		if err != nil {
			return node.Pending(c.Target(), "failing the api check (%v)", err).WithHint("check that cluster_endpoint leads to the control planes, also from here, or set the provider's kubernetes_endpoint")
		}

		if r.WaitFor == ReadyNodes {
			return r.checkNodes(ctx, c, nodes)
		}

		return nil
	})
}

func (r Request) awaitHealthy(ctx context.Context, c *node.Client) error {
	var seen checkProgress

	// One run of the checks lasts for minutes.
	var latest atomic.Value

	latest.Store("starting")

	defer progress.Waiting(ctx, func() string { return fmt.Sprintf("node %s: health check: %s", r.Target, latest.Load()) })()

	start := time.Now()
	err := node.Poll(ctx, func(ctx context.Context) error {
		scope, err := r.readScope(ctx, c)
		if err != nil {
			if retry.Ended(ctx) == nil {
				seen = checkProgress{}
			}

			return err
		}

		return c.CheckHealth(ctx, scope.controlPlanes, scope.workers, func(line string) error {
			if problem := scope.staleBy(line); problem != "" {
				seen.failure = problem

				return node.Pending(r.Target, "%s", problem)
			}

			if latest.Swap(line) != line {
				progress.Logf(ctx, "node %s: health check: %s", r.Target, line)
			}

			seen.record(line)

			return nil
		})
	})

	if cause, last := retry.Ended(ctx), cmp.Or(seen.failure, seen.line); err != nil && cause != nil && last != "" {
		return node.GaveUp(node.Pending(r.Target, "finding the cluster unhealthy (%s)", last), cause, time.Since(start))
	}

	return err
}

// checkProgress keeps a check's failure until that check passes, since each run starts again with the first.
type checkProgress struct{ line, failure string }

func (p *checkProgress) record(line string) {
	p.line = line

	switch check, state, _ := strings.Cut(line, ": "); {
	case state == "...", !strings.HasPrefix(check, "waiting for "):
	case state != "OK" && state != "SKIP":
		p.failure = line
	case strings.HasPrefix(p.failure, check):
		p.failure = ""
	}
}
