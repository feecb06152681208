package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/retry"
)

// Readiness is how far a cluster must have come. Each includes the ones before it.
type Readiness string

// The levels of readiness.
const (
	ReadyEtcd    Readiness = "etcd"    // the control planes are healthy members
	ReadyAPI     Readiness = "api"     // Kubernetes answers, which needs no CNI
	ReadyHealthy Readiness = "healthy" // as talosctl health
)

// HealthRequest asks a control plane how its cluster is. Without lists, the nodes that it knows are checked.
type HealthRequest struct {
	Member
	WaitFor                Readiness
	ControlPlanes, Workers []node.Address
	// KubernetesEndpoint and DeadNodes are as in Options.
	KubernetesEndpoint string
	DeadNodes          []node.Address
}

// WaitReady waits until the cluster is ready or ctx ends, when the error names the check and the node that failed.
func WaitReady(ctx context.Context, request HealthRequest) error {
	alive := func(address node.Address) bool { return !request.isDead(ctx, address) }
	request.ControlPlanes, request.Workers = filter(request.ControlPlanes, alive), filter(request.Workers, alive)

	var then func(context.Context, *node.Client) error

	switch request.WaitFor {
	case ReadyEtcd:
	case ReadyAPI:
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
func (r HealthRequest) isDead(ctx context.Context, addresses ...node.Address) bool {
	listed := filter(r.DeadNodes, func(dead node.Address) bool { return slices.ContainsFunc(addresses, dead.Same) })

	return len(listed) > 0 && probe(ctx, andDirectly(r.peers(listed))...).presence == absent
}

func (r HealthRequest) checkEtcd(ctx context.Context, c *node.Client) error {
	if err := checkMember(ctx, c); err != nil {
		return err
	}

	errs := make([]error, len(r.ControlPlanes))

	inParallel(r.ControlPlanes, func(i int, address node.Address) {
		if address.Same(r.Target.Node) {
			return
		}

		peer := r.peer(address)
		check := func(ctx context.Context, c *node.Client) (struct{}, error) { return struct{}{}, checkMember(ctx, c) }

		_, errs[i] = visit(ctx, peer, check)
		if node.Is(errs[i], node.Unreachable) {
			if _, err := visit(ctx, peer.direct(), check); err == nil {
				errs[i] = nil
			}
		}

		if node.Is(errs[i], node.Unreachable, node.Untrusted, node.Maintenance) {
			errs[i] = node.Pending(peer.Target, "failing the etcd check: %s", node.Problem(errs[i]))
		}
	})

	return cmp.Or(errs...)
}

func (r HealthRequest) awaitAPI(ctx context.Context, c *node.Client) error {
	api, err := dialKubernetes(ctx, c, r.Credentials, r.KubernetesEndpoint)
	if err != nil {
		return err
	}

	defer api.Close()

	return node.Poll(ctx, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, answerTimeout)
		defer cancel()

		if err := api.Ready(ctx); err != nil {
			return node.Pending(c.Target(), "failing the api check (%v)", err).WithHint("check that cluster_endpoint leads to the control planes, also from here, or set the provider's kubernetes_endpoint")
		}

		return nil
	})
}

func (r HealthRequest) awaitHealthy(ctx context.Context, c *node.Client) error {
	var progress healthProgress

	start := time.Now()
	err := node.Poll(ctx, func(ctx context.Context) error {
		scope, err := r.scope(ctx, c)
		if err != nil {
			if retry.Ended(ctx) == nil {
				progress = healthProgress{}
			}

			return err
		}

		return c.CheckHealth(ctx, scope.controlPlanes, scope.workers, func(line string) error {
			if problem := scope.staleBy(line); problem != "" {
				progress.failure = problem

				return node.Pending(r.Target, "%s", problem)
			}

			progress.record(line)

			return nil
		})
	})

	if cause, last := retry.Ended(ctx), cmp.Or(progress.failure, progress.line); err != nil && cause != nil && last != "" {
		return node.GaveUp(node.Pending(r.Target, "finding the cluster unhealthy (%s)", last), cause, time.Since(start))
	}

	return err
}

// healthProgress keeps a check's failure until that check passes, since each run starts again with the first.
type healthProgress struct{ line, failure string }

func (p *healthProgress) record(line string) {
	p.line = line

	switch check, state, _ := strings.Cut(line, ": "); {
	case state == "...", !strings.HasPrefix(check, "waiting for "):
	case state != "OK" && state != "SKIP":
		p.failure = line
	case strings.HasPrefix(p.failure, check):
		p.failure = ""
	}
}
