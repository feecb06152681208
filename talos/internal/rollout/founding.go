package rollout

import (
	"context"
	"errors"
	"slices"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
)

// PlanBootstrap enters a bootstrap into the roster. An apply hears nothing of the resources that it does not change,
// so only the plan can hold a bootstrap against their control planes.
func (c *Coordinator) PlanBootstrap(ctx context.Context, request BootstrapRequest) error {
	if hasData, _ := visit(ctx, request.Member, hasEtcdData); hasData {
		return nil
	}

	claims := c.roster.addBootstrap(request)

	return errors.Join(c.checkOthersAreKnown(ctx, request, claims), c.checkBootstraps(ctx, []BootstrapRequest{request}, claims))
}

// checkOthersAreKnown refuses to bootstrap a cluster a second time if nothing says which other control planes it has.
// With -target, the plan hears of none.
func (c *Coordinator) checkOthersAreKnown(ctx context.Context, request BootstrapRequest, claims []*claim) error {
	if !c.clusterOf(request.Credentials).bootstrapped.Load() || len(request.ControlPlanes)+len(request.Endpoints) > 0 {
		return nil
	}

	config, _ := visit(ctx, request.Member, readActive)

	for _, peer := range claims {
		switch {
		case peer.fate != kept || peer.role != machineconfig.ControlPlane || peer.cluster != c.clusterKey(request.Credentials):
		case !peer.is(request.Member):
			return nil
		case config == nil:
			config, _ = machineconfig.Parse(peer.config) // It may be unknown.
		}
	}

	if config == nil || config.Discovers() {
		return nil
	}

	return node.Errorf(request.Target, "a bootstrap could start a second cluster, because discovery is off and the plan knows no other control plane to ask").
		WithHint("list every control plane in control_plane_nodes, also if this is the only one")
}

func hasEtcdData(ctx context.Context, c *node.Client) (bool, error) { return c.HasEtcdData(ctx) }

// checkBootstraps holds a new bootstrap against the roster's claims, or new claims against its bootstraps.
func (c *Coordinator) checkBootstraps(ctx context.Context, requests []BootstrapRequest, claims []*claim) error {
	var errs []error

	for _, request := range requests {
		cluster, asked := c.clusterKey(request.Credentials), slices.Concat(request.ControlPlanes, request.Endpoints)
		peers := filter(claims, func(peer *claim) bool {
			return peer.fate == kept && peer.role == machineconfig.ControlPlane && peer.cluster == cluster && peer.located() && peer.wasConfigured &&
				!peer.Target.Node.Same(request.Target.Node) && !slices.ContainsFunc(asked, peer.Target.Node.Same) && !c.IsDead(peer.Target)
		})

		found := make([]error, len(peers))

		inParallel(peers, func(i int, peer *claim) { found[i] = checkUnasked(ctx, request.Target, peer.Member) })

		errs = append(errs, found...)
	}

	return errors.Join(errs...)
}

// checkUnasked refuses a bootstrap beside a control plane that the apply might not think to ask, unless that has no data.
func checkUnasked(ctx context.Context, target node.Target, peer Member) error {
	hidden, err := visit(ctx, peer, func(ctx context.Context, c *node.Client) (bool, error) {
		hasData, err := c.HasEtcdData(ctx)
		if !hasData {
			return false, err
		}

		known, err := c.Peers(ctx)

		return !slices.ContainsFunc(known, func(p node.Peer) bool { return p.Hostname != "" }), err
	})

	switch {
	case node.Is(err, node.Unreachable):
		return node.Errorf(target, "a bootstrap could start a second cluster, because control plane %s may have etcd data and does not answer", peer.Target).
			WithHint("bring it up; if it is gone for good, list it in the provider's dead_nodes")
	case err == nil && hidden:
		return node.Errorf(target, "a bootstrap could start a second cluster, because control plane %s has etcd data and discovery does not show it", peer.Target).
			WithHint("add it to control_plane_nodes")
	default:
		return nil
	}
}

// ObserveEtcd says what is wrong with the etcd of a control plane's cluster: learners, or no data on any that answers.
// It includes ObserveDead.
func (c *Coordinator) ObserveEtcd(ctx context.Context, request BootstrapRequest) (pendingDead, warnings []string) {
	j, err := c.newJob(request.Member, 0)
	if err != nil {
		return nil, nil
	}

	defer j.client.Close()

	j.cluster.bootstrapped.Store(true)

	brief, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()

	switch hasData, err := j.client.HasEtcdData(brief); {
	case err != nil:
		return nil, nil
	case hasData:
		learners := learnerWarnings(brief, j.client)
		pendingDead, warnings = c.ObserveDead(ctx, request.Member)

		return pendingDead, append(learners, warnings...)
	}

	// A silent peer shows no data.
	if holder, _ := (&bootstrap{job: j, request: request}).findHolder(brief); holder == "" {
		j.warnf("the cluster has no etcd: no control plane that answers has its data\n" +
			"A refresh never bootstraps. For recovery, set recover_from to a snapshot and apply with -replace on this talos_bootstrap. " +
			"Without recover_from, that starts an empty cluster.")
	}

	return nil, j.warnings
}
