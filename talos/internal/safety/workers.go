package safety

import (
	"fmt"
	"slices"
)

// keepBudget counts every worker that is out, whatever took it out. One that is out itself takes nothing more away.
func keepBudget(n Node, _ Effect, cluster Facts) Verdict {
	down := cluster.others(func(other Node) bool { return !other.Dead && !other.Busy && cluster.Unwell(other) })
	busy := cluster.others(func(other Node) bool { return other.Busy })

	switch {
	case cluster.Unwell(n), len(down)+len(busy) < cluster.MaxUnavailable:
		return Verdict{}
	case len(down) < cluster.MaxUnavailable:
		return Verdict{Step: Queue, Reason: "waiting for " + busy[0].String() + " to come back"}
	default:
		return heldBy(down, cluster, fmt.Sprintf("and max_unavailable = %d leaves no room for %s", cluster.MaxUnavailable, n))
	}
}

// tryOneFirst lets a change cost one worker at most, however large the budget.
func tryOneFirst(n Node, effect Effect, cluster Facts) Verdict {
	untried := slices.ContainsFunc(effect.Paths, func(path string) bool { return !slices.Contains(cluster.Tried, path) })
	busy := cluster.others(func(other Node) bool { return other.Busy })
	harmed := cluster.others(func(other Node) bool { return other.Unconfirmed && !other.Dead && cluster.Unwell(other) })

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
