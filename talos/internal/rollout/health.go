package rollout

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"terraform-provider-talos/talos/internal/node"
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
}

// WaitReady waits until the cluster is ready or ctx ends, when the error names the check and the node that failed.
func WaitReady(ctx context.Context, request HealthRequest) error {
	var then func(context.Context, *node.Client) error

	switch request.WaitFor {
	case ReadyEtcd:
	case ReadyAPI:
		then = awaitAPI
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

		if _, errs[i] = visit(ctx, peer, check); node.Is(errs[i], node.Unreachable) {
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

func awaitAPI(ctx context.Context, c *node.Client) error {
	kubernetes, err := dialKubernetes(ctx, c)
	if err != nil {
		return err
	}

	defer kubernetes.Close()

	return node.Poll(ctx, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, answerTimeout)
		defer cancel()

		if err := kubernetes.Ready(ctx); err != nil {
			return node.Pending(c.Target(), "failing the api check (%v)", err).WithMend("check that cluster_endpoint leads to the control planes, also from here")
		}

		return nil
	})
}

func (r HealthRequest) awaitHealthy(ctx context.Context, c *node.Client) error {
	var progress string

	start := time.Now()
	err := node.Poll(ctx, func(ctx context.Context) error {
		controlPlanes, workers, err := r.nodeIPs(ctx, c)
		if err != nil {
			return err
		}

		return c.CheckHealth(ctx, controlPlanes, workers, func(line string) {
			// A check's first line, which ends in dots, says less than its last failure.
			if name, starting := strings.CutSuffix(line, "..."); !starting || !strings.HasPrefix(progress, name) {
				progress = line
			}
		})
	})

	if cause := node.Ended(ctx); err != nil && cause != nil && progress != "" {
		return node.GaveUp(node.Pending(r.Target, "finding the cluster unhealthy (%s)", progress), cause, time.Since(start))
	}

	return err
}

// nodeIPs gives the lists that Talos needs: IP addresses only, and both lists or neither, since it takes a node
// that is in neither for a stranger.
func (r HealthRequest) nodeIPs(ctx context.Context, c *node.Client) (controlPlanes, workers []string, err error) {
	if len(r.ControlPlanes)+len(r.Workers) == 0 {
		return nil, nil, nil
	}

	if controlPlanes, err = r.ipsOf(ctx, r.ControlPlanes); err != nil {
		return nil, nil, err
	}

	if workers, err = r.ipsOf(ctx, r.Workers); err != nil {
		return nil, nil, err
	}

	if len(controlPlanes) == 0 {
		members, err := c.EtcdMembers(ctx)
		if err != nil {
			return nil, nil, err
		}

		for _, member := range members {
			controlPlanes = append(controlPlanes, nameOf(member))
		}
	}

	if len(workers) == 0 {
		peers, err := c.Peers(ctx)
		if err != nil {
			return nil, nil, err
		}

		for _, peer := range filter(peers, func(peer node.Peer) bool { return !peer.ControlPlane }) {
			workers = append(workers, peer.Addresses[0].Host)
		}
	}

	return controlPlanes, workers, nil
}

// ipsOf asks a node that is given by name, or by a forwarded port, for its own address.
func (r HealthRequest) ipsOf(ctx context.Context, addresses []node.Address) ([]string, error) {
	ips, errs := make([]string, len(addresses)), make([]error, len(addresses))

	inParallel(addresses, func(i int, address node.Address) {
		if _, err := netip.ParseAddr(address.Host); err == nil && address.Same(node.Address{Host: address.Host}) {
			ips[i] = address.Host

			return
		}

		ips[i], errs[i] = visit(ctx, r.peer(address), func(ctx context.Context, c *node.Client) (string, error) { return c.DefaultAddress(ctx) })
	})

	return ips, node.Tolerate(cmp.Or(errs...), node.Maintenance)
}
