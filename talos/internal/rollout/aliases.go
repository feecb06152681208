package rollout

import (
	"slices"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
)

// sharedClaim is what other provider aliases are told of a claim.
type sharedClaim struct {
	Resource, Name, Cluster, NodeID string
	Target                          node.Target
	Role                            machineconfig.Role
	Fate                            fate
	New, Ordered, Unasked           bool
	MemberID                        uint64
	Voters                          []uint64
}

func (c *claim) shared() sharedClaim {
	return sharedClaim{
		Resource: c.resource, Name: c.name, Cluster: c.cluster, NodeID: c.NodeID, Target: c.Target, Role: c.role, Fate: c.fate,
		New: c.isNew, Ordered: c.ordered, Unasked: c.unasked, MemberID: c.memberID, Voters: c.voters,
	}
}

func claimsIn(list []sharedClaim) (claims []*claim) {
	for _, s := range list {
		claims = append(claims, &claim{
			Member: Member{Target: s.Target, NodeID: s.NodeID}, resource: s.Resource, name: s.Name, cluster: s.Cluster, role: s.Role, fate: s.Fate,
			isNew: s.New, ordered: s.Ordered, unasked: s.Unasked, memberID: s.MemberID, voters: s.Voters,
		})
	}

	return claims
}

// enter adds one resource's claims to the roster, and holds wipes against what any alias keeps.
// Each alias writes before it reads, so one of any two sees the other.
func (c *Coordinator) enter(claims []*claim) error {
	if err := c.roster.add(claims); err != nil {
		return err
	}

	var keeps, wipes []sharedClaim

	for _, one := range claims {
		switch {
		case one.fate == wiped && !one.deliberate:
			wipes = append(wipes, one.shared())
		case one.fate != wiped && (one.located() || one.isNew):
			keeps = append(keeps, one.shared())
		}
	}

	_ = c.keeps.add(keeps...) // A wipe fails without the journal.

	if err := c.wipes.add(wipes...); err != nil {
		return err
	}

	allWipes := claimsIn(c.wipes.all())

	// Most plans wipe nothing, and need not read what is kept.
	if err := checkAliases(allWipes, claimsIn(keeps), allWipes); err != nil || len(wipes) == 0 {
		return err
	}

	return checkAliases(claimsIn(wipes), claimsIn(c.keeps.all()), allWipes)
}

func checkAliases(wipes, keeps, allWipes []*claim) error {
	for _, wipe := range wipes {
		// The command destroy first plans to keep everything, and then plans again.
		if slices.ContainsFunc(keeps, func(keep *claim) bool {
			return keep.fate == kept && keep.resource == wipe.resource && keep.sameMachine(wipe)
		}) {
			continue
		}

		for _, keep := range filter(keeps, func(keep *claim) bool { return keep.fate == kept && keep.resource != wipe.resource }) {
			if err := wipesKept(wipe, keep); err != nil {
				return err
			}
		}

		if wipe.role == machineconfig.ControlPlane {
			if err := checkLastCopy(slices.Concat(allWipes, keeps), wipe.cluster); err != nil {
				return err
			}
		}
	}

	return nil
}
