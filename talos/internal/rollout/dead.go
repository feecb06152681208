package rollout

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"terraform-provider-talos/talos/internal/node"
)

// deadNodes are the addresses of machines that the user says are gone for good.
type deadNodes struct {
	listed []node.Address

	// installed holds the addresses at which this run has sent a machine its first config.
	installed sync.Map
	// checks holds a func() error for each way to a listed address, so that a plan tries each once.
	checks sync.Map
	// earlierMembers holds, for each listedIn, the IDs that etcd had before a look found no member living there.
	earlierMembers sync.Map
	// liveNodes holds a nodeIn for each Node whose machine has answered in this run.
	liveNodes sync.Map

	controlPlanes knownControlPlanes
}

// listedIn is a listed address in one cluster.
type listedIn struct {
	cluster *cluster
	address node.Address
}

// nodeIn is the name of a Node in one cluster.
type nodeIn struct {
	cluster *cluster
	name    string
}

// lists reports whether one of the addresses is listed, and has no new machine yet.
func (d *deadNodes) lists(addresses ...node.Address) bool {
	return slices.ContainsFunc(d.listed, func(listed node.Address) bool {
		return slices.ContainsFunc(addresses, listed.Same) && !d.isRebuilt(listed)
	})
}

func (d *deadNodes) noteInstall(address node.Address) { d.installed.Store(address, true) }

func (d *deadNodes) isRebuilt(address node.Address) bool {
	for installed := range d.installed.Range {
		if address.Same(installed.(node.Address)) { //nolint:forcetypeassert // Stored above.
			return true
		}
	}

	return false
}

// IsDead reports whether the node is among Options.DeadNodes. Its removal goes to Reset even without a Wipe.
func (c *Coordinator) IsDead(target node.Target) bool { return c.dead.lists(target.Node) }

// CheckDead refuses a dead node that answers as a member of the cluster, directly or through the member's endpoint.
func (c *Coordinator) CheckDead(ctx context.Context, member Member) error {
	if member.Credentials.Cluster() == "" {
		return nil
	}

	type way struct {
		cluster string
		target  node.Target
	}

	var ways []Member

	for _, address := range c.dead.listed {
		peer := member.peer(address)
		ways = append(ways, peer.direct())

		if member.Target.Routed() && peer.Target.Endpoint.Host != "" {
			ways = append(ways, peer)
		}
	}

	errs := make([]error, len(ways))

	inParallel(ways, func(i int, peer Member) {
		check, _ := c.dead.checks.LoadOrStore(way{peer.Credentials.Cluster(), peer.Target}, sync.OnceValue(func() error {
			if probe(ctx, peer).presence != inCluster {
				return nil
			}

			// An apply plans each resource again, when a successor may have joined.
			_, swept := c.dead.earlierMembers.Load(listedIn{c.clusterOf(peer.Credentials), peer.Target.Node})
			if swept || c.dead.isRebuilt(peer.Target.Node) {
				return nil
			}

			return errAnswers(peer.Target)
		}))

		errs[i] = check.(func() error)() //nolint:forcetypeassert // Stored above.
	})

	return cmp.Or(errs...)
}

func errAnswers(target node.Target) error {
	return verdict{node.Errorf(target, "is listed in dead_nodes, but it answers as a member of the cluster, so nothing is removed").
		WithHint("take it out of dead_nodes; a node that runs is removed with reset_on_destroy")}
}
