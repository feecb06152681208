package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
)

// Keep is a machine that a resource wants to hold a config. What the plan does not know yet is zero.
type Keep struct {
	Change
	Role   machineconfig.Role
	Digest string
	// CAs are the Talos CAs of a config that comes from outside the resource.
	CAs []string
	// Draft is the config with placeholders for secrets that are yet to be made. It is never sent.
	Draft string
	// Pending is set if the apply will, or may, send the config.
	Pending bool
	New     bool // to state
	// WasConfigured is set if an earlier run saw the machine with its config.
	WasConfigured bool
	// Installed is set if an earlier run of this resource sent it a first config, and failed before state had its address.
	Installed bool
}

// Intent is what the plan of one resource wants of machines.
type Intent struct {
	// Name describes the resource in messages. Terraform does not tell a provider its address.
	Name string
	// Resource tells it from the resources of every provider alias, for as long as it is in state.
	Resource string
	Keys     Keys
	Keeps    []Keep
	// Releases are the machines at the addresses that the resource gives up. Those with a Wipe are reset.
	Releases []Removal
	// Holds are all of its machines in state, as they would be removed.
	Holds []Removal
	// Replaces is the Ticket of the update that Terraform plans before the create of a replacement.
	Replaces          Ticket
	Creates, Destroys bool
	// Swaps is set if it has one node, whose address changes or may change.
	Swaps bool
}

// Plan enters a resource into the roster. It says what the apply will do to the nodes that answer within five
// seconds, and what it may do to the rest. Its error is for what a node or the roster refuses. It changes no node.
func (c *Coordinator) Plan(ctx context.Context, intent Intent) (Ticket, []string, error) {
	// Only the destroy that follows a create_before_destroy is planned during an apply, and the guard knows of that create.
	if len(intent.Keeps) == 0 && c.roster.applying.Load() {
		return 0, nil, nil
	}

	p := &planning{Coordinator: c, intent: intent, owner: c.roster.newOwner()}

	if err := p.planKeys(ctx); err != nil {
		return 0, nil, err
	}

	err := p.planKeeps(ctx)
	if intent.Creates {
		p.planReplacement(ctx)
	} else {
		p.planReleases(ctx)
	}

	return p.owner, p.warnings, errors.Join(err, p.checkDead(ctx), c.enter(p.claims), c.checkBootstraps(ctx, c.roster.plannedBootstraps(), p.claims))
}

// planning is one call of Plan.
type planning struct {
	*Coordinator
	intent Intent
	owner  Ticket

	claims   []*claim
	warnings []string
}

func (p *planning) warnf(target node.Target, format string, args ...any) {
	p.warnings = append(p.warnings, fmt.Sprintf("node %s: ", target)+fmt.Sprintf(format, args...))
}

func (p *planning) claim(member Member, role machineconfig.Role, fate fate) *claim {
	return &claim{
		Member: member, owner: p.owner, resource: p.intent.Resource, name: p.intent.Name, cluster: p.clusterKey(member.Credentials), role: role, fate: fate,
	}
}

func (p *planning) planKeeps(ctx context.Context) error {
	keeps := p.intent.Keeps
	claims, forecasts := make([]*claim, len(keeps)), make([]forecast, len(keeps))

	inParallel(keeps, func(i int, keep Keep) {
		keep.MayBeAbsent = keep.New

		f := p.forecast(ctx, keep)
		c := p.claim(keep.Member, keep.Role, kept)
		c.NodeID, c.digest, c.isNew, c.change = cmp.Or(f.nodeID, keep.NodeID), keep.Digest, keep.New, f.change
		c.config, c.wasConfigured, c.installs = keep.Config, keep.WasConfigured, keep.Insecure && c.NodeID == "" && c.located()

		if keep.Role == machineconfig.ControlPlane {
			p.noteControlPlane(keep.Member)
		}

		switch dead := p.IsDead(keep.Target); {
		case dead && c.installs:
			f.warnings = append(f.warnings, Describe(keep.Target)+": is listed in dead_nodes, so a blank machine there is installed, whatever its hardware")
		case dead:
			f.warnings = append(f.warnings, Describe(keep.Target)+": is listed in dead_nodes, but the HCL still has it; remove it there too, "+
				"unless a new machine has the address: then take it out of dead_nodes after this apply")
		case !dead && keep.Failure != nil && keep.Failure.Wanted == keep.Digest && c.located() && !p.IsOver(ctx, keep.Failure, keep.Member):
			c.failure = keep.Failure
		}

		claims[i], forecasts[i] = c, f
	})

	var errs []error

	for _, f := range forecasts {
		p.warnings, errs = append(p.warnings, f.warnings...), append(errs, f.err)
	}

	p.claims = claims

	return errors.Join(errs...)
}

func (p *planning) planReleases(ctx context.Context) {
	keeps := slices.Clone(p.claims)
	undecided := slices.ContainsFunc(keeps, func(c *claim) bool { return !c.located() })
	ordered := slices.ContainsFunc(keeps, func(c *claim) bool { return c.role == machineconfig.ControlPlane })

	p.roster.notePlanned(p.owner, p.intent.Holds)

	for i, c := range p.claimWipes(ctx, p.intent.Releases) {
		release, ledger := p.intent.Releases[i], p.ledgerOf(c.Credentials)

		switch stays := slices.IndexFunc(keeps, func(keep *claim) bool { return keep.is(c.Member) }); {
		case stays >= 0:
			if release.wipes() {
				p.warnf(c.Target, "is the same machine as %s, and is not reset", keeps[stays].Target)
			}

			continue
		case p.IsDead(c.Target):
			p.warnOfDeadRemoval(c)

			continue
		case undecided && !release.wipes():
			continue
		case p.intent.Swaps && release.wipes():
			if !p.planSwap(ctx, c, release.Wipe) {
				continue
			}
		case undecided:

			p.warnf(c.Target, "may be reset, which wipes it (%s), if no address that is known only after apply leads to it", release.Wipe)
		case release.wipes() && release.Unconfigured:
			p.warnf(c.Target, "may be reset (%s), but only if it turns out to have a config", release.Wipe)
		case release.wipes():
			p.warnf(c.Target, "will be reset, which wipes it (%s)", release.Wipe)
		case c.role == machineconfig.ControlPlane && len(keeps) > 0:
			p.warnf(c.Target, "is no longer managed, but stays an etcd member; to take it out, apply reset_on_destroy = true first")
		}

		if !undecided {
			ledger.remove(victimEntry, release.key())
		}

		if release.wipes() {
			c.ordered = ordered
			p.claims = append(p.claims, c)
		}
	}
}

func (p *planning) warnOfDeadRemoval(c *claim) {
	remains := "its Kubernetes Node is"
	if c.role == machineconfig.ControlPlane {
		remains = "its etcd member and its Kubernetes Node are"
	}

	p.warnf(c.Target, "is listed in dead_nodes, so it is not reset; %s removed", remains)
}

// checkDead looks for dead nodes by the ways of the resource's own nodes.
func (p *planning) checkDead(ctx context.Context) error {
	var errs []error

	for _, keep := range p.intent.Keeps {
		errs = append(errs, p.CheckDead(ctx, keep.Member))
	}

	for _, held := range p.intent.Holds {
		errs = append(errs, p.CheckDead(ctx, held.Member))
	}

	return cmp.Or(errs...)
}

// PlanDisruption enters a reboot or an upgrade into the roster. Change is nil if none is due.
func (c *Coordinator) PlanDisruption(ctx context.Context, member Member, change *Impact, failure *Failure) error {
	entry := &claim{Member: member, owner: c.roster.newOwner(), cluster: c.clusterKey(member.Credentials), change: change}
	if failure != nil && change != nil && failure.Wanted == change.Digest && !c.IsOver(ctx, failure, member) {
		entry.failure = failure
	}

	return c.roster.add([]*claim{entry})
}
