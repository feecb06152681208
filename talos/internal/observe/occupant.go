package observe

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/parallel"
	"terraform-provider-talos/talos/internal/retry"
)

// Presence is what answers at an address. Each is more reason than those before it to leave the address alone.
type Presence int

// The presences.
const (
	Absent       Presence = iota // nothing that has the cluster's config
	awaitingEtcd                 // a control plane without etcd data
	undetermined                 // a machine that has not said what it is, or a probe that was cut short
	InCluster                    // a worker, or a control plane with etcd data
)

// Occupant is the machine at an address.
type Occupant struct {
	Presence Presence
	blank    bool // it is absent, and something without the cluster's config answers
	worker   bool
	name     string // of its Node, if it has one
	nodeID   string
}

// Probe asks by all the routes to one address, and directly.
func Probe(ctx context.Context, routes ...Machine) Occupant {
	return probeWithin(ctx, AnswerTimeout, AndDirect(routes...))
}

// probeWithin takes silence for the whole limit as an answer, but never a call that failed after the machine had replied.
func probeWithin(ctx context.Context, limit time.Duration, routes []Machine) Occupant {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()

	var replied, blank atomic.Bool

	found, err := AskAny(limited, routes, func(ctx context.Context, c *node.Client) (Occupant, error) {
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
		return Occupant{}, err
	})

	switch {
	case err == nil:
		return found
	case replied.Load(), retry.Ended(ctx) != nil:
		return Occupant{Presence: undetermined}
	default:
		return Occupant{Presence: Absent, blank: blank.Load()}
	}
}

func readOccupant(ctx context.Context, c *node.Client) (o Occupant, err error) {
	if o.name, err = c.KubernetesName(ctx); node.Ignore(err, node.Unsupported) != nil {
		return o, err
	}
	if o.nodeID, err = c.Identity(ctx); node.Ignore(err, node.Unsupported) != nil {
		return o, err
	}

	hasData, err := c.HasEtcdData(ctx)
	o.Presence, o.worker = awaitingEtcd, node.Is(err, node.Worker)
	if hasData || o.worker {
		o.Presence = InCluster
	}
	return o, node.Ignore(err, node.Worker)
}

// occupantOf probes each address by itself, as they may no longer lead to one machine, and gives the greatest presence.
// Where this run has installed a machine, silence may be its reboot.
func (c *Cluster) occupantOf(ctx context.Context, via Machine, addresses []node.Address) (found Occupant) {
	for _, one := range parallel.Map(via.Via(addresses...), func(route Machine) Occupant { return Probe(ctx, route) }) {
		c.liveNodes.Store(one.name, true)
		if one.Presence > found.Presence || found.Presence == Absent && one.blank {
			found = one
		}
	}

	if found.Presence == Absent && !found.blank && slices.ContainsFunc(addresses, c.isRebuilt) {
		found.Presence = undetermined
	}
	return found
}

// lacks reports whether a member that was listed before the probe cannot be the occupant's.
func (o Occupant) lacks(member node.EtcdMember) bool {
	// A joiner adds its member before it has data, but a name or a vote comes only with data.
	hadData := member.Hostname != "" || !member.Learner
	return o.Presence == Absent || o.worker || o.Presence == awaitingEtcd && hadData
}
