package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
)

// Wipe is how much a reset erases. User disks are never touched.
type Wipe string

// The scopes of a wipe.
const (
	WipeState      Wipe = "state"       // the STATE and EPHEMERAL partitions
	WipeSystemDisk Wipe = "system-disk" // Talos too
)

// Removal is a node to take out of its cluster.
type Removal struct {
	Member
	Wipe Wipe // "" for a node that is only forgotten, unless it is dead
	// Role is the one in state. A node that answers with another is not reset.
	Role machineconfig.Role
	// Drain empties the node before its reset.
	Drain bool
	// Unconfigured is set if no run has seen it with a config. It is then not waited for.
	Unconfigured bool
}

func (r Removal) wipes() bool { return r.Wipe != "" }

// Kept is a node that stays.
type Kept struct {
	Member
	Role machineconfig.Role
	// Successor marks one that comes in with the removal. Until it has answered, it may be a removed one by another name.
	Successor bool
}

// ResetRequest asks to take nodes out of their cluster.
type ResetRequest struct {
	Removals []Removal
	// Kept are the nodes of the same resource. Those that other resources have planned in this run count too.
	Kept []Kept
	// Replaced is set if a create of the same resource follows.
	Replaced bool
	// Refusal, if set, is the error for a machine that turns out to need its wipe.
	Refusal error
	// Endpoints are those of the talosconfig, through which dead nodes can be removed.
	Endpoints []node.Address
	Timeout   time.Duration
}

// removal is a job that resets a node.
type removal struct {
	*job
	wipe         Wipe
	drain        bool
	unconfigured bool
	stage        stage

	role     machineconfig.Role
	request  *ResetRequest
	recorded string // the node ID in state

	addresses []string
	along     []*removal // those of the same request, itself included
	undone    *departure // the last one, if its user data gave it a config again
	wiped     *departure // the one that succeeded
}

func (r *removal) controlPlane() bool { return r.stage != resettingWorker }

// Reset takes nodes out of their cluster and back to maintenance mode: workers first and in parallel, then control
// planes one at a time, behind the gate. A removal that is the same machine as a kept one is left alone.
func (c *Coordinator) Reset(ctx context.Context, request ResetRequest) (Report, error) {
	all, jobs := make([]*removal, len(request.Removals)), make([]*job, len(request.Removals))

	for i, one := range request.Removals {
		var err error

		jobs[i], err = c.newJob(one.Member, request.Timeout)
		if err != nil {
			_, _ = report(jobs[:i])

			return emptyReport(len(jobs)), skippable(err)
		}

		all[i] = &removal{job: jobs[i], wipe: one.Wipe, drain: one.Drain, role: one.Role, stage: resettingEndpoint, request: &request, recorded: one.NodeID, along: all}
		all[i].unconfigured = one.Unconfigured

		if one.Role == machineconfig.Worker {
			all[i].stage = resettingWorker
		}
	}

	request.Kept = identified(ctx, request.Kept)

	for _, r := range all {
		r.spare()
	}

	if !removeDead(ctx, all) {
		return report(jobs)
	}

	together(filter(all, (*removal).pending), func(r *removal) { r.err = r.locate(ctx) })
	resetInOrder(ctx, all)

	summary, err := report(jobs)

	return summary, skippable(err)
}

func skippable(err error) error {
	if err == nil {
		return nil
	}

	return fmt.Errorf("%w\nTo remove a node without resetting it, set reset_on_destroy = false and apply that first. "+
		"If its machine is gone for good, list its address in the provider's dead_nodes", err)
}

func (r *removal) pending() bool { return r.outcome != Done && r.err == nil }

// locate ends the removal of a node that is not to be reset, and otherwise waits to find it.
func (r *removal) locate(ctx context.Context) error {
	switch {
	case r.wipe == "":
		r.outcome = Done
	case r.unconfigured && probe(ctx, andDirectly([]Member{r.Member})...).presence == absent && ctx.Err() == nil:
		r.warnf("was not reset, because it has never been seen with a config")
		r.outcome = Done
	default:
		return r.poll(ctx, r.find)
	}

	return nil
}

// find reaches the node and learns its place in the order.
func (r *removal) find(ctx context.Context) error {
	active, err := r.reach(ctx)
	if err != nil || active == nil {
		return err
	}

	// It may be a kept machine that was installed anew, so the one in state is asked for only after that.
	r.NodeID = ""
	r.addresses, _ = r.client.Addresses(ctx) // They only sharpen later checks.

	if err = r.identify(ctx); err != nil {
		return err
	}

	r.spare()

	if !r.pending() {
		return nil
	}

	if r.role != "" && active.Role() != r.role {
		return node.Errorf(r.Target, "was not reset, because it is another machine: a %s, where state has a %s", active.Role(), r.role)
	}

	if r.recorded != "" && r.NodeID != "" && r.NodeID != r.recorded {
		return node.Errorf(r.Target, "was not reset, because it is another machine than the one in state")
	}

	if active.Role() != machineconfig.ControlPlane {
		r.stage = resettingWorker

		return nil
	}

	state, _, err := etcdStateOf(ctx, r.client)

	switch endpoint := (Member{Target: node.Direct(r.Target.Endpoint), Credentials: r.Credentials}); {
	case state == broken:
		r.stage = resettingBroken
	case r.Target.Routed() && nodeIDOf(ctx, endpoint) != r.NodeID:
		r.stage = resettingBehindEndpoint
	default:
		r.stage = resettingEndpoint
	}

	return err
}

// reach gives the node's config, or nil if it is in maintenance mode already. Its endpoint may have been removed
// before it, so its own address is tried too.
func (r *removal) reach(ctx context.Context) (*machineconfig.Config, error) {
	active, err := readActive(ctx, r.client)
	if err == nil {
		return active, nil
	}

	found, err := r.findUnconfigured(ctx, r.client, err)
	if node.Is(err, node.Untrusted) {
		r.warnf("is assumed to be wiped already: its endpoint does not trust the machine at its address, which cannot be asked from here")
	}

	if found != nil || node.Is(err, node.Untrusted) {
		r.outcome = Done

		return nil, nil //nolint:nilnil // In maintenance mode.
	}

	if r.Target.Routed() && node.Is(err, node.EndpointMaintenance, node.Unreachable) {
		if active, directErr := visit(ctx, r.direct(), readActive); directErr == nil {
			return active, r.turnTo(r.direct().Target)
		}
	}

	return nil, err
}

// resetInOrder leaves an endpoint for after the nodes that are reached through it, also those of other requests.
func resetInOrder(ctx context.Context, all []*removal) {
	pending := filter(all, (*removal).pending)
	ends := map[*removal]func(){}

	for _, r := range pending {
		ends[r] = r.cluster.begin(r.stage)
		defer ends[r]()
	}

	run := func(r *removal) {
		defer ends[r]()

		r.err = r.remove(ctx)
	}

	together(filter(pending, func(r *removal) bool { return !r.controlPlane() }), run)

	controlPlanes := filter(pending, (*removal).controlPlane)
	slices.SortStableFunc(controlPlanes, func(a, b *removal) int { return cmp.Compare(a.stage, b.stage) })

	for i, r := range controlPlanes {
		if slices.ContainsFunc(all, func(other *removal) bool { return other.err != nil }) {
			return
		}

		var earlier []stage
		for work := resettingWorker; work < r.stage; work++ {
			earlier = append(earlier, work)
		}

		// The roster cannot name the other resets of this run: an apply plans no destroy.
		moment := r.pace.Siblings
		if i > 0 || len(all) > 1 {
			moment = 0
		}

		_, r.err = r.queueBehind(ctx, moment, earlier...)
		if r.err == nil {
			run(r)
		}
	}
}
