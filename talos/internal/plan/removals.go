package plan

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/siderolabs/gen/xslices"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/parallel"
	"terraform-provider-talos/talos/internal/preflight"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/internal/roster"
	"terraform-provider-talos/talos/internal/safety"
)

// Refreshed notes the machines of a resource in state. Terraform plans a tainted one as a bare create.
func (p *Planner) Refreshed(holds ...rollout.Removal) {
	p.refreshed.Store(true)

	p.mu.Lock()
	defer p.mu.Unlock()

	p.unplanned = append(p.unplanned, xslices.Filter(holds, rollout.Removal.Wipes)...)
}

// noteHolds notes that a resource in state has been planned, and what it holds.
func (r *resource) noteHolds() {
	r.mu.Lock()
	defer r.mu.Unlock()

	r.holds[r.owner] = r.Holds
	for _, held := range r.Holds {
		if i := slices.IndexFunc(r.unplanned, func(other rollout.Removal) bool { return other.Target == held.Target }); i >= 0 {
			r.unplanned = slices.Delete(r.unplanned, i, i+1)
		}
	}
}

// replacedHolds gives the machines of the resource that a create replaces: that of its ticket, or a tainted one, which
// was refreshed and never planned.
func (r *resource) replacedHolds() []rollout.Removal {
	r.mu.Lock()
	defer r.mu.Unlock()

	if r.Replaces != 0 {
		return r.holds[r.Replaces]
	}
	return xslices.Filter(r.unplanned, func(held rollout.Removal) bool {
		return slices.ContainsFunc(r.claims, func(c *roster.Claim) bool { return c.MayBe(held.Machine) })
	})
}

// planReplacement adds the wipes of the resource that a create replaces: Terraform plans no destroy for it.
func (r *resource) planReplacement(ctx context.Context) {
	holds := r.replacedHolds()
	if r.Replaces == 0 && len(holds) == 0 {
		return
	}

	r.owner = cmp.Or(r.Replaces, r.owner)
	r.run.Roster.Withdraw(r.owner)

	for _, c := range r.claims {
		if c.Owner, c.New = r.owner, false; len(holds) > 0 {
			c.Cluster = r.run.ClusterKey(holds[0].Credentials)
		}
	}

	wipes := xslices.Filter(holds, func(held rollout.Removal) bool { return held.Wipes() && !r.run.IsDead(held.Target.Node) })
	for i, c := range r.claimWipes(ctx, wipes) {
		c.Replaced, r.claims = true, append(r.claims, c)
		r.warnf(c.Target, "will be reset, which wipes it (%s), because its resource is replaced; "+
			"with create_before_destroy, a machine that stays is not", wipes[i].Scope())
	}
}

func (r *resource) planReleases(ctx context.Context) {
	keeps := slices.Clone(r.claims)
	undecided := slices.ContainsFunc(keeps, func(c *roster.Claim) bool { return !c.Located() })

	r.noteHolds()
	ends := r.endsCluster(ctx)

	for i, c := range r.claimWipes(ctx, r.Releases) {
		release := r.Releases[i]
		if c.EndsCluster = ends; ends && c.Outlook != nil {
			c.Outlook.Facts.Gates, c.Outlook.Facts.Pools = nil, nil
		}

		switch stays := slices.IndexFunc(keeps, func(keep *roster.Claim) bool { return keep.MayBe(c.Machine) }); {
		case stays >= 0 && release.Wipes():
			r.warnf(c.Target, "is the same machine as %s, and is not reset", keeps[stays].Target)
		case stays >= 0:
		case r.run.IsDead(c.Target.Node) && c.Role == machineconfig.ControlPlane:
			r.warnf(c.Target, "is listed in dead_nodes, so it is not reset; its etcd member and its Kubernetes Node are removed")
		case r.run.IsDead(c.Target.Node):
			r.warnf(c.Target, "is listed in dead_nodes, so it is not reset; its Kubernetes Node is removed")
		case release.Wipes():
			if r.announceWipe(ctx, c, release, undecided) {
				c.Ordered, r.claims = slices.ContainsFunc(keeps, (*roster.Claim).KeepsControlPlane), append(r.claims, c)
			}
		// A resource that holds the cluster's keys is destroyed with the whole cluster.
		case c.Role == machineconfig.ControlPlane && !undecided && (!r.Destroys || r.Holder == ""):
			r.warnf(c.Target, "is no longer managed, but stays an etcd member; to take it out of a cluster that lives on, apply reset_on_destroy = true first")
		}
	}
}

// announceWipe reports whether the plan is to count the machine as wiped.
func (r *resource) announceWipe(ctx context.Context, c *roster.Claim, release rollout.Removal, undecided bool) bool {
	switch {
	case r.Swaps:
		return r.planSwap(ctx, c, release.Scope())
	case undecided:
		r.warnf(c.Target, "may be reset, which wipes it (%s), if no address that is known only after apply leads to it", release.Scope())
	case release.Unconfigured:
		r.warnf(c.Target, "may be reset (%s), but only if it turns out to have a config", release.Scope())
	default:
		r.warnf(c.Target, "will be reset, which wipes it (%s)", release.Scope())
	}
	return true
}

// planSwap is for a resource with one node that gets a new address. Another resource may be about to take the old
// machine, and neither an apply nor a plan with -target hears of that. So the old machine is reset only if the plan knew
// the new address, and the resource installs the machine there, which is therefore not another's.
func (r *resource) planSwap(ctx context.Context, old *roster.Claim, wipe string) bool {
	switch successor := r.claims[0]; {
	case !successor.Located():
		r.warnf(old.Target, "may be reset (%s), but only if its resource is replaced, as the new address is known only after apply\n"+
			"If that leads to another machine while this one runs, the apply stops, and the CLI may call its plan inconsistent. "+
			"Then plan and apply again.", wipe)
		return false
	case old.Credentials.Cluster() != "" && !observe.Answers(ctx, old.Machine):
		r.warnf(old.Target, "may be reset (%s), but only if its resource is replaced, as the machine in state does not answer", wipe)
		return false
	case r.Wanted[0].Installed || successor.Installs:
		var ifStopped string
		if !r.refreshed.Load() {
			ifStopped = "\nIf the CLI reports an inconsistent displaced_node, the plan did not know the new address and nothing was changed: plan and apply again."
		}
		old.MayReset = true
		r.warnf(old.Target, "will be reset, which wipes it (%s)%s", wipe, ifStopped)
	default:
		r.warnf(old.Target, "may be reset (%s), but only if its resource is replaced\n"+
			"Otherwise the apply fails, as this resource does not install node %s: %s.", wipe, successor.Target, preflight.HintSwap)
	}
	return true
}

// MayReset reports whether the plan of a swap lets its apply reset the old machine.
func (p *Planner) MayReset(ticket roster.Ticket) bool {
	return len(p.run.Roster.Claims(func(c *roster.Claim) bool { return c.Owner == ticket && c.MayReset })) > 0
}

// claimWipes asks a machine for what state does not say: its node ID, its place in etcd, and how it is.
func (r *resource) claimWipes(ctx context.Context, removals []rollout.Removal) []*roster.Claim {
	return parallel.Map(removals, func(removal rollout.Removal) *roster.Claim {
		c, controlPlane := r.claim(removal.Machine, removal.Role, roster.Wiped), removal.Role == machineconfig.ControlPlane
		if controlPlane {
			r.run.Cluster(c.Credentials).AddRoutes(c.Target)
		}
		if !removal.Wipes() || r.run.IsDead(c.Target.Node) || !controlPlane && r.run.FaultsAtRefresh(c.Target)[safety.Talos] != "" {
			return c
		}

		_, err := observe.Ask(ctx, c.Machine, func(ctx context.Context, client *node.Client) (struct{}, error) {
			return struct{}{}, r.identify(ctx, client, c)
		})
		// Its silence is the apply's to report, by when it may answer.
		c.Unasked = controlPlane && c.MemberID == 0 && !removal.Unconfigured && node.IsRetryable(err) && !node.Is(err, node.Untrusted)
		if err == nil {
			c.Outlook = r.run.Outlook(ctx, c.Machine, controlPlane, safety.Effect{Leaves: true})
		}
		return c
	})
}

// unknownMember stands for the ID of a member whose etcd has no quorum to tell it.
const unknownMember = math.MaxUint64

// identify reads the machine's node ID and its place in etcd. Where there are dead nodes, a member that does not answer
// is no copy of etcd: the apply may remove it.
func (r *resource) identify(ctx context.Context, client *node.Client, c *roster.Claim) error {
	id, err := client.Identity(ctx)
	if err != nil || !c.HasID(id) {
		return err
	}
	if c.NodeID = id; c.Role != machineconfig.ControlPlane {
		return nil
	}

	etcd, err := observe.ReadEtcd(ctx, client)
	anyDead := len(r.run.DeadNodes) > 0
	if c.MemberID = etcd.Own.ID; anyDead && etcd.State == observe.Broken && etcd.Members == nil {
		c.MemberID = unknownMember
	}
	if err != nil || etcd.Own.ID == 0 {
		return err
	}

	voters := xslices.Filter(etcd.Members, func(member node.EtcdMember) bool { return !member.Learner })
	alive := parallel.Map(voters, func(member node.EtcdMember) bool {
		return !anyDead || member.ID == c.MemberID || observe.Probe(ctx, c.Via(member.Addresses...)...).Presence == observe.InCluster
	})
	for i, member := range voters {
		if c.Size++; alive[i] {
			c.Voters = append(c.Voters, member.ID)
		}
	}
	return nil
}
