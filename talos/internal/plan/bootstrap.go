package plan

import (
	"context"
	"errors"
	"slices"

	"github.com/siderolabs/gen/xslices"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/parallel"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/internal/roster"
)

// KeptBootstrap is a talos_bootstrap that the HCL has.
type KeptBootstrap struct {
	observe.Machine
	InState bool
	// UnknownCredentials is set if the plan does not know its next ones.
	UnknownCredentials bool
}

// KeepCluster tells the roster that the cluster is still wanted.
func (p *Planner) KeepCluster(ctx context.Context, b KeptBootstrap) error {
	r, cluster := &resource{Planner: p, Intent: Intent{Name: "a talos_bootstrap"}, owner: p.run.Roster.NewTicket()}, p.run.Cluster(b.Credentials)
	if b.InState {
		cluster.Bootstrapped.Store(true)
	}

	var dependents []roster.Dependent
	if b.UnknownCredentials && b.Located() {
		dependents = []roster.Dependent{{Target: b.Target}}
	}
	return errors.Join(cluster.CheckDead(ctx, b.Machine), p.run.Roster.Enter(r.claim(b.Machine, "", roster.Bootstrap)),
		p.run.Roster.PlanKeys(ctx, r.owner, roster.KeyPlan{}, dependents...))
}

// Bootstrap holds a new bootstrap against the roster's control planes. Only the plan can, as an apply hears nothing of
// the resources that it does not change.
func (p *Planner) Bootstrap(ctx context.Context, request rollout.BootstrapRequest) error {
	if hasData, _ := observe.Get(ctx, request.Machine, (*node.Client).HasEtcdData); hasData {
		return nil
	}

	p.mu.Lock()
	p.bootstraps = append(p.bootstraps, request)
	p.mu.Unlock()

	cluster := p.run.ClusterKey(request.Credentials)
	peers := p.run.Roster.Claims(func(c *roster.Claim) bool { return c.KeepsControlPlane() && c.Cluster == cluster })
	return errors.Join(p.checkOthersAreKnown(ctx, request, peers), p.checkBootstraps(ctx, []rollout.BootstrapRequest{request}, peers))
}

func (p *Planner) plannedBootstraps() []rollout.BootstrapRequest {
	p.mu.Lock()
	defer p.mu.Unlock()

	return slices.Clone(p.bootstraps)
}

// checkOthersAreKnown refuses to bootstrap a cluster a second time if nothing says which other control planes it has.
// With -target, the plan hears of none.
func (p *Planner) checkOthersAreKnown(ctx context.Context, request rollout.BootstrapRequest, peers []*roster.Claim) error {
	if !p.run.Cluster(request.Credentials).Bootstrapped.Load() || len(request.ControlPlanes)+len(request.Endpoints) > 0 ||
		slices.ContainsFunc(peers, func(peer *roster.Claim) bool { return !peer.MayBe(request.Machine) }) {
		return nil
	}

	config, _ := observe.Ask(ctx, request.Machine, observe.ActiveConfig)
	if config == nil && len(peers) > 0 {
		config, _ = machineconfig.Parse(peers[0].Config) // It may be unknown.
	}
	if config == nil || config.Discovers() {
		return nil
	}
	return node.Errorf(request.Target, "a bootstrap could start a second cluster, because discovery is off and the plan knows no other control plane to ask").
		WithHint("list every control plane in control_plane_nodes, also if this is the only one")
}

// checkBootstraps holds a new bootstrap against the roster's claims, or new claims against the planned bootstraps.
func (p *Planner) checkBootstraps(ctx context.Context, requests []rollout.BootstrapRequest, claims []*roster.Claim) error {
	var errs []error
	for _, request := range requests {
		cluster, asked := p.run.ClusterKey(request.Credentials), slices.Concat(request.ControlPlanes, request.Endpoints, []node.Address{request.Target.Node})
		peers := xslices.Filter(claims, func(peer *roster.Claim) bool {
			return peer.KeepsControlPlane() && peer.Cluster == cluster && peer.Located() && peer.WasConfigured &&
				!slices.ContainsFunc(asked, peer.Target.Node.Same) && !p.run.IsDead(peer.Target.Node)
		})
		errs = append(errs, parallel.Map(peers, func(peer *roster.Claim) error { return checkUnasked(ctx, request.Target, peer.Machine) })...)
	}
	return errors.Join(errs...)
}

// checkUnasked refuses a bootstrap beside a control plane that the apply might not think to ask, unless that has no data.
func checkUnasked(ctx context.Context, target node.Target, peer observe.Machine) error {
	hidden, err := observe.Ask(ctx, peer, func(ctx context.Context, c *node.Client) (bool, error) {
		if hasData, err := c.HasEtcdData(ctx); !hasData {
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
