package rollout

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/retry"
)

// presence is what answers at an address. Each is more reason than those before it to leave the address alone.
type presence int

const (
	absent       presence = iota // nothing that has the cluster's config
	awaitingEtcd                 // a control plane without etcd data
	undetermined                 // a machine that has not said what it is, or a probe that was cut short
	inCluster                    // a worker, or a control plane with etcd data
)

// occupant is the machine at an address.
type occupant struct {
	presence presence
	blank    bool // it is absent, and something without the cluster's config answers
	worker   bool
	name     string // of its Node, if it has one
	nodeID   string
}

// probe asks at all the ways to one address.
func probe(ctx context.Context, ways ...Member) occupant {
	return probeWithin(ctx, answerTimeout, ways)
}

// probeWithin takes silence for the whole limit as an answer, but never a call that failed after the machine had replied.
func probeWithin(ctx context.Context, limit time.Duration, ways []Member) occupant {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()

	var replied, blank atomic.Bool

	found, err := visitAny(limited, ways, func(ctx context.Context, c *node.Client) (occupant, error) {
		_, err := c.Version(ctx)

		switch {
		case err == nil:
			replied.Store(true)

			return readOccupant(ctx, c)
		case node.Is(err, node.Maintenance, node.Untrusted):
			blank.Store(true)
		case !node.Is(err, node.Unreachable, node.EndpointMaintenance, node.ForeignCA, node.Failed):
			replied.Store(true)
		}

		return occupant{}, err
	})

	switch {
	case err == nil:
		return found
	case replied.Load(), retry.Ended(ctx) != nil:
		return occupant{presence: undetermined}
	default:
		return occupant{presence: absent, blank: blank.Load()}
	}
}

func readOccupant(ctx context.Context, c *node.Client) (o occupant, err error) {
	o.name, err = c.KubernetesName(ctx)
	if ignoring(err, node.Unsupported) != nil {
		return o, err
	}

	o.nodeID, err = c.Identity(ctx)
	if ignoring(err, node.Unsupported) != nil {
		return o, err
	}

	hasData, err := c.HasEtcdData(ctx)

	o.presence, o.worker = awaitingEtcd, node.Is(err, node.Worker)
	if hasData || o.worker {
		o.presence = inCluster
	}

	return o, ignoring(err, node.Worker)
}

// occupantOf probes each address by itself, as they may no longer lead to one machine, and gives the greatest presence.
// Where this run has installed a machine, silence may be its reboot.
func (j *job) occupantOf(ctx context.Context, via Member, addresses []node.Address) (found occupant) {
	all := make([]occupant, len(addresses))

	inParallel(addresses, func(i int, address node.Address) { all[i] = probe(ctx, andDirectly([]Member{via.peer(address)})...) })

	for _, one := range all {
		j.dead.liveNodes.Store(nodeIn{j.cluster, one.name}, true)

		if one.presence > found.presence || found.presence == absent && one.blank {
			found = one
		}
	}

	if found.presence == absent && !found.blank && slices.ContainsFunc(addresses, j.dead.isRebuilt) {
		found.presence = undetermined
	}

	return found
}

// andDirectly adds the node's own address to each way that has an endpoint, which may be the dead one.
func andDirectly(ways []Member) []Member {
	all := slices.Clone(ways)

	for _, way := range ways {
		if way.Target.Routed() {
			all = append(all, way.direct())
		}
	}

	return all
}
