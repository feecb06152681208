package safety_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/siderolabs/gen/xslices"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/safety"
)

const clusters = 100_000

// randomNode is well three times in four.
func randomNode(random *rand.Rand, controlPlane bool) safety.Node {
	chance := func(in int) bool { return random.IntN(in) == 0 }
	n := safety.Node{ControlPlane: controlPlane, Named: chance(2), Leaving: chance(8), Unconfirmed: chance(8)}

	switch {
	case !controlPlane:
		n.Busy = chance(8)
	case chance(10):
		n = down(n, safety.Etcd)
		n.Seat = safety.Seat(random.IntN(2))
	default:
		n.Seat, n.Settling = safety.Voter, chance(10)
	}

	if chance(4) {
		n = down(n, safety.Part(random.IntN(len(n.Faults))))
	}
	n.Dead = n.Faults[safety.Talos] != "" && chance(2)
	return n
}

// count goes by the fields alone, so that it shares no mistake with the rules.
func count(nodes []safety.Node, matches func(safety.Node) bool) int {
	return len(xslices.Filter(nodes, matches))
}

func isVoter(n safety.Node) bool { return n.Seat == safety.Voter }

func castsVote(n safety.Node) bool {
	return isVoter(n) && n.Faults[safety.Talos]+n.Faults[safety.Etcd] == ""
}

func isOut(n safety.Node) bool { return n.Busy || !n.Dead && n.Faults != safety.Faults{} }

func TestNoPermittedStepLosesQuorumOrPassesTheBudget(t *testing.T) {
	random, permitted := rand.New(rand.NewPCG(1, 0)), 0

	for i := range clusters {
		controlPlane, nodes := random.IntN(2) == 0, make([]safety.Node, 1+random.IntN(7))
		for k := range nodes {
			nodes[k] = randomNode(random, controlPlane)
		}
		nodes[0].Busy, nodes[0].Dead = false, false

		effect := []safety.Effect{reboot, reset, sysctl}[random.IntN(3)]
		facts := withBudget(1+random.IntN(3), random.IntN(2) == 0, slices.Clone(nodes[1:])...)
		facts.Shrunk, facts.JoinsOverdue, facts.Wanted = random.IntN(4) == 0, random.IntN(2) == 0, random.IntN(2) == 0

		voters, votes := count(nodes, isVoter), count(nodes, castsVote)
		if controlPlane && votes <= voters/2 {
			facts.Etcd = safety.NoQuorum
		}
		if safety.MayDisrupt(nodes[0], effect, facts).Step != safety.Go {
			continue
		}

		permitted++
		size := voters
		if effect.Leaves {
			size = count(nodes[1:], isVoter)
		}

		if controlPlane && facts.Etcd == safety.Quorum && voters >= 3 {
			require.Greater(t, count(nodes[1:], castsVote), size/2, "cluster %d loses quorum: %+v %+v", i, effect, nodes)
		}
		if !controlPlane && !isOut(nodes[0]) {
			require.LessOrEqual(t, count(nodes, isOut)+1, facts.MaxUnavailable, "cluster %d passes the budget: %+v", i, nodes)
		}
	}

	assert.Greater(t, permitted, clusters/4, "too few steps were permitted to show anything")
}

func TestAHealthyClusterIsNeverStuck(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 0))

	for i := range clusters {
		healthy := []safety.Node{voter, worker}[random.IntN(2)]
		others := make([]safety.Node, random.IntN(7))
		for k := range others {
			others[k] = healthy
			others[k].Named, others[k].Leaving, others[k].Unconfirmed = random.IntN(2) == 0, random.IntN(4) == 0, random.IntN(4) == 0
		}

		effect := []safety.Effect{reboot, reset, sysctl, apiFlag}[random.IntN(4)]
		facts := withBudget(1+random.IntN(3), random.IntN(2) == 0, others...)
		// Only the last copy of a cluster that is wanted must stay.
		facts.Wanted = len(others) > 0 && random.IntN(2) == 0

		require.Equal(t, safety.Go, safety.MayDisrupt(healthy, effect, facts).Step, "cluster %d: %+v %+v", i, effect, facts)
	}
}
