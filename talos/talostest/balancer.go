package talostest

import (
	"cmp"
	"context"
	"fmt"
	"net"
)

// balancer is the network's Kubernetes endpoint.
type balancer struct {
	listener net.Listener
}

func (nw *Network) openBalancer() error {
	listener, err := listenLoopback(cmp.Or(nw.options.kubernetesListen, "127.0.0.1:0"))
	if err != nil {
		return fmt.Errorf("opening the Kubernetes endpoint: %w", err)
	}

	nw.balancer = &balancer{listener: listener}

	return nil
}

func (b *balancer) close() {
	if b != nil {
		_ = b.listener.Close()
	}
}

// KubernetesEndpoint is the URL of a load balancer over the control planes, for use as the cluster endpoint.
func (nw *Network) KubernetesEndpoint() string {
	return "https://" + nw.balancer.listener.Addr().String()
}

func (n *Node) apiServerLauncher(ctx context.Context) func() error {
	return func() error { return sleep(ctx, n.pause) }
}
