package rollout

import (
	"context"
	"slices"

	"terraform-provider-talos/talos/internal/node"
)

// named are the control planes that the HCL names: to this resource, or to another that this run has planned.
func (b *bootstrap) named(ctx context.Context) []node.Address {
	// A virtual IP cannot answer before there is an etcd.
	addresses := slices.Concat(b.request.ControlPlanes, filter(b.request.Endpoints, func(endpoint node.Address) bool {
		return len(b.virtual) == 0 || !slices.ContainsFunc(endpoint.IPs(ctx), func(ip string) bool { return slices.Contains(b.virtual, ip) })
	}))

	for _, address := range b.roster.keptControlPlanes(b.cluster.ledger.cluster) {
		if !slices.ContainsFunc(addresses, address.Same) {
			addresses = append(addresses, address)
		}
	}

	return addresses
}

// findHolder names a control plane that has etcd data, or gives "" if it is sure that none has.
func (b *bootstrap) findHolder(ctx context.Context) (string, error) {
	peers, err := b.client.Peers(ctx)
	if err != nil {
		return "", err
	}

	for _, address := range b.named(ctx) {
		peers = append(peers, node.Peer{Addresses: []node.Address{address}, ControlPlane: true})
	}

	peers = slices.DeleteFunc(peers, func(peer node.Peer) bool {
		return !peer.ControlPlane || slices.ContainsFunc(peer.Addresses, b.Target.Node.Same)
	})

	hasData, errs := b.askForData(ctx, peers)
	if i := slices.Index(hasData, true); i >= 0 {
		return peers[i].Addresses[0].String(), nil
	}

	if b.servesKubernetes(ctx) {
		return "the control plane behind cluster_endpoint", nil
	}

	for i, err := range errs {
		switch {
		case node.Is(err, node.Worker, node.ForeignCA) && slices.Contains(b.request.Endpoints, peers[i].Addresses[0]):
			errs[i] = nil // A talosconfig may list more than this cluster's control planes.
		case node.Is(err, node.Unreachable, node.Worker, node.ForeignCA, node.Maintenance) && b.dead.lists(peers[i].Addresses...):
			errs[i] = nil // It is asked all the same, since a mistake in the list must not start a second cluster.
		case err != nil && !node.IsRetryable(err):
			return "", node.Errorf(b.Target, "not bootstrapped, because control plane %s cannot be asked whether it has etcd data: %s", peers[i].Addresses[0], node.Problem(err)).
				WithHint("check control_plane_nodes and the endpoints of the talosconfig")
		}
	}

	for i, err := range errs {
		if err != nil {
			return "", node.Pending(b.Target, "not bootstrapped, because control plane %s may have etcd data and is %s", peers[i].Addresses[0], node.Problem(err)).
				WithHint("bring it up; if it is gone for good, list it in the provider's dead_nodes")
		}
	}

	return "", nil
}

// servesKubernetes reports whether an API server answers at the cluster's endpoint, which none does before there is an etcd.
func (b *bootstrap) servesKubernetes(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout/2)
	defer cancel()

	active, err := readActive(ctx, b.client)

	return err == nil && b.kubernetesAnswers(ctx, active)
}

// askForData asks each peer whether it has etcd data, through the endpoint and, failing that, directly.
func (j *job) askForData(ctx context.Context, peers []node.Peer) ([]bool, []error) {
	hasData, errs := make([]bool, len(peers)), make([]error, len(peers))

	question := func(ctx context.Context, c *node.Client) (bool, error) {
		hasData, err := c.HasEtcdData(ctx)
		if err == nil {
			return hasData, nil
		}

		// What the endpoint does not trust, and cannot be seen to be of another cluster, has no config.
		_, err = c.FindUnconfigured(ctx, err, nil)
		if node.Is(err, node.Untrusted) {
			return false, nil
		}

		return false, node.Tolerate(err, node.EndpointMaintenance)
	}

	inParallel(peers, func(i int, peer node.Peer) {
		ways := j.peers(peer.Addresses)

		hasData[i], errs[i] = visitAny(ctx, ways, question)
		if !node.Is(errs[i], node.Unreachable, node.Busy) {
			return
		}

		// Its public address, say, which the endpoint has no route to.
		if has, err := visit(ctx, ways[0].direct(), question); err == nil {
			hasData[i], errs[i] = has, nil
		}
	})

	return hasData, errs
}
