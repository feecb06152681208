package health

import (
	"context"
	"slices"

	"github.com/siderolabs/gen/xslices"

	"terraform-provider-talos/talos/internal/kube"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
)

// checkNodes gives a retryable error until each machine has registered, and each Node is Ready.
func (r Request) checkNodes(ctx context.Context, c *node.Client, nodes []kube.Node) error {
	for _, n := range nodes {
		if !n.Ready && !r.isDead(ctx, observe.ParseIPs(n.Addresses...)...) {
			return node.Pending(r.Target, "waiting for Node %s to be Ready", n.Name).WithHint("a Node needs a CNI; kubectl describe node says what it lacks")
		}
	}

	peers, err := c.Peers(ctx)
	if err != nil {
		return err
	}

	// A list says which machines of its role to expect.
	peers = xslices.Filter(peers, func(peer node.Peer) bool {
		return peer.ControlPlane && len(r.ControlPlanes) == 0 || !peer.ControlPlane && len(r.Workers) == 0
	})
	machines, err := r.identify(ctx, slices.Concat(peersAt([]node.Address{r.Target.Node}), peersAt(r.ControlPlanes), peersAt(r.Workers), peers))

	for _, machine := range machines {
		if err == nil && !slices.ContainsFunc(nodes, func(n kube.Node) bool { return slices.Contains(n.Addresses, machine.kubelet) }) {
			err = node.Pending(r.Target, "waiting for %s to register its Node", machine.name).WithHint("read `talosctl logs kubelet` there")
		}
	}
	return err
}
