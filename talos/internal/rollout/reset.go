package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/siderolabs/gen/xslices"

	"terraform-provider-talos/talos/internal/kube"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/parallel"
	"terraform-provider-talos/talos/internal/roster"
	"terraform-provider-talos/talos/internal/safety"
)

// Wipe is how much of the system disk a reset erases.
type Wipe string

// The scopes of a wipe.
const (
	WipeState      Wipe = "state"       // the STATE and EPHEMERAL partitions
	WipeSystemDisk Wipe = "system-disk" // Talos too
)

// Removal is a node to take out of its cluster.
type Removal struct {
	observe.Machine
	Wipe Wipe // "" for a node that is only forgotten, unless it is dead
	// UserDisks are wiped with it.
	UserDisks []string
	// Role is the one in state. A node that answers with another is not reset.
	Role machineconfig.Role
	// Drain empties the node before its reset.
	Drain bool
	// Unconfigured is set if no run has seen it with a config. It is then not waited for.
	Unconfigured bool
}

// Wipes reports whether the node is reset.
func (r Removal) Wipes() bool { return r.Wipe != "" }

// Scope says in a plan what is wiped.
func (r Removal) Scope() string {
	if len(r.UserDisks) == 0 {
		return string(r.Wipe)
	}
	return string(r.Wipe) + ", and all data on " + strings.Join(r.UserDisks, " and ")
}

// CheckDisks refuses what Talos would, but only after the drain and the removal from etcd.
func (r Removal) CheckDisks(ctx context.Context, c *node.Client) error {
	if len(r.UserDisks) == 0 {
		return nil
	}

	disks, err := c.Disks(ctx)
	for _, disk := range r.UserDisks {
		if err == nil && !slices.Contains(disks.User, disk) {
			return node.Errorf(r.Target, "has no user disk %s to wipe", disk).
				WithHint("apply a user_disks_to_wipe that names only these: " + cmp.Or(strings.Join(disks.User, ", "), "none"))
		}
	}
	return err
}

// Staying is a node that the HCL keeps.
type Staying struct {
	observe.Machine
	Role machineconfig.Role
	// Successor marks one that comes in with the removal. Until it has answered, it may be a removed one by another name.
	Successor bool
}

// ResetRequest asks to take nodes out of their cluster.
type ResetRequest struct {
	Removals []Removal
	// Staying are the nodes of the same resource. Those that other resources have planned in this run count too.
	Staying []Staying
	// Replaced is set if a create of the same resource follows.
	Replaced bool
	// EndsCluster is set if every machine of the cluster goes, so that neither pods nor gates are waited for.
	EndsCluster bool
	// Refusal, if set, is the error for a machine that turns out to need its wipe.
	Refusal error
	// Endpoints are those of the talosconfig.
	Endpoints []node.Address
	Timeout   time.Duration
}

// removal is a job that resets a node.
type removal struct {
	*job
	// inState has the node ID that state records. The job's is that of the machine that answers.
	inState Removal
	request *ResetRequest
	stage   stage

	addresses []string
	evicted   bool
	undone    *departure // the last one, if its user data gave it a config again
}

func (r *removal) controlPlane() bool { return r.stage != resettingWorker }
func (r *removal) pending() bool      { return r.outcome != Done && r.err == nil }

// Reset takes nodes out of their cluster and back to maintenance mode: workers first, within the budget, then control
// planes one at a time. A removal that is the same machine as one that stays is left alone.
func (c *Coordinator) Reset(ctx context.Context, request ResetRequest) (Report, error) {
	jobs, summary, err := c.newJobs(xslices.Map(request.Removals, func(r Removal) observe.Machine { return r.Machine }), request.Timeout)
	if err != nil {
		return summary, withWayOut(err)
	}

	request.Staying = parallel.Map(request.Staying, func(n Staying) Staying {
		if n.NodeID == "" {
			n.NodeID = observe.NodeIDOf(ctx, n.Machine)
		}
		if n.Role == machineconfig.ControlPlane || n.NodeID != "" {
			c.Cluster(n.Credentials).Name(observe.Named{Machine: n.Machine, ControlPlane: n.Role == machineconfig.ControlPlane})
		}
		return n
	})

	all := make([]*removal, len(jobs))
	for i, j := range jobs {
		all[i] = &removal{job: j, inState: request.Removals[i], request: &request, stage: resettingWorker}
		if j.cluster.AddRoutes(xslices.Map(request.Endpoints, node.Direct)...); request.Removals[i].Role != machineconfig.Worker {
			all[i].stage = resettingEndpoint
			j.cluster.AddRoutes(j.Target)
		}
		all[i].skipIfKept()
	}

	if !removeDead(ctx, all) {
		return report(jobs...)
	}
	parallel.Each(xslices.Filter(all, (*removal).pending), func(r *removal) { r.err = r.locate(ctx) })
	resetInOrder(ctx, all)

	summary, err = report(jobs...)
	if err == nil && slices.ContainsFunc(all, func(r *removal) bool { return r.evicted }) {
		return summary, c.awaitJoins(ctx, request)
	}
	return summary, withWayOut(err)
}

func withWayOut(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w\nTo remove a node without resetting it, set reset_on_destroy = false and apply that first. "+
		"If its machine is gone for good, list its address in the provider's dead_nodes", err)
}

// awaitJoins waits for the control planes that a broken member kept from joining.
func (c *Coordinator) awaitJoins(ctx context.Context, request ResetRequest) error {
	return errors.Join(parallel.Map(request.Staying, func(n Staying) error {
		j, err := c.newJob(n.Machine, request.Timeout)
		if err != nil {
			return err
		}
		defer j.close()

		if hasData, err := observe.Get(ctx, n.Machine, (*node.Client).HasEtcdData); hasData || err != nil {
			return nil // Only one that is seen outside etcd has a join to make.
		}
		return j.poll(ctx, func(ctx context.Context) error { return j.checkWell(ctx, true, true) })
	})...)
}

// removeDead takes the listed ones among the removals out of the cluster, with no reset. It reports whether to go on.
func removeDead(ctx context.Context, all []*removal) bool {
	dead := xslices.Filter(all, func(r *removal) bool { return r.pending() && r.cluster.IsDead(r.Target.Node) })
	if len(dead) == 0 {
		return true
	}

	s := &sweep{job: dead[0].job, nodeIDs: map[node.Address]string{}, optional: true}
	for _, r := range dead {
		for _, listed := range xslices.Filter(r.cluster.DeadNodes, r.Target.Node.Same) {
			s.nodeIDs[listed] = r.NodeID
		}
		// Where the whole cluster goes, so does its member list.
		s.optional = s.optional && (!r.controlPlane() || len(all) > 1 && len(r.request.Staying) == 0)
	}

	// Each is asked by its own route, which no other control plane may have.
	err := errors.Join(parallel.Map(dead, func(r *removal) error {
		if observe.Answers(ctx, r.Machine) {
			return observe.ErrAnswers(r.Target)
		}
		return nil
	})...)
	if err == nil {
		err = s.run(ctx)
	}
	if err != nil && !errors.Is(err, errNoEtcd) && !errors.Is(err, errNoQuorum) {
		dead[0].err = err
		return false
	}

	for _, r := range dead {
		if err != nil {
			r.warnf("is dropped as a dead node, but nothing was removed from its cluster, as %v", err)
		}
		r.outcome = Done
		r.logf(ctx, "done")
	}
	return true
}

// staying gives the request's own nodes that stay, and those that other resources have planned so far.
func (r *removal) staying() []Staying {
	nodes := slices.Clone(r.request.Staying)
	for _, c := range r.coordinator.Roster.In(r.cluster.files.Cluster) {
		if c.Fate == roster.Kept && !slices.ContainsFunc(r.request.Staying, func(own Staying) bool { return own.Target == c.Target }) {
			nodes = append(nodes, Staying{Machine: c.Machine, Role: c.Role})
		}
	}
	return nodes
}

// skipIfKept ends a removal that is only another name for a machine that stays.
func (r *removal) skipIfKept() {
	machine := r.Identity()
	machine.Addresses = append(machine.Addresses, r.addresses...)

	for _, n := range r.staying() {
		if r.pending() && safety.SameMachine(machine, n.Identity()) != safety.No {
			r.warnf("was not reset, because it is the same machine as %s, which stays", n.Target)
			r.outcome = Done
		}
	}
}

// locate ends the removal of a node that is not to be reset, and otherwise waits to find it.
func (r *removal) locate(ctx context.Context) error {
	switch {
	case !r.inState.Wipes():
		r.outcome = Done
	case r.inState.Unconfigured && observe.Probe(ctx, r.Machine).Presence == observe.Absent && ctx.Err() == nil:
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
	if active == nil {
		return err
	}

	// It may be a kept machine that was installed anew, so the one in state is asked for only after that.
	r.NodeID = ""
	r.addresses, _ = r.client.Addresses(ctx) // They only sharpen later checks.
	if err = r.identify(ctx); err != nil {
		return err
	}

	switch r.skipIfKept(); {
	case !r.pending():
		return nil
	case r.inState.Role != "" && active.Role() != r.inState.Role:
		return node.Errorf(r.Target, "was not reset, because it is another machine: a %s, where state has a %s", active.Role(), r.inState.Role)
	case !r.inState.HasID(r.NodeID):
		return node.Errorf(r.Target, "was not reset, because it is another machine than the one in state")
	}
	if err = r.inState.CheckDisks(ctx, r.client); err != nil {
		return err
	}

	r.announce(observe.Named{Machine: r.Machine, ControlPlane: active.Role() == machineconfig.ControlPlane, Leaving: true})
	if active.Role() != machineconfig.ControlPlane {
		r.stage = resettingWorker
		return nil
	}

	etcd, err := observe.ReadEtcd(ctx, r.client)
	switch {
	case etcd.State == observe.Broken:
		r.stage = resettingBroken
	case r.Target.Routed() && observe.NodeIDOf(ctx, r.At(node.Direct(r.Target.Endpoint))) != r.NodeID:
		r.stage = resettingBehindEndpoint
	default:
		r.stage = resettingEndpoint
	}
	return err
}

// reach gives the node's config. Where it is in maintenance mode already, it gives nil and ends the removal.
func (r *removal) reach(ctx context.Context) (*machineconfig.Config, error) {
	active, err := observe.ActiveConfig(ctx, r.client)
	if err == nil {
		return active, nil
	}

	switch found, err := r.FindBlank(ctx, r.client, err); {
	case node.Is(err, node.Untrusted):
		r.warnf("is assumed to be wiped already: its endpoint does not trust the machine at its address, which cannot be asked from here")
	case found == nil:
		return nil, err
	}

	// An earlier run may have ended between the wipe and this. Only a Node that no kubelet reports for can be its own.
	ips := r.Target.Node.IPs(ctx)
	if api, _ := r.findKubernetes(ctx); api != nil {
		defer api.Close()

		_ = r.deleteNodes(ctx, api, func(n kube.Node) bool { // One that remains is named by what it holds back.
			return !n.Ready && safety.Overlap(n.Addresses, ips) && !slices.ContainsFunc(r.staying(), func(n Staying) bool { return n.Target.Node.Same(r.Target.Node) })
		})
	}

	r.markGone(ctx)
	return nil, nil //nolint:nilnil // In maintenance mode.
}

func (r *removal) markGone(ctx context.Context) {
	r.outcome = Done
	r.cluster.Name(observe.Named{Machine: r.Machine, ControlPlane: r.controlPlane(), Gone: true})
	r.logf(ctx, "done")
}

// resetInOrder leaves an endpoint for after the nodes that are reached through it, also those of other requests.
func resetInOrder(ctx context.Context, all []*removal) {
	pending := xslices.Filter(all, (*removal).pending)
	slices.SortStableFunc(pending, func(a, b *removal) int { return cmp.Compare(a.stage, b.stage) })

	ends := map[*removal]func(){}
	for _, r := range pending {
		ends[r] = r.cluster.begin(r.stage)
		defer ends[r]()
	}

	parallel.Each(xslices.Filter(pending, func(r *removal) bool { return !r.controlPlane() }), func(r *removal) {
		r.err = r.remove(ctx)
		ends[r]()
	})

	for _, r := range xslices.Filter(pending, (*removal).controlPlane) {
		if slices.ContainsFunc(all, func(other *removal) bool { return other.err != nil }) {
			return
		}

		var earlier []stage
		for work := resettingWorker; work < r.stage; work++ {
			earlier = append(earlier, work)
		}

		// The roster cannot name the other resets of this run: an apply plans no destroy.
		moment := r.pace.Siblings
		if len(all) > 1 {
			moment = 0
		}
		if _, r.err = r.queueBehind(ctx, moment, earlier...); r.err == nil {
			r.err = r.remove(ctx)
		}
		ends[r]()
	}
}
