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
	Wipe Wipe
	// Role orders a node that does not answer. One that does is taken for what it runs.
	Role machineconfig.Role
}

// removal is a job that resets a node.
type removal struct {
	*job
	wipe  Wipe
	stage stage

	bootID, identity string
	addresses        []string
	along            []*removal // those of the same request, itself included
}

func (r *removal) controlPlane() bool { return r.stage != resettingWorker }

// Reset takes nodes out of their cluster and back to maintenance mode: workers first and in parallel, then control
// planes one at a time, behind the gate. A removal that is the same machine as a kept one is left alone.
func (c *Coordinator) Reset(ctx context.Context, removals []Removal, kept []Member, timeout time.Duration) (Report, error) {
	all, jobs := make([]*removal, len(removals)), make([]*job, len(removals))

	for i, request := range removals {
		var err error

		if jobs[i], err = c.newJob(request.Member, timeout); err != nil {
			_, _ = report(jobs[:i])

			return Report{Outcomes: make([]Outcome, len(removals))}, skippable(err)
		}

		if all[i] = (&removal{job: jobs[i], wipe: request.Wipe, stage: resettingEndpoint, along: all}); request.Role == machineconfig.Worker {
			all[i].stage = resettingWorker
		}
	}

	spare(all, kept, nil)
	together(filter(all, (*removal).pending), func(r *removal) { r.err = r.poll(ctx, r.find) })

	if pending := filter(all, (*removal).pending); len(pending) > 0 {
		spare(pending, kept, bootIDs(ctx, kept))
		resetInOrder(ctx, all)
	}

	summary, err := report(jobs)

	return summary, skippable(err)
}

func skippable(err error) error {
	if err == nil {
		return nil
	}

	return fmt.Errorf("%w\nTo remove a node without resetting it, set reset_on_destroy = false and apply that first", err)
}

func (r *removal) pending() bool { return r.outcome != Done && r.err == nil }

func bootIDs(ctx context.Context, members []Member) []string {
	ids := make([]string, len(members))

	inParallel(members, func(i int, member Member) {
		// One that does not answer is not the machine that has just answered.
		ids[i], _ = visit(ctx, member, func(ctx context.Context, c *node.Client) (string, error) { return c.BootID(ctx) })
	})

	return ids
}

// spare finds removals that are only an old name for a kept node.
func spare(removals []*removal, kept []Member, keptBoots []string) {
	for _, r := range removals {
		for i, member := range kept {
			sameBoot := keptBoots != nil && keptBoots[i] == r.bootID
			ownAddress := member.Target.Node.Same(node.Address{Host: member.Target.Node.Host}) && slices.Contains(r.addresses, member.Target.Node.Host)

			if sameBoot || ownAddress || member.Target.Node.Same(r.Target.Node) {
				r.warnf("was not reset, because it is the same machine as %s, which stays", member.Target)
				r.outcome = Done
			}
		}
	}
}

// find reaches the node and learns its place in the order.
func (r *removal) find(ctx context.Context) error {
	active, err := r.reach(ctx)
	if err != nil || active == nil {
		return err
	}

	if r.bootID, err = r.client.BootID(ctx); err != nil {
		return err
	}

	// These only sharpen later checks.
	r.identity, _ = r.client.Identity(ctx)
	r.addresses, _ = r.client.Addresses(ctx)

	if active.Role() != machineconfig.ControlPlane {
		r.stage = resettingWorker

		return nil
	}

	standing, _, err := standingOf(ctx, r.client)

	switch endpoint := (Member{Target: node.Direct(r.Target.Endpoint), Credentials: r.Credentials}); {
	case standing == broken:
		r.stage = resettingBroken
	case r.Target.Routed() && bootIDs(ctx, []Member{endpoint})[0] != r.bootID:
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

	found, err := r.client.FindUnconfigured(ctx, err, r.Fingerprints)
	if found != nil || node.Is(err, node.Untrusted) {
		r.outcome = Done

		return nil, nil //nolint:nilnil // In maintenance mode.
	}

	if r.Target.Routed() && node.Is(err, node.EndpointMaintenance, node.Unreachable) {
		if active, directErr := visit(ctx, r.direct(), readActive); directErr == nil {
			r.client.Close()
			r.Member = r.direct()
			r.client, err = node.Dial(r.Target, r.Credentials)

			return active, err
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
		r.err = r.remove(ctx)
		ends[r]()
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

		moment := r.pace.siblings
		if i > 0 || len(all) > 1 {
			moment = 0
		}

		if _, r.err = r.queueBehind(ctx, moment, earlier...); r.err == nil {
			run(r)
		}
	}
}
