// Package roster collects what the resources of a run want of each machine, and finds the contradictions that fail a plan.
package roster

import (
	"errors"
	"slices"
	"sync"

	"github.com/siderolabs/gen/xslices"

	"terraform-provider-talos/talos/internal/lock"
)

// Roster is one run's. Resources add to it as they are planned, in any order, and whichever completes a contradiction
// gets the error. It is safe for concurrent use.
type Roster struct {
	// Notices are for the steps of an apply.
	Notices Notices

	journal      journal
	keeps, wipes shared[*Claim]
	discards     shared[heldKey]
	dependents   shared[Dependent]

	mu     sync.Mutex
	owners Ticket
	claims []*Claim
	keys   map[Ticket]Keys
	// unplannedKeys are those of holders that were refreshed and not planned since.
	unplannedKeys []heldKey
}

// New takes a name that is the same for the provider aliases of one command, and for no others.
func New(folder lock.Folder, run string) *Roster {
	r := &Roster{journal: newJournal(folder, run+".plan"), keys: map[Ticket]Keys{}}
	r.Notices.journal = newJournal(folder, run+".apply")
	r.keeps, r.wipes = shared[*Claim]{journal: r.journal, kind: "keeps"}, shared[*Claim]{journal: r.journal, kind: "wipes"}
	r.discards, r.dependents = shared[heldKey]{journal: r.journal, kind: "keys"}, shared[Dependent]{journal: r.journal, kind: "dependents"}
	return r
}

// NewTicket gives one for a resource that is being planned.
func (r *Roster) NewTicket() Ticket {
	r.mu.Lock()
	defer r.mu.Unlock()

	r.owners++
	return r.owners
}

// Claims gives those that match.
func (r *Roster) Claims(matches func(*Claim) bool) []*Claim {
	r.mu.Lock()
	defer r.mu.Unlock()

	return xslices.Filter(r.claims, matches)
}

// In gives a cluster's claims whose address is known.
func (r *Roster) In(cluster string) []*Claim {
	return r.Claims(func(c *Claim) bool { return c.Cluster == cluster && c.Located() })
}

// PlannedEarlier gives what this command has planned to keep of a cluster, unless this process has planned to keep anything.
func (r *Roster) PlannedEarlier(cluster string) []*Claim {
	if len(r.Claims(func(c *Claim) bool { return c.Fate != Wiped })) > 0 {
		return nil
	}
	return xslices.Filter(r.keeps.all(), func(c *Claim) bool { return c.Cluster == cluster })
}

// Withdraw takes back what an owner keeps, since the create of a replacement takes the place of its update.
func (r *Roster) Withdraw(owner Ticket) {
	r.mu.Lock()
	defer r.mu.Unlock()

	r.claims = slices.DeleteFunc(r.claims, func(c *Claim) bool { return c.Owner == owner && c.Fate == Kept })
}

// Enter adds one resource's claims, and gives the contradictions that they complete, in this alias or with another.
// Each alias writes before it reads, so one of any two sees the other.
func (r *Roster) Enter(claims ...*Claim) error {
	if err := r.add(claims); err != nil {
		return err
	}

	keeps := xslices.Filter(claims, func(c *Claim) bool { return (c.Fate == Kept || c.Fate == Bootstrap) && (c.Located() || c.New) })
	wipes := xslices.Filter(claims, func(c *Claim) bool { return c.Fate == Wiped && !c.Replaced })

	_ = r.keeps.add(keeps...) // A wipe fails without the journal.
	if err := r.wipes.add(wipes...); err != nil {
		return err
	}

	// Most plans wipe nothing, and need not read what is kept.
	allWipes := r.wipes.all()
	if err := checkAliases(allWipes, keeps, allWipes); err != nil || len(wipes) == 0 {
		return err
	}
	return checkAliases(wipes, r.keeps.all(), allWipes)
}

func (r *Roster) add(claims []*Claim) error {
	r.mu.Lock()
	defer r.mu.Unlock()

	var errs []error
	for _, c := range claims {
		for _, other := range r.claims {
			if err := errors.Join(contradiction(c, other), contradiction(other, c)); err != nil {
				errs = append(errs, err)
				break
			}
		}
		r.claims = append(r.claims, c)
	}
	if len(errs) > 0 {
		return errors.Join(errs...)
	}

	for _, c := range claims {
		if err := checkEtcd(r.claims, c.Cluster); err != nil {
			return err
		}
	}
	return checkUnwell(r.claims, claims)
}
