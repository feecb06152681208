package rollout

import (
	"context"
	"math"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
)

// claimWipes asks a machine only for what state does not say: a node ID, or a place in etcd.
func (p *planning) claimWipes(ctx context.Context, removals []Removal) []*claim {
	claims := make([]*claim, len(removals))

	inParallel(removals, func(i int, removal Removal) {
		c := p.claim(removal.Member, removal.Role, wiped)
		claims[i] = c

		if !removal.wipes() || p.IsDead(c.Target) || c.NodeID != "" && c.role != machineconfig.ControlPlane {
			return
		}

		_, err := visit(ctx, removal.Member, func(ctx context.Context, client *node.Client) (struct{}, error) {
			return struct{}{}, c.learn(ctx, client, len(p.dead.listed) > 0)
		})

		// Its silence is the apply's to report, by when it may answer.
		c.unasked = c.role == machineconfig.ControlPlane && c.memberID == 0 && !removal.Unconfigured && node.IsRetryable(err) && !node.Is(err, node.Untrusted)
	})

	return claims
}

// unknownMember stands for the ID of a member whose etcd has no quorum to tell it.
const unknownMember = math.MaxUint64

// learn reads the machine's identity and its place in etcd. Where there are dead nodes, a member that does not answer
// is no copy of etcd: the apply may remove it.
func (c *claim) learn(ctx context.Context, client *node.Client, deadNodes bool) error {
	id, err := client.Identity(ctx)
	if err != nil || c.NodeID != "" && c.NodeID != id {
		return err
	}

	c.NodeID = id

	if c.role != machineconfig.ControlPlane {
		return nil
	}

	view, err := viewEtcd(ctx, client)
	if deadNodes && view.state == broken && view.members == nil {
		c.memberID = unknownMember
	}

	if err != nil || view.self < 0 {
		return err
	}

	c.memberID = view.members[view.self].ID
	others := view.others()
	gone := make([]bool, len(others))

	if deadNodes {
		inParallel(others, func(i int, member node.EtcdMember) {
			gone[i] = probe(ctx, andDirectly(c.peers(member.Addresses))...).presence != inCluster
		})
	}

	for i, member := range others {
		if !gone[i] {
			c.voters = append(c.voters, member.ID)
		}
	}

	if !view.learner() {
		c.voters = append(c.voters, c.memberID)
	}

	return nil
}
