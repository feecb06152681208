package rollout

import (
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
)

// sharedClaim is what other provider aliases are told of a claim.
type sharedClaim struct {
	Resource, Name, Cluster, NodeID string
	Target                          node.Target
	Role                            machineconfig.Role
	New                             bool
}

func (s sharedClaim) claim(fate fate) *claim {
	return &claim{Member: Member{Target: s.Target, NodeID: s.NodeID}, name: s.Name, cluster: s.Cluster, role: s.Role, fate: fate, isNew: s.New}
}

// checkAliases holds the resource's wipes against what any alias keeps, and the reverse. Each side writes before it
// reads, so one of them sees the other. A resource does not contradict itself: destroy first plans to keep everything.
func (p *planning) checkAliases() error {
	var keeps, wipes []sharedClaim

	for _, c := range p.claims {
		told := sharedClaim{Resource: p.intent.Resource, Name: c.name, Cluster: c.cluster, NodeID: c.NodeID, Target: c.Target, Role: c.role, New: c.isNew}

		switch {
		case c.fate == kept && (c.located() || c.isNew):
			keeps = append(keeps, told)
		case c.fate == wiped && !c.deliberate:
			wipes = append(wipes, told)
		}
	}

	_ = p.keeps.add(keeps...) // A wipe fails without the journal.

	if err := p.wipes.add(wipes...); err != nil {
		return err
	}

	if err := firstConflict(p.wipes.all(), keeps); err != nil || len(wipes) == 0 {
		return err
	}

	return firstConflict(wipes, p.keeps.all())
}

func firstConflict(wipes, keeps []sharedClaim) error {
	for _, wipe := range wipes {
		for _, keep := range keeps {
			if err := wipesKept(wipe.claim(wiped), keep.claim(kept)); err != nil && wipe.Resource != keep.Resource {
				return err
			}
		}
	}

	return nil
}
