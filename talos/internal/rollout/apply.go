package rollout

import (
	"context"
	"errors"
	"slices"
	"time"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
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

// Change is the config that one node should have.
type Change struct {
	Member
	Config string
	Mode   Mode
	// Drain empties the node before a reboot.
	Drain bool
	// SyncUserManifests has an edit of the inline or extra manifests applied to Kubernetes.
	SyncUserManifests bool
	// Insecure lets the config go over unverified TLS if the node proves to be in maintenance mode.
	// A first config ignores Mode.
	Insecure bool
	// MayBeAbsent marks a new node that boots from user data. If it does not answer in five seconds, it is Assumed.
	MayBeAbsent bool
	// Expected is the digest of the config that the plan took the node to hold, or "" for any.
	Expected string
	// Signers are control planes that the HCL names. While one is up, a new worker is waited for.
	Signers []Member
	// From is the machine that had this place under another address, and that the config may move.
	From *Member
	// Failure is that of an earlier run.
	Failure *Failure
}

// Request is a set of changes to one cluster.
type Request struct {
	Changes []Change
	// Timeout bounds each wait for a node, and does not count time in the queue.
	Timeout time.Duration
	// Whole says that these are all the changes that the cluster gets in this run.
	Whole bool
	// SyncManifests is a control plane, given when a Kubernetes upgrade or an earlier sync may be unfinished.
	// Talos's manifests are synced if every API server has the same version, even with no Changes.
	SyncManifests *Member
	// SyncUserManifests adds the inline and extra manifests to that sync.
	SyncUserManifests bool
	// RestartWorkloads is a control plane, given when an earlier run may have changed the issuing Kubernetes CA
	// without restarting Talos's own workloads.
	RestartWorkloads *Member
}

// Apply brings nodes to their configs: first installs in parallel, then control planes one at a time, then workers.
// A node that has its config already is left alone, so an Apply that failed or was interrupted can be run again.
func (c *Coordinator) Apply(ctx context.Context, request Request) (Report, error) {
	var (
		updates []*update
		jobs    []*job
	)

	c.roster.applying.Store(true)

	for _, change := range request.Changes {
		u, err := c.newUpdate(change, request)
		if err != nil {
			_, _ = report(jobs)

			return emptyReport(len(request.Changes)), err
		}

		updates, jobs = append(updates, u), append(jobs, u.job)
	}

	var (
		restarted  bool
		restartErr error
	)

	roll(ctx, updates, func() bool {
		restartErr = c.restartWorkloads(ctx, restartEntry(request, updates), request)
		restarted = restartErr == nil

		return restarted
	})

	summary, err := report(jobs)
	summary.RestartPending = !restarted && restartEntry(request, updates) != nil

	err = errors.Join(err, restartErr)
	if err == nil {
		var warnings []string

		warnings, err = c.finishManifests(ctx, request, updates)
		summary.Warnings = append(summary.Warnings, warnings...)
	}

	summary.ManifestsPending = err != nil && (request.SyncManifests != nil || slices.ContainsFunc(updates, (*update).editedManifests))

	return summary, err
}

// roll calls between once the control planes are done, and goes on to the workers if that gives true.
func roll(ctx context.Context, updates []*update, between func() bool) {
	inParallel(updates, func(_ int, u *update) { u.err = u.prepareMove(ctx) })

	if slices.ContainsFunc(updates, func(u *update) bool { return u.err != nil }) {
		return
	}

	controlPlanes := filter(updates, (*update).controlPlane)
	workers := filter(updates, func(u *update) bool { return !u.controlPlane() })
	endControlPlanes := func() {}

	for _, u := range controlPlanes {
		member := u.Member
		if u.moves() {
			member.Target = u.destination
		}

		u.cluster.addControlPlane(member)
	}

	if len(controlPlanes) > 0 {
		endControlPlanes = controlPlanes[0].cluster.begin(changingControlPlane)
		defer endControlPlanes()
	}

	if len(updates) > 1 && !survey(ctx, filter(updates, func(u *update) bool { return !u.isNew() })) {
		return
	}

	if !pullAhead(ctx, updates) {
		return
	}

	// During an upgrade, a new worker must wait for the API servers, and a new control plane starts on the old kubelet.
	// During a rotation, a new worker must wait for the control planes that sign its certificate.
	behind := oldKubelet(controlPlanes)
	workersLast := behind != nil || slices.ContainsFunc(controlPlanes, (*update).changesCAs)
	early := updates

	if workersLast {
		early = controlPlanes
	}

	// What a dead machine left at its address is easiest to tell from its successor's before there is one.
	if i := slices.IndexFunc(updates, func(u *update) bool { return u.change.Insecure && u.dead.lists(u.Target.Node) }); i >= 0 {
		if updates[i].err = updates[i].sweepFirst(ctx, updates[i].change.Signers); updates[i].err != nil {
			return
		}
	}

	together(early, func(u *update) { u.err = u.meet(ctx, behind) })

	if len(controlPlanes) > 0 && controlPlanes[0].err == nil {
		first := controlPlanes[0]

		first.err = first.sweepFirst(ctx, first.change.Signers)
		if first.err != nil {
			return
		}
	}

	if !rollControlPlanes(ctx, filter(controlPlanes, (*update).pending)) {
		return
	}

	endControlPlanes()

	if !between() {
		return
	}

	together(filter(workers, (*update).pending), func(u *update) {
		if workersLast {
			u.err = u.meet(ctx, nil)
		}

		if u.pending() {
			u.err = u.converge(ctx, false)
		}
	})
}

// survey looks at the nodes before any is changed, and reports whether to go on: a Kubernetes version that one of
// them cannot take must not reach the others.
func survey(ctx context.Context, updates []*update) bool {
	inParallel(updates, func(_ int, u *update) {
		ctx, cancel := context.WithTimeout(ctx, answerTimeout)
		defer cancel()

		u.surveyed, _ = readActive(ctx, u.client)
		if u.surveyed == nil {
			return
		}

		if u.controlPlane() {
			u.etcd, _, _ = etcdStateOf(ctx, u.client)
		}

		if err := u.checkVersions(ctx, u.surveyed, u.wanted); !node.IsRetryable(err) {
			u.err = u.cluster.record(u.Target, err)
		}
	})

	return !slices.ContainsFunc(updates, func(u *update) bool { return u.err != nil })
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

// rollControlPlanes takes broken ones first, since the gate may hold the others until those are repaired.
// Kubelets that are held back get a second round.
func rollControlPlanes(ctx context.Context, controlPlanes []*update) bool {
	controlPlanes = slices.Concat(
		filter(controlPlanes, func(u *update) bool { return u.etcd == broken }),
		filter(controlPlanes, func(u *update) bool { return u.etcd != broken }),
	)

	for _, firstRound := range []bool{true, false} {
		for _, u := range filter(controlPlanes, (*update).pending) {
			u.err = u.converge(ctx, firstRound)
			if u.err != nil && !u.stillDown(u.err) {
				return false
			}
		}
	}

	return true
}
