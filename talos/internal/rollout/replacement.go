package rollout

import (
	"cmp"
	"context"
	"slices"
)

// Ticket stands for a planned resource.
type Ticket int

// Refreshed notes the machines of a resource in state. Terraform plans a tainted one as a bare create.
func (c *Coordinator) Refreshed(holds []Removal) {
	c.roster.refreshed.Store(true)
	c.roster.mu.Lock()
	defer c.roster.mu.Unlock()

	c.roster.unplanned = append(c.roster.unplanned, filter(holds, Removal.wipes)...)
}

// planReplacement adds the wipes of the resource that a create replaces: Terraform plans no destroy for it.
func (p *planning) planReplacement(ctx context.Context) {
	holds, replaces := p.roster.replaced(p.intent.Replaces, p.claims)
	if !replaces {
		return
	}

	p.owner = cmp.Or(p.intent.Replaces, p.owner)

	for _, c := range p.claims {
		c.owner, c.isNew = p.owner, false
		if len(holds) > 0 {
			c.cluster = p.clusterKey(holds[0].Credentials)
		}
	}

	wipes := filter(holds, func(held Removal) bool { return held.wipes() && !p.IsDead(held.Target) })

	for i, c := range p.claimWipes(ctx, wipes) {
		c.deliberate = true
		p.claims = append(p.claims, c)
		p.warnf(c.Target, "will be reset, which wipes it (%s), because its resource is replaced; "+
			"with create_before_destroy, a machine that stays is not", wipes[i].Wipe)
	}
}

// notePlanned notes that a resource in state has been planned, and what it holds.
func (r *roster) notePlanned(owner Ticket, holds []Removal) {
	r.mu.Lock()
	defer r.mu.Unlock()

	r.holds[owner] = holds

	for _, held := range holds {
		if i := slices.IndexFunc(r.unplanned, func(other Removal) bool { return other.Target == held.Target }); i >= 0 {
			r.unplanned = slices.Delete(r.unplanned, i, i+1)
		}
	}
}

// replaced gives the machines of the resource that a create replaces: that of the ticket, or a tainted one, which was
// refreshed and never planned.
func (r *roster) replaced(ticket Ticket, keeps []*claim) (holds []Removal, replaces bool) {
	r.mu.Lock()
	defer r.mu.Unlock()

	if ticket != 0 {
		r.claims = slices.DeleteFunc(r.claims, func(c *claim) bool { return c.owner == ticket && c.fate == kept })

		return r.holds[ticket], true
	}

	holds = filter(r.unplanned, func(held Removal) bool {
		return slices.ContainsFunc(keeps, func(c *claim) bool { return c.is(held.Member) })
	})

	return holds, len(holds) > 0
}
