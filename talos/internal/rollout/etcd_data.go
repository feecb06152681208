package rollout

import (
	"context"
	"errors"
	"slices"

	"github.com/siderolabs/gen/xslices"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/parallel"
	"terraform-provider-talos/talos/internal/safety"
)

// named are the control planes that the HCL names: to this resource, or to another that this run has planned.
func (b *bootstrap) named(ctx context.Context) []node.Address {
	// A virtual IP cannot answer before there is an etcd.
	addresses := slices.Concat(b.request.ControlPlanes, xslices.Filter(b.request.Endpoints, func(endpoint node.Address) bool {
		return len(b.virtual) == 0 || !safety.Overlap(endpoint.IPs(ctx), b.virtual)
	}))

	for _, c := range b.coordinator.Roster.In(b.cluster.files.Cluster) {
		if c.KeepsControlPlane() && !slices.ContainsFunc(addresses, c.Target.Node.Same) {
			addresses = append(addresses, c.Target.Node)
		}
	}
	return addresses
}

// findEtcdData names another control plane that has some, or gives "" if it is sure that none has. Unlike a search for a
// control plane it needs an answer from each, also from a dead one: a mistake in that list must not start a second cluster.
func (b *bootstrap) findEtcdData(ctx context.Context) (string, error) {
	peers, err := b.client.Peers(ctx)
	if err != nil {
		return "", err
	}
	for _, address := range b.named(ctx) {
		peers = append(peers, node.Peer{Addresses: []node.Address{address}, ControlPlane: true})
	}
	peers = xslices.Filter(peers, func(peer node.Peer) bool {
		return peer.ControlPlane && !slices.ContainsFunc(peer.Addresses, b.Target.Node.Same)
	})

	errHasData := errors.New("has etcd data")
	errs := parallel.Map(peers, func(peer node.Peer) error {
		hasData, err := observe.AskAny(ctx, observe.AndDirect(b.Via(peer.Addresses...)...), observe.HasEtcdData)
		if hasData {
			return errHasData
		}
		return err
	})
	if i := slices.Index(errs, errHasData); i >= 0 {
		return peers[i].Addresses[0].String(), nil
	}
	if b.servesKubernetes(ctx) {
		return "the control plane behind cluster_endpoint", nil
	}

	var unasked error
	for i, err := range errs {
		switch address := peers[i].Addresses[0]; {
		case err == nil:
		case node.Is(err, node.Worker, node.ForeignCA) && slices.Contains(b.request.Endpoints, address): // A talosconfig may list more.
		case node.Is(err, node.Unreachable, node.Worker, node.ForeignCA, node.Maintenance) && b.cluster.IsDead(peers[i].Addresses...):
		case !node.IsRetryable(err):
			return "", node.Errorf(b.Target, "not bootstrapped, because control plane %s cannot be asked whether it has etcd data: %s", address, node.Problem(err)).
				WithHint("check control_plane_nodes and the endpoints of the talosconfig")
		case unasked == nil:
			unasked = node.Pending(b.Target, "not bootstrapped, because control plane %s may have etcd data and is %s", address, node.Problem(err)).
				WithHint("bring it up; if it is gone for good, list it in the provider's dead_nodes")
		}
	}
	return "", unasked
}

// servesKubernetes reports whether an API server answers at the cluster's endpoint, which none does before there is an etcd.
func (b *bootstrap) servesKubernetes(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, observe.AnswerTimeout/2)
	defer cancel()

	active, err := observe.ActiveConfig(ctx, b.client)
	return err == nil && b.cluster.KubernetesAnswers(ctx, active)
}

// ObserveEtcd says what is wrong with the etcd of a control plane's cluster: learners, or no data on any that answers.
// It includes ObserveDead.
func (c *Coordinator) ObserveEtcd(ctx context.Context, request BootstrapRequest) (pendingDead, warnings []string) {
	j, err := c.newJob(request.Machine, 0)
	if err != nil {
		return nil, nil
	}
	defer j.close()

	j.cluster.Bootstrapped.Store(true)

	brief, cancel := context.WithTimeout(ctx, observe.AnswerTimeout)
	defer cancel()

	switch hasData, err := j.client.HasEtcdData(brief); {
	case err != nil:
		return nil, nil
	case hasData:
		learners, _ := j.JoinWarnings(brief, j.client)
		pendingDead, warnings = j.cluster.ObserveDead(ctx, request.Machine)
		return pendingDead, append(learners, warnings...)
	}

	// A silent peer shows no data.
	if other, _ := (&bootstrap{job: j, request: request}).findEtcdData(brief); other == "" {
		j.warnf("the cluster has no etcd: no control plane that answers has its data\n" +
			"A refresh never bootstraps. For recovery, set recover_from to a snapshot and apply with -replace on this talos_bootstrap. " +
			"Without recover_from, that starts an empty cluster.")
	}
	return nil, j.warnings
}
