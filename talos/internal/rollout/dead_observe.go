package rollout

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"terraform-provider-talos/talos/internal/kube"
	"terraform-provider-talos/talos/internal/node"
)

// ObserveDead looks at the cluster of control planes that answer. It gives the dead nodes that still have an etcd
// member or a Node there. The first call for a cluster also warns of them, and of silent members that are not listed.
func (c *Coordinator) ObserveDead(ctx context.Context, controlPlanes ...Member) (pending, warnings []string) {
	for _, controlPlane := range controlPlanes {
		c.noteControlPlane(controlPlane)

		if pending, warnings, found := c.observeDeadAt(ctx, controlPlane); found {
			return pending, warnings
		}
	}

	return nil, nil
}

func (c *Coordinator) observeDeadAt(ctx context.Context, controlPlane Member) (pending, warnings []string, found bool) {
	j, err := c.newJob(controlPlane, 0)
	if err != nil {
		return nil, nil, false
	}

	defer j.client.Close()

	s, found := j.asSurvivor(ctx)
	if !found {
		return nil, nil, false
	}

	j.cluster.deadObserved.Do(func() { j.cluster.pendingDead, warnings = j.findRemains(ctx, s) })

	return j.cluster.pendingDead, warnings, true
}

// asSurvivor does not wait for an etcd that is down.
func (j *job) asSurvivor(ctx context.Context) (s survivor, found bool) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()

	if service, _ := j.client.Service(ctx, "etcd"); !service.Running() {
		return s, false
	}

	s = survivor{Member: j.Member, members: membersFromAny(ctx, j.client)}
	s.discovered, _ = j.client.Peers(ctx) // They only add names.

	return s, s.members != nil
}

func (j *job) findRemains(ctx context.Context, s survivor) (pending, warnings []string) {
	machines := j.dead.machines(ctx, s, nil)

	var nodes []kube.Node

	if len(machines) > 0 {
		nodes = j.listNodes(ctx)
	}

	for _, m := range machines {
		var remains []string

		if slices.ContainsFunc(s.members, m.matchesMember) {
			remains = append(remains, "its etcd member")
		}

		if slices.ContainsFunc(nodes, m.matchesNode) {
			remains = append(remains, "its Kubernetes Node")
		}

		if len(remains) > 0 {
			pending = append(pending, m.address.String())
			warnings = append(warnings, fmt.Sprintf("node %s: is listed in dead_nodes, so the apply removes %s", m.address, strings.Join(remains, " and ")))
		}
	}

	unlisted := filter(s.members, func(member node.EtcdMember) bool {
		return !slices.ContainsFunc(machines, func(m *deadMachine) bool { return m.matchesMember(member) })
	})

	return slices.Compact(slices.Sorted(slices.Values(pending))), append(warnings, s.silentMembers(ctx, unlisted)...)
}

// listNodes gives none where Kubernetes does not answer.
func (j *job) listNodes(ctx context.Context) []kube.Node {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()

	api, err := j.dialKubernetes(ctx, j.client)
	if err != nil {
		return nil
	}

	defer api.Close()

	nodes, _ := api.Nodes(ctx)

	return nodes
}

// silentMembers warns of members that no machine answers for. A refresh cannot tell which of them a resource holds.
func (s survivor) silentMembers(ctx context.Context, members []node.EtcdMember) []string {
	warnings := make([]string, len(members))

	inParallel(members, func(i int, member node.EtcdMember) {
		if found := probeWithin(ctx, answerTimeout/2, andDirectly(s.peers(member.Addresses))); !found.worker && found.lacks(member) {
			warnings[i] = fmt.Sprintf("node %s: is a member of etcd, but its machine does not answer as one\n"+
				"It counts against the quorum, and keeps new control planes from joining. If it is gone for good, "+
				"add %q to the provider's dead_nodes, and the next apply removes it.", nameOf(member), nameOf(member))
		}
	})

	return filter(warnings, func(warning string) bool { return warning != "" })
}
