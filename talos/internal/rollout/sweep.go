package rollout

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/siderolabs/gen/xslices"

	"terraform-provider-talos/talos/internal/kube"
	"terraform-provider-talos/talos/internal/lock"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/progress"
	"terraform-provider-talos/talos/internal/retry"
	"terraform-provider-talos/talos/internal/safety"
)

// Why a sweep found no cluster to work on.
var (
	errNoEtcd   = errors.New("no control plane with etcd data answers")
	errNoQuorum = errors.New("etcd has no quorum")
)

// RemoveDead takes the etcd members and the Nodes of dead nodes out of the cluster of the control planes.
func (c *Coordinator) RemoveDead(ctx context.Context, controlPlanes []observe.Machine, timeout time.Duration) (warnings []string, err error) {
	if len(controlPlanes) == 0 || len(c.DeadNodes) == 0 {
		return nil, nil
	}

	j, err := c.newJob(controlPlanes[0], timeout)
	if err != nil {
		return nil, err
	}
	defer j.close()

	j.cluster.AddRoutes(xslices.Map(controlPlanes, func(m observe.Machine) node.Target { return m.Target })...)
	if err = (&sweep{job: j}).run(ctx); errors.Is(err, errNoEtcd) {
		j.warnf("nothing of dead_nodes was removed, as %v", err)
		return j.warnings, nil
	}
	return j.warnings, err
}

// sweep removes what dead nodes have left in their cluster. Each removes all of it, so their order does not matter.
type sweep struct {
	*job
	nodeIDs map[node.Address]string // of dead nodes, where state has them
	// optional is set where a lost quorum is no reason to stop: the caller may be its repair.
	optional bool

	entry   observe.Entry
	remains observe.Remains
}

// sweepFirst comes before a change to control planes: a dead member blocks joins, and counts against the quorum.
func (j *job) sweepFirst(ctx context.Context) error {
	if len(j.cluster.DeadNodes) == 0 {
		return nil
	}
	if err := (&sweep{job: j, optional: true}).run(ctx); !errors.Is(err, errNoEtcd) && !errors.Is(err, errNoQuorum) {
		return err
	}
	return nil
}

func (s *sweep) run(ctx context.Context) error {
	turn, err := s.takeTurn(ctx, s.cluster.controlPlaneLock, nil, s.removeMembers)
	if err != nil {
		return err
	}
	turn.Leave() // Kubernetes needs no lock.

	if err := s.deleteStaleNodes(ctx, s.entry, s.remains, false, observe.AnswerTimeout+s.pace.Silence); err != nil {
		s.warnf("the Kubernetes Nodes of dead_nodes may remain (%s); apply again once Kubernetes answers, or delete them with kubectl", node.Problem(err))
	}
	return nil
}

func (s *sweep) removeMembers(ctx context.Context, _ *lock.Turn) error {
	switch s.entry = s.cluster.FindControlPlane(ctx, s.Machine); {
	case s.entry.State() == safety.NotStarted:
		return errNoEtcd
	case !s.entry.Etcd.Votes() && s.optional:
		return errNoQuorum
	case !s.entry.Etcd.Votes():
		return node.Pending(s.Target, "unable to remove the members in dead_nodes, as etcd has no quorum").
			WithHint("bring a majority of the control planes back; if they are gone, wipe the rest and restore a snapshot")
	}

	s.remains = s.cluster.Remains(ctx, s.entry, s.nodeIDs)
	dead, unclaimed, err := s.remains.DeadMembers(ctx)
	// A probe that was cut short has not shown silence.
	if retry.Ended(ctx) != nil {
		return node.Pending(s.Target, "slow to answer")
	} else if err != nil {
		return err
	}

	for _, member := range dead {
		if err := s.removeMember(ctx, member); err != nil {
			return err
		}
	}
	for _, member := range unclaimed {
		s.warnf("etcd's learner %s is not removed, as the machine there may have just added it; "+
			"if that machine does not join, run `talosctl etcd remove-member %016x`", observe.AddressOf(member), member.ID)
	}
	return nil
}

func (s *sweep) removeMember(ctx context.Context, member node.EtcdMember) error {
	staying := s.entry
	staying.Etcd.Members = xslices.Filter(s.entry.Etcd.Members, func(other node.EtcdMember) bool { return other.ID != member.ID })

	dead := safety.Node{Machine: safety.Machine{Hostname: member.Hostname, Addresses: []string{observe.AddressOf(member)}}, ControlPlane: true, Seat: safety.Voter}
	dead.Faults[safety.Talos] = "dead"

	others := xslices.Map(s.cluster.ControlPlanes(ctx, staying), func(peer observe.Peer) safety.Node { return peer.Node })
	if err := errorOf(s.entry.Target, safety.MayDisrupt(dead, safety.Effect{Leaves: true}, safety.Facts{Others: others, Etcd: safety.Quorum, Wanted: true})); err != nil {
		return err
	}

	progress.Logf(ctx, "node %s: removing its etcd member", observe.AddressOf(member))
	switch err := s.evict(ctx, s.entry.Machine, member.ID); {
	case node.Is(err, node.Unsupported):
		return node.Errorf(s.entry.Target, "runs a Talos that cannot remove dead member %s by its ID", observe.AddressOf(member)).
			WithHint("run talosctl etcd remove-member " + member.Hostname)
	case err != nil:
		return err
	}

	s.entry = staying
	return nil
}

// evict has a control plane remove another member.
func (j *job) evict(ctx context.Context, through observe.Machine, id uint64) error {
	j.cluster.shrunk.Store(true)

	_, err := observe.Ask(ctx, through, func(ctx context.Context, c *node.Client) (struct{}, error) {
		return struct{}{}, c.RemoveEtcdMember(ctx, id)
	})
	return err
}

// deleteStaleNodes deletes the Nodes that no kubelet will come back to. It waits that long for Kubernetes.
func (j *job) deleteStaleNodes(ctx context.Context, entry observe.Entry, remains observe.Remains, restored bool, wait time.Duration) error {
	api, err := j.cluster.DialKubernetes(ctx, entry)
	if err != nil {
		return err
	}
	defer api.Close()

	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()

	return node.Poll(waiting, func(waiting context.Context) error {
		brief, cancel := context.WithTimeout(waiting, observe.AnswerTimeout)
		defer cancel()

		nodes, err := api.Nodes(brief)
		if err != nil {
			return node.Pending(j.Target, "without Kubernetes (%v)", err)
		}

		stale, undecided := remains.StaleNodes(ctx, nodes, restored)
		if len(stale) > 0 {
			err = j.deleteNodes(ctx, api, func(n kube.Node) bool { return slices.Contains(stale, n.Name) })
		}
		if err == nil && len(undecided) > 0 {
			return node.Pending(j.Target, "waiting for the machine at the address of %s", undecided[0])
		}
		return err
	})
}

// deleteNodes waits only for a load balancer to drop a control plane: Kubernetes need not be up, or in reach.
func (j *job) deleteNodes(ctx context.Context, api *kube.Client, matches func(kube.Node) bool) error {
	ctx, cancel := context.WithTimeout(ctx, observe.AnswerTimeout+j.pace.Silence)
	defer cancel()

	return api.DeleteNodes(ctx, matches)
}
