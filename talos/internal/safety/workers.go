package safety

import (
	"fmt"
	"slices"

	"github.com/siderolabs/gen/xslices"
)

func keepBudget(n Node, _ Effect, cluster Facts) Verdict {
	workers := cluster.all(func(other Node) bool { return !other.ControlPlane })
	return fit(n, workers, cluster.MaxUnavailable, fmt.Sprint("max_unavailable = ", cluster.MaxUnavailable), cluster)
}

// fit counts every node of a group that is out, whatever took it out. One that is out itself takes nothing more away.
func fit(n Node, group []Node, maxUnavailable int, budget string, cluster Facts) Verdict {
	down := xslices.Filter(group, func(other Node) bool { return !other.Dead && !other.Busy && (other.Drained || cluster.Unwell(other)) })
	busy := xslices.Filter(group, func(other Node) bool { return other.Busy })

	switch {
	case cluster.Unwell(n), len(down)+len(busy) < maxUnavailable:
		return Verdict{}
	case len(down) < maxUnavailable:
		return Verdict{Step: Queue, Reason: "waiting for " + busy[0].String() + " to come back"}
	default:
		return heldBy(down, cluster, fmt.Sprintf("and %s leaves no room for %s", budget, n))
	}
}

// tryOneFirst lets a change cost one worker at most, however large the budget.
func tryOneFirst(n Node, effect Effect, cluster Facts) Verdict {
	untried := slices.ContainsFunc(effect.Paths, func(path string) bool { return !slices.Contains(cluster.Tried, path) })
	busy := cluster.peers(n, func(other Node) bool { return other.Busy })
	harmed := cluster.peers(n, func(other Node) bool { return other.Unconfirmed && !other.Dead && cluster.Unwell(other) })

	switch {
	case !untried, cluster.Unwell(n):
		return Verdict{}
	case len(busy) > 0:
		return Verdict{Step: Queue, Reason: "waiting for " + busy[0].String() + ", as a new change goes to one worker first"}
	case len(harmed) > 0:
		return heldBy(harmed, cluster, "after a change that may harm "+n.String()+" too")
	default:
		return Verdict{}
	}
}
