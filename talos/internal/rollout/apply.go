package rollout

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/siderolabs/gen/xslices"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/parallel"
	"terraform-provider-talos/talos/internal/preflight"
	"terraform-provider-talos/talos/internal/safety"
)

// Mode is how a configured node takes a change.
type Mode string

// The modes, named as in talosctl apply-config.
const (
	ModeAuto     Mode = "auto"
	ModeNoReboot Mode = "no-reboot"
	ModeReboot   Mode = "reboot"
	ModeStaged   Mode = "staged"
	ModeTry      Mode = "try"
	// ModeStagedIfReboot applies a change at once unless it needs a reboot, and then stages it. talosctl lacks it.
	ModeStagedIfReboot Mode = "staged-if-reboot"
)

// Modes lists them, the default first.
func Modes() []Mode {
	return []Mode{ModeAuto, ModeNoReboot, ModeReboot, ModeStaged, ModeStagedIfReboot, ModeTry}
}

// MayStage reports whether a node can be done in this mode while its config waits for the next boot.
func (m Mode) MayStage() bool { return m == ModeStaged || m == ModeStagedIfReboot }

// Change is the config that one node should have, and with an Image also the Talos.
type Change struct {
	observe.Machine
	Config string
	Mode   Mode
	// Drain empties the node before a reboot, and DrainForUpgrade before one into its Image.
	Drain, DrainForUpgrade bool
	RebootMode             node.RebootMode
	// Previous is what its last image turned out to be, if that is known.
	Previous *preflight.Installation
	// UnknownImage is set in a plan that does not know its Image yet.
	UnknownImage bool
	// SyncUserManifests has an edit of the inline or extra manifests applied to Kubernetes.
	SyncUserManifests bool
	// Insecure lets the config go over unverified TLS if the node proves to be in maintenance mode.
	// A first config ignores Mode.
	Insecure bool
	// New marks a node that is not in state.
	New bool
	// MayBeAbsent marks a new node that boots from user data. If it does not answer in five seconds, it is Assumed.
	MayBeAbsent bool
	// Unconfirmed marks a node that has taken a config, and has not been seen well since. It must end well.
	Unconfirmed bool
	// Expected is the digest of the config that the plan took the node to hold, or "" for any.
	Expected string
	// From is the machine that had this place under another address, and that the config may move.
	From *observe.Machine
}

// Request is a set of changes to one cluster.
type Request struct {
	Changes []Change
	// Nodes are the others that the same resource has or is about to reset, and Endpoints those of its talosconfig.
	Nodes     []observe.Named
	Endpoints []node.Address
	// Timeout bounds each wait for a node, and does not count time in the queue.
	Timeout time.Duration
	// Whole says that these are all the changes that the cluster gets in this run.
	Whole bool
	// SyncManifests is a control plane, given when a Kubernetes upgrade or an earlier sync may be unfinished.
	// Talos's manifests are synced if every API server has the same version, even with no Changes.
	SyncManifests *observe.Machine
	// SyncUserManifests adds the inline and extra manifests to that sync.
	SyncUserManifests bool
	// RestartWorkloads is a control plane, given when an earlier run may have changed the issuing Kubernetes CA
	// without restarting Talos's own workloads.
	RestartWorkloads *observe.Machine
}

// Apply brings nodes to their configs: first installs in parallel, then control planes one at a time, then workers.
// A node that has its config already is left alone, so an Apply that failed or was interrupted can be run again.
func (c *Coordinator) Apply(ctx context.Context, request Request) (Report, error) {
	c.applying.Store(true)

	jobs, summary, err := c.newJobs(xslices.Map(request.Changes, func(change Change) observe.Machine { return change.Machine }), request.Timeout)
	if err != nil {
		return summary, err
	}
	for _, n := range request.Nodes {
		c.Cluster(n.Credentials).Name(n)
	}

	updates := make([]*update, len(jobs))
	for i, j := range jobs {
		updates[i], j.err = newUpdate(j, request.Changes[i], request)
	}

	var (
		restarted  bool
		restartErr error
	)
	if !anyFailed(updates) {
		roll(ctx, updates, func() bool {
			restartErr = c.restartWorkloads(ctx, restartEntry(request, updates), request)
			restarted = restartErr == nil
			return restarted
		})
	}

	summary, err = report(jobs...)
	summary.RestartPending = !restarted && restartEntry(request, updates) != nil

	if err = errors.Join(err, restartErr); err == nil {
		var warnings []string
		warnings, err = c.finishManifests(ctx, request, updates)
		summary.Warnings = append(summary.Warnings, warnings...)
	}
	summary.ManifestsPending = err != nil && (request.SyncManifests != nil || slices.ContainsFunc(updates, (*update).editedManifests))
	return summary, err
}

func anyFailed(updates []*update) bool {
	return slices.ContainsFunc(updates, func(u *update) bool { return u.err != nil })
}

// roll calls between once the control planes are done, and goes on to the workers if that gives true.
func roll(ctx context.Context, updates []*update, between func() bool) {
	if parallel.Each(updates, func(u *update) { u.err = u.prepareMove(ctx) }); anyFailed(updates) {
		return
	}
	for _, u := range updates {
		u.announceChange()
	}

	controlPlanes := xslices.Filter(updates, (*update).controlPlane)
	workers := xslices.Filter(updates, func(u *update) bool { return !u.controlPlane() })

	endControlPlanes := func() {}
	if len(controlPlanes) > 0 {
		endControlPlanes = controlPlanes[0].cluster.begin(changingControlPlane)
		defer endControlPlanes()
	}
	if len(updates) > 1 && !survey(ctx, xslices.Filter(updates, func(u *update) bool { return !u.mayBeBlank() })) {
		return
	}

	// During an upgrade, a new worker must wait for the API servers, and a new control plane starts on the old kubelet.
	// During a rotation, a new worker must wait for the control planes that sign its certificate.
	behind, early := oldKubelet(controlPlanes), updates
	workersLast := behind != nil || slices.ContainsFunc(controlPlanes, (*update).changesCAs)
	if workersLast {
		early = controlPlanes
	}
	if !installAll(ctx, updates, early, behind) {
		return
	}

	done := rollControlPlanes(ctx, controlPlanes)
	if endControlPlanes(); done && !between() {
		return
	}
	// A control plane that was held back is no reason to leave a worker broken.
	if !done {
		workers = xslices.Filter(workers, func(u *update) bool { return u.surveyed != nil && u.unwell && !workersLast })
	}

	parallel.Each(xslices.Filter(workers, func(u *update) bool { return u.err == nil }), func(u *update) {
		if workersLast && u.pending() {
			u.err = u.admitNew(ctx, nil)
		}
		if u.pending() {
			u.err = u.converge(ctx, false)
		}
		if u.err == nil {
			u.err = u.finish(ctx)
		}
	})
}

// survey looks at the nodes before any is changed, and reports whether to go on: a Kubernetes version that one of them
// cannot take, or whose images it cannot pull, must not reach the others.
func survey(ctx context.Context, updates []*update) bool {
	parallel.Map(updates, func(u *update) error {
		ctx, cancel := context.WithTimeout(ctx, 2*observe.AnswerTimeout)
		defer cancel()

		if u.surveyed, _ = observe.Ask(ctx, u.Machine, observe.ActiveConfig); u.surveyed == nil {
			return nil
		}

		seen, err := u.cluster.Health(ctx, u.client, u.controlPlane())
		u.unwell = err != nil || seen.Faults != safety.Faults{}

		if err = u.checkVersions(ctx, u.surveyed, u.wanted); !node.IsRetryable(err) {
			u.err = u.cluster.record(u.Target, err)
		}
		return nil
	})
	if anyFailed(updates) {
		return false
	}

	parallel.Each(xslices.Filter(updates, func(u *update) bool { return u.surveyed != nil }), func(u *update) {
		u.err = u.cluster.record(u.Target, u.pullImages(ctx, u.surveyed))
	})
	return !anyFailed(updates)
}

// oldKubelet gives the config of a control plane whose kubelet is about to be upgraded, or nil.
func oldKubelet(controlPlanes []*update) *machineconfig.Config {
	for _, u := range controlPlanes {
		if u.surveyed != nil && u.holdsKubelet(u.surveyed) {
			return u.surveyed
		}
	}
	return nil
}

// installAll deals with the early nodes that are new, clears what dead nodes have left, and reports whether to go on.
func installAll(ctx context.Context, updates, early []*update, behind *machineconfig.Config) bool {
	sweepFrom := func(matches func(*update) bool) bool {
		i := slices.IndexFunc(updates, matches)
		if i >= 0 {
			updates[i].err = updates[i].sweepFirst(ctx)
		}
		return i < 0 || updates[i].err == nil
	}

	// What a dead machine left at its address is easiest to tell from its successor's before there is one.
	if !sweepFrom(func(u *update) bool { return u.change.Insecure && u.cluster.IsDead(u.Target.Node) }) {
		return false
	}
	parallel.Each(early, func(u *update) { u.err = u.admitNew(ctx, behind) })

	return sweepFrom(func(u *update) bool { return u.controlPlane() && u.err == nil })
}

// rollControlPlanes takes unwell ones first, since the rules hold the others until those are repaired. Kubelets that are
// held back get a second round. It reports whether the workers may follow.
func rollControlPlanes(ctx context.Context, all []*update) (done bool) {
	var confirming sync.WaitGroup

	unwell := func(u *update) bool { return u.unwell || u.surveyed == nil }
	all = xslices.Filter(slices.Concat(xslices.Filter(all, unwell), slices.DeleteFunc(slices.Clone(all), unwell)), func(u *update) bool { return u.err == nil })

	// Two members of an etcd without quorum get well only together, so none is waited for before the next one's turn.
	errs := make([]error, len(all))
	confirm := func(i int) {
		if all[i].phase == finished {
			confirming.Go(func() { errs[i] = all[i].finish(ctx) })
		}
	}
	for i := range all {
		confirm(i)
	}

	done = true
	for _, firstRound := range []bool{true, false} {
		for i, u := range all {
			if done && u.pending() {
				u.err = u.converge(ctx, firstRound)
				done = u.err == nil || u.stayedSilent(u.err)
				confirm(i)
			}
		}
	}

	confirming.Wait()
	for i, u := range all {
		u.err, done = cmp.Or(u.err, errs[i]), done && errs[i] == nil
	}
	return done
}
