package rollout

import (
	"cmp"
	"context"
	"fmt"
	"os"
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

// custody is one holder's word on the key of one CA.
type custody struct {
	Owner          string // the planned resource, among all aliases
	Holder, WayOut string
	CA             string
	Discarded      bool
}

// dependent is a node that the HCL keeps, and whose config or credentials the plan changes.
type dependent struct {
	Target node.Target
	// CAs are the Talos CAs of the config that it is to have, if that is known.
	CAs []string
}

func (k Keys) custody(owner Ticket, cas []string, discarded bool) (all []custody) {
	for _, ca := range cas {
		all = append(all, custody{Owner: fmt.Sprint(os.Getpid(), "/", owner), Holder: k.Holder, WayOut: k.WayOut, CA: ca, Discarded: discarded})
	}

	return all
}

// FoundKeys notes keys that count as discarded unless their holder is planned. Terraform plans a tainted resource as a
// bare create.
func (c *Coordinator) FoundKeys(keys Keys) {
	c.roster.mu.Lock()
	defer c.roster.mu.Unlock()

	c.roster.unplannedKeys = append(c.roster.unplannedKeys, keys.custody(0, keys.Stored, true)...)
}

// notePlannedKeys notes that their holder has been planned, and gives the keys of the resource that it replaces.
func (r *roster) notePlannedKeys(owner, replaces Ticket, keys Keys) (replaced Keys) {
	r.mu.Lock()
	defer r.mu.Unlock()

	for _, ca := range keys.Stored {
		if i := slices.IndexFunc(r.unplannedKeys, func(c custody) bool { return c.CA == ca && c.Holder == keys.Holder }); i >= 0 {
			r.unplannedKeys = slices.Delete(r.unplannedKeys, i, i+1)
		}
	}

	r.keys[owner] = keys

	return r.keys[replaces]
}

// planKeys refuses to lose the last copy of a CA's key while a node that stays answers with that CA.
func (p *planning) planKeys(ctx context.Context) error {
	keys, replaces := p.intent.Keys, p.intent.Replaces
	replaced := p.roster.notePlannedKeys(p.owner, replaces, keys)

	discards, stays := replaced.custody(replaces, replaced.Stored, true), keys.custody(p.owner, keys.Planned, false)
	if p.intent.Destroys {
		discards, stays = keys.custody(p.owner, keys.Stored, true), nil
	}

	// Without the journal, this alias still sees its own.
	_ = p.custody.add(slices.Concat(discards, stays)...)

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

	for _, lost := range c.lostKeys() {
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

// lostKeys gives, for each CA that no resource is known to hold after the apply, one that has it now.
func (c *Coordinator) lostKeys() (lost []custody) {
	c.roster.mu.Lock()
	all := slices.Concat(c.custody.all(), c.roster.unplannedKeys)
	c.roster.mu.Unlock()

	discards := filter(all, func(one custody) bool { return one.Discarded })

	for _, discard := range discards {
		// The update that Terraform plans before a replacement does not count.
		survives := slices.ContainsFunc(all, func(other custody) bool {
			return other.CA == discard.CA && !slices.ContainsFunc(discards, func(gone custody) bool { return gone.Owner == other.Owner })
		})

		if !survives && !slices.ContainsFunc(lost, func(other custody) bool { return other.CA == discard.CA }) {
			lost = append(lost, discard)
		}
	}

	return lost
}
