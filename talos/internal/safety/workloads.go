package safety

import (
	"fmt"
	"slices"
)

// Pool is a group of nodes, of either role, with a budget of its own.
type Pool struct {
	Selector       string
	MaxUnavailable int
}

// Gate is a condition on workloads, as it was seen.
type Gate struct {
	Name string
	// Selector picks the nodes that it guards.
	Selector string
	// Shut says why it does not hold, or is "". Settling is set until it has held for StableFor seconds.
	Shut      string
	Settling  bool
	StableFor float64
}

// In reports whether the selector may pick the node. One whose labels are unknown is in every pool, and behind every gate.
func (n Node) In(selector string) bool { return !slices.Contains(n.Unselected, selector) }

// keepPools is keepBudget for each pool that the node is in.
func keepPools(n Node, _ Effect, cluster Facts) Verdict {
	for _, pool := range cluster.Pools {
		if !n.In(pool.Selector) {
			continue
		}

		members := cluster.all(func(other Node) bool { return other.In(pool.Selector) })
		budget := fmt.Sprintf("max_unavailable = %d of pool %q", pool.MaxUnavailable, pool.Selector)
		if verdict := fit(n, members, pool.MaxUnavailable, budget, cluster); verdict.Step != Go {
			verdict.StandsAside = true
			return verdict
		}
	}
	return Verdict{}
}

// keepGates holds a healthy node until its gates are open. Behind a node that is in its turn, which is likely why one
// is shut, it waits for as long as that takes.
func keepGates(n Node, _ Effect, cluster Facts) Verdict {
	if cluster.Unwell(n) {
		return Verdict{}
	}

	for _, gate := range cluster.Gates {
		busy := cluster.all(func(other Node) bool { return other.Busy && other.In(gate.Selector) })

		switch verdict := Passes(n, gate); {
		case n.In(gate.Selector) && cluster.Timeout > 0 && cluster.Timeout <= gate.StableFor:
			return Verdict{
				Step: Refuse, Reason: fmt.Sprintf("is left alone, as %s must hold for %gs, and the timeout is %gs", gate.Name, gate.StableFor, cluster.Timeout),
				Fix: "raise the timeout, or lower stable_for",
			}
		case verdict.Step != Go && len(busy) > 0:
			return Verdict{Step: Queue, StandsAside: true, Reason: "waiting for " + busy[0].String() + " to come back, and for " + gate.Name}
		case verdict.Step != Go:
			verdict.Reason = "held back, as " + verdict.Reason
			return verdict
		}
	}
	return Verdict{}
}

// Passes says whether each of the gates that guard the node has held for long enough. Its Reason reads well after "as".
func Passes(n Node, gates ...Gate) Verdict {
	for _, gate := range gates {
		switch {
		case !n.In(gate.Selector):
		case gate.Shut != "":
			return Verdict{
				Step: Wait, Reason: gate.Name + " is shut: " + gate.Shut,
				Fix: "repair the workload, or raise the timeout; to go ahead regardless, take the gate out of the provider block",
			}
		case gate.Settling:
			return Verdict{
				Step: Wait, Reason: fmt.Sprintf("%s has yet to hold for %gs", gate.Name, gate.StableFor),
				Fix: "if it keeps shutting, repair the workload; otherwise raise the timeout",
			}
		}
	}
	return Verdict{}
}

// warnOfUnusedSelector catches a misspelt label, which would guard nothing.
func warnOfUnusedSelector(_ Node, _ Effect, cluster Facts) Verdict {
	if len(cluster.UnusedSelectors) == 0 {
		return Verdict{}
	}
	return Verdict{
		Reason: fmt.Sprintf("is not guarded by node_selector %q, which matches no Node", cluster.UnusedSelectors[0]),
		Fix:    "check it with kubectl get nodes --selector",
	}
}
