// Package safety holds the rules by which a node may be disrupted. They are pure functions of what was seen:
// the plan prints their verdict, and the apply obeys it.
package safety

import (
	"cmp"
	"strings"

	"github.com/siderolabs/gen/xslices"
)

// Step is what a verdict says to do.
type Step int

// The steps.
const (
	Go     Step = iota
	Queue       // wait for nodes that hold a slot, for as long as they take
	Wait        // wait for the cluster, within the timeout
	Refuse      // waiting cannot help
)

// Verdict is the answer of the rules. With Go, a Reason is a warning.
type Verdict struct {
	Step        Step
	Reason, Fix string
	// Unwell are the nodes whose repair it waits for.
	Unwell []Node
	// StandsAside is set if other nodes may pass while this one is queued.
	StandsAside bool
}

// MayDisrupt says whether the node may take the effect now.
func MayDisrupt(n Node, effect Effect, cluster Facts) Verdict {
	if !effect.Disrupts() {
		return Verdict{}
	}

	rules := []func(Node, Effect, Facts) Verdict{allowWatch, keepBudget, tryOneFirst}
	if n.ControlPlane {
		rules = []func(Node, Effect, Facts) Verdict{allowWatch, keepLearner, keepQuorum, awaitControlPlanes, awaitVoters, keepLastCopy}
	}

	for _, rule := range append(rules, keepPools, keepGates, warnOfOutage, warnOfUnusedSelector) {
		if verdict := rule(n, effect, cluster); verdict.Reason != "" {
			return verdict
		}
	}
	return Verdict{}
}

// heldBy waits for the unwell nodes. The consequence says why their trouble matters.
func heldBy(unwell []Node, cluster Facts, consequence string) Verdict {
	troubles := xslices.Map(unwell, func(n Node) string {
		_, fault := cluster.Trouble(n)
		if fault == "" && n.Drained {
			fault = "still cordoned by an earlier apply (kubectl uncordon " + n.Hostname + " lifts that)"
		}
		return n.String() + " is " + cmp.Or(fault, "listed in dead_nodes")
	})
	return Verdict{
		Step: Wait, Unwell: unwell, Reason: "held back, as " + strings.Join(troubles, " and ") + ", " + consequence,
		Fix: "repair or revert that node first, with -target if it has a resource of its own; if it is gone for good, list it in dead_nodes",
	}
}

func (f Facts) all(matches func(Node) bool) []Node { return xslices.Filter(f.Others, matches) }

// peers are the others of the node's own role that match.
func (f Facts) peers(n Node, matches func(Node) bool) []Node {
	return f.all(func(other Node) bool { return other.ControlPlane == n.ControlPlane && matches(other) })
}
