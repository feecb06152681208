package rollout

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/progress"
	"terraform-provider-talos/talos/internal/retry"
)

// RemoveDead takes the etcd members and the Nodes of dead nodes out of the cluster of the control planes.
func (c *Coordinator) RemoveDead(ctx context.Context, controlPlanes []Member, timeout time.Duration) (warnings []string, err error) {
	if len(controlPlanes) == 0 || len(c.dead.listed) == 0 {
		return nil, nil
	}

	j, err := c.newJob(controlPlanes[0], timeout)
	if err != nil {
		return nil, err
	}

	defer j.client.Close()

	s := &sweep{job: j, ways: controlPlanes}

	err = s.run(ctx)
	if errors.Is(err, errNoEtcd) {
		j.warnf("nothing of dead_nodes was removed, as %v", err)

		return j.warnings, nil
	}

	return j.warnings, err
}

// sweep removes what dead nodes have left in their cluster. Each removes all of it, so their order does not matter.
type sweep struct {
	*job
	ways    []Member                // to control planes
	nodeIDs map[node.Address]string // of dead nodes, where state has them
	// optional is set where a lost quorum is no reason to stop: the caller may be its repair.
	optional bool
	// restored is set after a restore, whose snapshot also brings back the Nodes of machines that were wiped since.
	restored bool

	survivor survivor
	machines []*deadMachine
}

// sweepFirst clears the way for a change to control planes: a dead member blocks joins, and counts against the gate.
func (j *job) sweepFirst(ctx context.Context, ways []Member) error {
	if len(j.dead.listed) == 0 {
		return nil
	}

	if err := (&sweep{job: j, ways: ways, optional: true}).run(ctx); !errors.Is(err, errNoEtcd) && !errors.Is(err, errNoQuorum) {
		return err
	}

	return nil
}

func (s *sweep) run(ctx context.Context) error {
	leave, err := s.takeTurn(ctx, s.cluster.lock, nil, s.removeMembers)
	if err != nil {
		return err
	}

	leave() // Kubernetes needs no lock.

	if err := s.deleteNodes(ctx, answerTimeout+s.pace.Silence); err != nil {
		s.warnf("the Kubernetes Nodes of dead_nodes may remain (%s); apply again once Kubernetes answers, or delete them with kubectl", node.Problem(err))
	}

	return nil
}

// look finds a survivor and gives the dead members. It refuses a listed machine that answers.
func (s *sweep) look(ctx context.Context) (dead []node.EtcdMember, err error) {
	s.survivor, err = s.dead.findSurvivor(ctx, s.controlPlaneWays(s.ways))

	switch {
	case errors.Is(err, errNoQuorum) && !s.optional:
		return nil, node.Pending(s.Target, "unable to remove the members in dead_nodes, as etcd has no quorum").
			WithHint("bring a majority of the control planes back; if they are gone, wipe the rest and restore a snapshot")
	case err != nil:
		return nil, err
	}

	s.machines = s.dead.machines(ctx, s.survivor, s.nodeIDs)
	members, errs := make([][]node.EtcdMember, len(s.machines)), make([]error, len(s.machines))

	inParallel(s.machines, func(i int, m *deadMachine) { members[i], errs[i] = s.deadMembers(ctx, m) })

	// A probe that was cut short has not shown silence.
	if retry.Ended(ctx) != nil {
		return nil, node.Pending(s.Target, "slow to answer")
	}

	return slices.Concat(members...), cmp.Or(errs...)
}

// removeMembers runs under the lock.
func (s *sweep) removeMembers(ctx context.Context) error {
	dead, err := s.look(ctx)
	if err != nil {
		return err
	}

	for _, member := range dead {
		if err := s.removeMember(ctx, member, dead); err != nil {
			return err
		}
	}

	for _, m := range s.machines {
		for _, member := range m.unclaimed {
			s.warnf("etcd's learner %s is not removed, as the machine there may have just added it; "+
				"if that machine does not join, run `talosctl etcd remove-member %016x`", nameOf(member), member.ID)
		}
	}

	return nil
}

func (s *sweep) removeMember(ctx context.Context, member node.EtcdMember, dead []node.EtcdMember) error {
	target := s.survivor.Target
	staying := filter(s.survivor.members, func(other node.EtcdMember) bool { return other.ID != member.ID })
	voters := filter(staying, func(other node.EtcdMember) bool { return !other.Learner })

	healthy, trouble := s.survivor.pollVoters(ctx, filter(voters, func(other node.EtcdMember) bool { return !hasMember(dead, other) }))
	if len(healthy) <= len(voters)/2 {
		return node.Pending(target, "unable to remove dead member %s, as the others could not hold quorum (%s)", nameOf(member), strings.Join(trouble, "; ")).
			WithHint("repair those members first")
	}

	progress.Logf(ctx, "node %s: removing its etcd member", nameOf(member))

	_, err := visit(ctx, s.survivor.Member, func(ctx context.Context, c *node.Client) (struct{}, error) {
		return struct{}{}, c.RemoveEtcdMember(ctx, member.ID)
	})

	switch {
	case node.Is(err, node.Unsupported):
		return node.Errorf(target, "runs a Talos that cannot remove dead member %s by its ID", nameOf(member)).
			WithHint("run talosctl etcd remove-member " + member.Hostname)
	case err == nil:
		s.survivor.members = staying
	}

	return err
}

func hasMember(members []node.EtcdMember, member node.EtcdMember) bool {
	return slices.ContainsFunc(members, func(other node.EtcdMember) bool { return other.ID == member.ID })
}
