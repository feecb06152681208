package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"terraform-provider-talos/talos/internal/node"
)

// Keys are the Talos CAs whose private keys a resource or a file holds. The CAs are certificates, as PEM.
type Keys struct {
	// Holder describes it in messages, and WayOut says how to keep its keys.
	Holder, WayOut string
	// Stored are those that it has now, and Planned those that it is known to have after the apply.
	Stored, Planned []string
}

// heldKey is the key of one CA, and what holds it now.
type heldKey struct{ Holder, WayOut, CA string }

func (k Keys) stored() (keys []heldKey) {
	for _, ca := range k.Stored {
		keys = append(keys, heldKey{k.Holder, k.WayOut, ca})
	}

	return keys
}

// dependent is a node that the HCL keeps, and whose config or credentials the plan changes.
type dependent struct {
	Target node.Target
	// CAs are the Talos CAs of the config that it is to have, if that is known.
	CAs []string
}

// FoundKeys notes the keys of a refreshed holder. Terraform plans a tainted resource as a bare create, right after its
// refresh. So they count as discarded if the create of a holder is planned before their own holder is.
func (c *Coordinator) FoundKeys(keys Keys) {
	c.roster.mu.Lock()
	defer c.roster.mu.Unlock()

	c.roster.unplannedKeys = append(c.roster.unplannedKeys, keys.stored()...)
}

// planKeys notes what a resource holds after the apply, and gives what it, or the one that it replaces, discards.
func (r *roster) planKeys(owner Ticket, intent Intent) (discards []heldKey) {
	r.mu.Lock()
	defer r.mu.Unlock()

	for _, key := range intent.Keys.stored() {
		if i := slices.Index(r.unplannedKeys, key); i >= 0 {
			r.unplannedKeys = slices.Delete(r.unplannedKeys, i, i+1)
		}
	}

	if intent.Destroys {
		return intent.Keys.stored()
	}

	if intent.Creates && intent.Keys.Holder != "" {
		// The update that Terraform plans before a replacement does not count.
		discards, r.unplannedKeys = slices.Concat(r.keys[intent.Replaces].stored(), r.unplannedKeys), nil
		delete(r.keys, intent.Replaces)
	}

	if len(intent.Keys.Stored)+len(intent.Keys.Planned) > 0 {
		r.keys[owner] = intent.Keys
	}

	return discards
}

// lostOf leaves out the keys that a resource is known to hold after the apply, and those whose holder stays after all.
func (r *roster) lostOf(discards []heldKey) []heldKey {
	r.mu.Lock()
	defer r.mu.Unlock()

	for _, keys := range r.keys {
		discards = filter(discards, func(key heldKey) bool {
			return !slices.Contains(keys.Planned, key.CA) && !slices.Contains(keys.stored(), key)
		})
	}

	return discards
}

// planKeys refuses to lose the last copy of a CA's key while a node that stays answers with that CA.
func (p *planning) planKeys(ctx context.Context) error {
	discards := p.roster.planKeys(p.owner, p.intent)

	// Other aliases hear only of losses, so that a file can refuse and never permit. Without it, this one sees its own.
	_ = p.discards.add(p.roster.lostOf(discards)...)

	var dependents []dependent

	for _, keep := range filter(p.intent.Keeps, func(keep Keep) bool { return keep.Pending || keep.New }) {
		if keep.Target.Node.Host != "" {
			dependents = append(dependents, dependent{keep.Target, keep.CAs})

			continue
		}

		for _, held := range p.intent.Holds {
			dependents = append(dependents, dependent{held.Target, keep.CAs})
		}
	}

	return p.checkKeys(ctx, dependents, len(discards) > 0)
}

// checkKeys enters the dependents, and asks them, or with all set every one so far, about each CA that is being lost.
func (c *Coordinator) checkKeys(ctx context.Context, dependents []dependent, all bool) error {
	_ = c.dependents.add(dependents...) // Without the journal, this alias still sees its own.

	if all {
		dependents = c.dependents.all()
	}

	if len(dependents) == 0 {
		return nil
	}

	for _, lost := range c.roster.lostOf(c.discards.all()) {
		errs := make([]error, len(dependents))

		inParallel(dependents, func(i int, d dependent) {
			ctx, cancel := context.WithTimeout(ctx, answerTimeout)
			defer cancel()

			if !slices.Contains(d.CAs, lost.CA) && node.AnswersWith(ctx, d.Target, lost.CA) {
				errs[i] = fmt.Errorf("node %s: this plan would lose the keys of its running cluster, which are held by %s\n%s", d.Target, lost.Holder, lost.WayOut)
			}
		})

		if err := cmp.Or(errs...); err != nil {
			return err
		}
	}

	return nil
}
