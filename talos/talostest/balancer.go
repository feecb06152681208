package talostest

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
)

func (nw *Network) openBalancer() (err error) {
	nw.balancer, err = listenLoopback(cmp.Or(nw.options.kubernetesListen, "127.0.0.1:0"))
	if err != nil {
		return fmt.Errorf("opening the Kubernetes endpoint: %w", err)
	}

	nw.running.Go(func() {
		for {
			conn, err := nw.balancer.Accept()
			if err != nil {
				return
			}

			nw.running.Go(func() { nw.balance(conn) })
		}
	})

	return nil
}

// KubernetesEndpoint is the URL of a load balancer over the control planes, for use as the cluster endpoint.
// It closes connections until an API server is ready, which takes an etcd with quorum.
func (nw *Network) KubernetesEndpoint() string { return "https://" + nw.balancer.Addr().String() }

// virtualIP is the state of SlowVIP.
type virtualIP struct {
	holder *Node
	moving bool
}

func (nw *Network) reconcileVIP() {
	vip := &nw.vip
	if nw.options.vipDelay == 0 || vip.moving || vip.holder != nil && vip.holder.apiServerReady() {
		return
	}

	vip.holder, vip.moving = nil, nw.firstServing() != nil

	if vip.moving {
		nw.after(nw.ctx, nw.options.vipDelay, func() { *vip = virtualIP{holder: nw.firstServing()} })
	}
}

// balanced returns the control plane that the endpoint leads to, or nil.
func (nw *Network) balanced() *Node {
	if nw.options.vipDelay != 0 {
		return nw.vip.holder
	}

	return nw.firstServing()
}

// firstServing prefers, of several clusters, one whose config names the endpoint.
func (nw *Network) firstServing() (chosen *Node) {
	for _, n := range nw.nodes {
		switch {
		case !n.apiServerReady():
		case n.active.provider.Cluster().Endpoint().Host == nw.balancer.Addr().String():
			return n
		case chosen == nil:
			chosen = n
		}
	}

	return chosen
}

func (nw *Network) balance(client net.Conn) {
	defer client.Close()

	backend := read(nw, func() string {
		if n := nw.balanced(); n != nil {
			return n.boot.pods.endpoint
		}

		return ""
	})
	if backend == "" {
		return
	}

	ctx, cancel := context.WithCancel(nw.ctx)
	defer cancel()

	server, err := new(net.Dialer).DialContext(ctx, "tcp", backend)
	if err != nil {
		return
	}

	defer server.Close()

	for _, direction := range [][2]net.Conn{{client, server}, {server, client}} {
		go func() {
			_, _ = io.Copy(direction[0], direction[1]) // either side may hang up

			cancel()
		}()
	}

	<-ctx.Done()
}
