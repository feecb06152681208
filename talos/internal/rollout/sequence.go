package rollout

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"terraform-provider-talos/talos/internal/lock"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/safety"
)

// operation is something that is done to a configured node. Only commit is required.
type operation struct {
	controlPlane bool
	effect       safety.Effect
	// whole is set if the request names every control plane of the HCL, and wanted if the cluster is to outlive it.
	whole, wanted bool
	// unguarded is set where no workload is at stake: the node is new, or its whole cluster goes.
	unguarded bool
	// assess runs in the node's turn, before each admission. It ends the operation by setting the outcome to Done.
	assess func(context.Context) error
	// prepare is slow work that leaves the node up, such as a pull, a drain or an install.
	prepare []func(context.Context) error
	// commit makes the call that takes the node down, and returns once the node has acted on it.
	commit func(context.Context, *baseline) error
	// verify is the operation's own check, such as of the version. Its retryable errors are retried.
	verify func(context.Context, *baseline) error
}

// perform is the one way to change a configured node.
func (j *job) perform(ctx context.Context, op operation) error {
	var q *lock.Queue
	switch {
	case op.controlPlane:
		q = j.cluster.controlPlaneLock
	case op.effect.Disrupts():
		q = j.cluster.workerSlots
	}

	a := &admission{job: j, operation: op}
	turn, err := j.takeTurn(ctx, q, j.cluster.failed, a.admit)
	if err != nil {
		return err
	}
	defer turn.Leave()

	err = errors.Join(a.carryOut(ctx), j.uncordon(ctx))
	if a.committed && op.effect.Disrupts() {
		j.cluster.RestartGates(a.before.Node)
	}
	if err == nil && a.committed {
		err = a.awaitGates(ctx)
	}
	return j.cluster.record(j.Target, err)
}

// awaitGates keeps the turn until the workloads have recovered too. That needs the cordon lifted. Two nodes that were
// down may let them recover only together.
func (a *admission) awaitGates(ctx context.Context) error {
	if !a.before.gated || a.before.unwell || a.effect.Leaves {
		return nil
	}

	return a.poll(ctx, func(ctx context.Context) error {
		verdict := safety.Passes(a.before.Node, a.cluster.ReadGates(ctx, a.cluster.FindControlPlane(ctx, a.Machine))...)
		verdict.Reason = "back, but keeps its turn, as " + verdict.Reason
		return errorOf(a.Target, verdict)
	})
}

// admission is one operation on its way past the rules.
type admission struct {
	*job
	operation
	// before is set at the first admission. The node must end as well as it was then.
	before      *baseline
	held, stuck stopwatch
	committed   bool
}

func (a *admission) carryOut(ctx context.Context) error {
	for _, prepare := range a.prepare {
		if a.outcome == Done {
			break
		}

		limited, cancel := context.WithTimeout(ctx, a.timeout)
		err := prepare(limited)
		if cancel(); err != nil {
			return err
		}
		if _, err = a.takeTurn(ctx, nil, nil, a.admit); err != nil {
			return err
		}
	}
	if a.outcome == Done {
		return nil
	}

	a.committed, a.disrupted, a.before.sent = true, a.disrupted || a.effect.Disrupts(), time.Now()
	if err := a.commit(ctx, a.before); err != nil || a.effect.Leaves {
		return err
	}
	if err := a.awaitRecovery(ctx, a.before, a.verify); err != nil {
		return err
	}

	if !a.controlPlane && !a.before.unwell {
		a.cluster.addTried(a.effect.Paths...)
	}
	return nil
}

// admit looks at the live machines: that this is the one that was meant, and that the rules let it go.
func (a *admission) admit(ctx context.Context, turn *lock.Turn) (err error) {
	if a.assess != nil {
		if err = a.assess(ctx); err != nil || a.outcome == Done {
			return err
		}
	}
	if err = a.identify(ctx); err != nil {
		return err
	}

	now := &baseline{effect: a.effect}
	if now.bootID, err = a.client.BootID(ctx); err != nil {
		return err
	}
	if a.effect.Disrupts() {
		if err = a.askRules(ctx, turn, now); err != nil {
			return err
		}
	}

	if a.before == nil {
		a.before = now
	}
	a.before.bootID, a.before.Etcd = now.bootID, now.Etcd
	return nil
}

func (a *admission) askRules(ctx context.Context, turn *lock.Turn, now *baseline) error {
	if a.before == nil && (!a.controlPlane || len(a.cluster.Pools) > 0) {
		looking, err := a.enter(ctx, a.cluster.admission, nil)
		if err != nil {
			return node.Pending(a.Target, waitingForTurn)
		}
		defer looking.Leave()
	}

	labels := a.cluster.labels()
	self, facts, err := a.observe(ctx, a.controlPlane)
	if err != nil {
		return err
	}

	facts.Shrunk, facts.Wanted, facts.JoinsOverdue = a.cluster.shrunk.Load() && !a.whole, a.wanted, a.held.elapsed() > a.pace.Join
	facts.Watch, facts.Timeout = a.pace.watch(self, a.effect).Seconds(), a.timeout.Seconds()
	for _, label := range labels {
		if other := (safety.Node{}); json.Unmarshal([]byte(label), &other) == nil && safety.SameMachine(other.Machine, self.Machine) == safety.No {
			facts = facts.With(other)
		}
	}
	// A node that was admitted has had its place in the order, and only the budget can hold it again.
	if a.before != nil {
		facts.Tried = a.effect.Paths
	}
	// Its own drain may be what has shut a gate.
	if a.unguarded || a.cordon != nil {
		facts.Gates = nil
	}
	if a.unguarded && a.effect.Leaves {
		facts.Pools = nil
	}
	if self.Drained && safety.Passes(self.Node, facts.Gates...).Step != safety.Go {
		a.uncordonLeftover(ctx)
	}

	switch verdict := safety.MayDisrupt(self.Node, a.effect, facts); {
	case verdict.Step == safety.Queue && a.before == nil:
		return queued{errorOf(a.Target, verdict), labels, verdict.StandsAside}
	case verdict.Step == safety.Wait && a.awaitsUnstarted(verdict, facts):
		verdict.Step = safety.Refuse
		return errorOf(a.Target, verdict)
	case verdict.Step != safety.Go:
		return errorOf(a.Target, verdict)
	case verdict.Reason != "":
		a.warnf("%s", strings.TrimSuffix(verdict.Reason+"; "+verdict.Fix, "; "))
	}

	label, _ := json.Marshal(safety.Node{Machine: self.Machine, ControlPlane: a.controlPlane, Unselected: self.Unselected, Busy: true}) // It holds only text.
	turn.Label(string(label))
	now.Health, now.unwell = self, facts.Unwell(self.Node)
	now.gated = slices.ContainsFunc(facts.Gates, func(gate safety.Gate) bool { return self.In(gate.Selector) })
	return nil
}

// awaitsUnstarted reports whether the verdict waits for a node that runs, stays broken, and has no work in this run.
// The CLI may be keeping its repair back until this resource ends, so waiting out the timeout cannot help.
func (a *admission) awaitsUnstarted(verdict safety.Verdict, facts safety.Facts) bool {
	return slices.ContainsFunc(verdict.Unwell, func(n safety.Node) bool {
		part, _ := facts.Trouble(n)
		return part != safety.Talos && part != safety.Readiness && !a.cluster.mayRecover(n.Machine, false)
	}) && a.stuck.elapsed() > a.pace.PodStatus
}

// observe gives the facts for the job's node, with what this run has done so far.
func (j *job) observe(ctx context.Context, controlPlane bool) (observe.Health, safety.Facts, error) {
	self, facts, err := j.cluster.Facts(ctx, j.Machine, j.client, controlPlane)
	facts.MaxUnavailable, facts.Tried, facts.Bootstrapping = j.coordinator.maxUnavailable, j.cluster.addTried(), j.cluster.founder.Load() != nil

	for _, other := range facts.Others {
		j.cluster.mayRecover(other.Machine, !facts.Unwell(other))
	}
	return self, facts, err
}

// announce tells the rest of the run that the HCL has the node, and that its work has begun.
func (j *job) announce(n observe.Named) {
	j.cluster.Name(n)
	j.cluster.mayRecover(n.Identity(), true)
}

// errorOf gives nil for Go, and a retryable error for a verdict that waits.
func errorOf(target node.Target, verdict safety.Verdict) error {
	switch verdict.Step {
	case safety.Go:
		return nil
	case safety.Refuse:
		return invalid{node.Errorf(target, "%s", verdict.Reason).WithHint(verdict.Fix)}
	default:
		return node.Pending(target, "%s", verdict.Reason).WithHint(verdict.Fix)
	}
}
