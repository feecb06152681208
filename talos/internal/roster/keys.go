package roster

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/siderolabs/gen/xslices"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/parallel"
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

// Dependent is a node that the HCL keeps, and whose config or credentials the plan changes.
type Dependent struct {
	Target node.Target
	// CAs are the Talos CAs of the config that it is to have, if that is known.
	CAs []string
}

// FoundKeys notes the keys of a refreshed holder. Terraform plans a tainted resource as a bare create, right after its
// refresh. So they count as discarded if the create of a holder is planned before their own holder is.
func (r *Roster) FoundKeys(keys Keys) {
	r.mu.Lock()
	defer r.mu.Unlock()

	r.unplannedKeys = append(r.unplannedKeys, keys.stored()...)
}

// KeyPlan is what the plan of one resource does to the keys that it holds.
type KeyPlan struct {
	Keys
	// Replaces is the Ticket of the update that Terraform plans before the create of a replacement.
	Replaces          Ticket
	Creates, Destroys bool
}

// noteKeys notes what a resource holds after the apply, and gives what it, or the one that it replaces, discards.
func (r *Roster) noteKeys(owner Ticket, intent KeyPlan) (discards []heldKey) {
	r.mu.Lock()
	defer r.mu.Unlock()

	for _, key := range intent.stored() {
		if i := slices.Index(r.unplannedKeys, key); i >= 0 {
			r.unplannedKeys = slices.Delete(r.unplannedKeys, i, i+1)
		}
	}

	if intent.Destroys {
		return intent.stored()
	}

	if intent.Creates && intent.Holder != "" {
		// The update that Terraform plans before a replacement does not count.
		discards, r.unplannedKeys = slices.Concat(r.keys[intent.Replaces].stored(), r.unplannedKeys), nil
		delete(r.keys, intent.Replaces)
	}

	if len(intent.Stored)+len(intent.Planned) > 0 {
		r.keys[owner] = intent.Keys
	}

	return discards
}

// lostOf leaves out the keys that a resource is known to hold after the apply, and those whose holder stays after all.
func (r *Roster) lostOf(discards []heldKey) []heldKey {
	r.mu.Lock()
	defer r.mu.Unlock()

	for _, keys := range r.keys {
		discards = xslices.Filter(discards, func(key heldKey) bool {
			return !slices.Contains(keys.Planned, key.CA) && !slices.Contains(keys.stored(), key)
		})
	}

	return discards
}

// PlanKeys refuses to lose the last copy of a CA's key while a node that stays answers with that CA.
func (r *Roster) PlanKeys(ctx context.Context, owner Ticket, intent KeyPlan, dependents ...Dependent) error {
	discards := r.noteKeys(owner, intent)

	// Other aliases hear only of losses, so that a file can refuse and never permit. Without it, this one sees its own.
	_ = r.discards.add(r.lostOf(discards)...)
	_ = r.dependents.add(dependents...)

	if len(discards) > 0 {
		dependents = r.dependents.all()
	}
	if len(dependents) == 0 {
		return nil
	}

	for _, lost := range r.lostOf(r.discards.all()) {
		if err := cmp.Or(parallel.Map(dependents, func(d Dependent) error {
			ctx, cancel := context.WithTimeout(ctx, observe.AnswerTimeout)
			defer cancel()

			if slices.Contains(d.CAs, lost.CA) || !node.AnswersWith(ctx, d.Target, lost.CA) {
				return nil
			}
			return fmt.Errorf("node %s: this plan would lose the keys of its running cluster, which are held by %s\n%s", d.Target, lost.Holder, lost.WayOut)
		})...); err != nil {
			return err
		}
	}
	return nil
}
