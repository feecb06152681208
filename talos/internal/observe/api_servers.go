package observe

import (
	"context"

	"github.com/blang/semver/v4"
	"github.com/siderolabs/gen/xslices"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/safety"
	"terraform-provider-talos/talos/internal/version"
)

// Members gives the control planes that are in etcd, and none before bootstrap.
func (c *Cluster) Members(ctx context.Context, from Machine) ([]Peer, error) {
	switch entry := c.FindControlPlane(ctx, from); {
	case !entry.Found:
		return nil, node.Pending(from.Target, "unable to learn the API servers' versions, as no control plane answers").WithHint(HintEndpoint)
	case entry.State() == safety.NoQuorum:
		return nil, node.Pending(from.Target, "unable to learn the API servers' versions, as etcd has no quorum").WithHint("repair etcd first")
	case entry.State() == safety.NotStarted:
		return nil, nil
	default:
		return xslices.Filter(c.ControlPlanes(ctx, entry), func(peer Peer) bool { return peer.Seat != safety.NoSeat }), nil
	}
}

// APIServer is the kube-apiserver of one control plane.
type APIServer struct {
	Peer
	Configured semver.Version
	Running    semver.Version // zero unless it is ready
}

// Settled reports whether it runs the version that it is configured for.
func (a APIServer) Settled() bool { return a.Err == nil && a.Running.EQ(a.Configured) }

// Trouble says why it is not Settled.
func (a APIServer) Trouble() string {
	if a.Err != nil {
		return a.String() + " is " + node.Problem(a.Err)
	}
	return "that of " + a.String() + " is not ready on " + a.Configured.String()
}

// APIServers gives that of every etcd member, without dialling Kubernetes.
func (c *Cluster) APIServers(ctx context.Context, from Machine) ([]APIServer, error) {
	members, err := c.Members(ctx, from)

	return xslices.Map(members, func(peer Peer) APIServer {
		server := APIServer{Peer: peer}
		if config := peer.Config(); config != nil {
			server.Configured = safety.ParseVersions(config.KubernetesVersions()).APIServer
		}
		if peer.Err == nil && peer.Faults[safety.APIServer] == "" {
			if server.Running = version.Parse(peer.Pods.APIServer.Tag); !version.Known(server.Running) {
				server.Running = server.Configured
			}
		}
		return server
	}), err
}
