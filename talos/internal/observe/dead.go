package observe

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/siderolabs/gen/xslices"

	"terraform-provider-talos/talos/internal/kube"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/parallel"
	"terraform-provider-talos/talos/internal/safety"
)

// IsDead reports whether one of the addresses is in DeadNodes, and has no new machine yet.
func (r *Run) IsDead(addresses ...node.Address) bool {
	return slices.ContainsFunc(r.DeadNodes, func(listed node.Address) bool {
		return slices.ContainsFunc(addresses, listed.Same) && !r.isRebuilt(listed)
	})
}

// NoteInstall says that this run is sending a first config to the address.
func (r *Run) NoteInstall(address node.Address) { r.installed.add(address) }

func (r *Run) isRebuilt(address node.Address) bool {
	return slices.ContainsFunc(r.installed.all(), address.Same)
}

// CheckDead refuses a dead node that answers as a part of the cluster, directly or through the machine's endpoint.
func (c *Cluster) CheckDead(ctx context.Context, m Machine) error {
	if m.Credentials.Cluster() == "" {
		return nil
	}

	routes := m.Via(c.DeadNodes...)
	if !m.Target.Routed() || m.Target.Endpoint.Host == "" {
		routes = xslices.Map(routes, Machine.Direct)
	}

	return cmp.Or(parallel.Map(AndDirect(routes...), func(route Machine) error {
		check, _ := c.deadChecks.LoadOrStore([2]any{route.Credentials.Cluster(), route.Target}, sync.OnceValue(func() error {
			if probeWithin(ctx, AnswerTimeout, []Machine{route}).Presence != InCluster {
				return nil
			}
			// An apply plans each resource again, when a successor may have joined.
			if _, swept := c.earlierMembers.Load(route.Target.Node); swept || c.isRebuilt(route.Target.Node) {
				return nil
			}
			return ErrAnswers(route.Target)
		}))
		return check.(func() error)() //nolint:forcetypeassert // Stored above.
	})...)
}

// ErrAnswers is the error for a dead node that is alive.
func ErrAnswers(target node.Target) error {
	return node.Errorf(target, "is listed in dead_nodes, but it answers as a member of the cluster, so nothing is removed").
		WithHint("take it out of dead_nodes; a node that runs is removed with reset_on_destroy")
}

// ObserveDead looks at the cluster of control planes that answer. It gives the dead nodes that still have an etcd
// member or a Node there. The first call also warns of them, and of silent members that are not listed.
func (c *Cluster) ObserveDead(ctx context.Context, controlPlanes ...Machine) (pending, warnings []string) {
	for _, m := range controlPlanes {
		c.AddRoutes(m.Target)

		entry, _ := Ask(ctx, m, func(ctx context.Context, client *node.Client) (Entry, error) { return c.readEntry(ctx, m, client) })
		if entry.State() == safety.Quorum {
			c.remainsRead.Do(func() { c.remains, warnings = c.Remains(ctx, entry, nil).describe(ctx) })
			return c.remains, warnings
		}
	}
	return nil, nil
}

func (r Remains) describe(ctx context.Context) (pending, warnings []string) {
	var nodes []kube.Node
	if len(r.machines) > 0 {
		nodes = r.listNodes(ctx, r.entry)
	}

	unlisted := slices.Clone(r.entry.Etcd.Members)
	for _, m := range r.machines {
		var left []string
		if slices.ContainsFunc(r.entry.Etcd.Members, m.matchesMember) {
			left = append(left, "its etcd member")
		}
		if slices.ContainsFunc(nodes, m.matchesNode) {
			left = append(left, "its Kubernetes Node")
		}
		if len(left) > 0 {
			pending = append(pending, m.address.String())
			warnings = append(warnings, fmt.Sprintf("node %s: is listed in dead_nodes, so the apply removes %s", m.address, strings.Join(left, " and ")))
		}
		unlisted = slices.DeleteFunc(unlisted, m.matchesMember)
	}

	// A refresh cannot tell which of the silent members a resource holds.
	silent := parallel.Map(unlisted, func(member node.EtcdMember) bool {
		found := probeWithin(ctx, AnswerTimeout/2, AndDirect(r.entry.Via(member.Addresses...)...))
		return !found.worker && found.lacks(member)
	})
	for i, member := range unlisted {
		if silent[i] {
			warnings = append(warnings, fmt.Sprintf("node %s: is a member of etcd, but its machine does not answer as one\n"+
				"It counts against the quorum, and keeps new control planes from joining. If it is gone for good, "+
				"add %[1]q to the provider's dead_nodes, and the next apply removes it.", AddressOf(member)))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(pending))), warnings
}
