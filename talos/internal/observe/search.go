package observe

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/siderolabs/gen/xslices"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/retry"
	"terraform-provider-talos/talos/internal/safety"
)

// Entry is a control plane through which the cluster can be asked, and what it knows.
type Entry struct {
	Machine
	Etcd       Etcd
	Discovered []node.Peer
	// Found is not set if no control plane answers. The Machine is then the one that the search began at.
	Found bool
	// lost is set if that machine is a worker which knows of none.
	lost bool
}

// State is how far the cluster's etcd is.
func (e Entry) State() safety.EtcdState {
	switch {
	case e.Etcd.Members != nil:
		return safety.Quorum
	case e.Etcd.State != Outside:
		return safety.NoQuorum
	default:
		return safety.NotStarted
	}
}

func (e Entry) rank() int {
	switch {
	case !e.Found:
		return -1
	case e.Etcd.Votes():
		return int(safety.Quorum) + 1
	default:
		return int(e.State())
	}
}

// FindControlPlane is the one search for a control plane. It asks the machine, its endpoint and the routes that the run
// knows, and then whom they have discovered. It gives the first that votes in etcd, or else the one that knows most.
func (c *Cluster) FindControlPlane(ctx context.Context, from Machine) Entry {
	var (
		mu    sync.Mutex
		best  = Entry{Machine: from}
		asked []node.Target
		// discovered has a route to each address that was discovered, or nil for one that has answered.
		discovered = map[node.Address][]Machine{}
		worker     bool
	)

	question := func(ctx context.Context, client *node.Client) (struct{}, error) {
		found, err := c.readEntry(ctx, from, client)

		mu.Lock()
		defer mu.Unlock()

		if found.rank() > best.rank() {
			best = found
		} else if best.Discovered == nil {
			best.Discovered = found.Discovered
		}
		worker = worker || node.Is(err, node.Worker)

		for _, address := range controlPlanesIn(found.Discovered) {
			if _, known := discovered[address]; !known {
				discovered[address] = found.Via(address)
			}
		}
		if found.Found {
			discovered[client.Target().Node] = nil
		}

		if !found.Etcd.Votes() {
			return struct{}{}, errors.New("has no vote")
		}
		return struct{}{}, nil
	}
	ask := func(routes []Machine) bool {
		routes = xslices.Filter(AndDirect(routes...), func(route Machine) bool {
			return route.Target.Endpoint.Host != "" && !c.IsDead(route.Target.Node, route.Target.Endpoint) && !slices.Contains(asked, route.Target)
		})
		for _, route := range routes {
			asked = append(asked, route.Target)
		}
		_, err := AskAny(ctx, routes, question)
		return err == nil
	}

	known := slices.Concat([]node.Target{from.Target, node.Direct(from.Target.Endpoint)}, c.routes.all(), c.planned.all())
	if !ask(xslices.Map(known, from.At)) {
		ask(append(slices.Concat(slices.Collect(maps.Values(discovered))...), xslices.Map(c.learnt.all(), from.At)...))
	}

	best.lost = worker && len(asked) == 1
	return best
}

// readEntry keeps what it has learnt so far also beside an error.
func (c *Cluster) readEntry(ctx context.Context, from Machine, client *node.Client) (entry Entry, err error) {
	entry.Machine = from.At(client.Target())
	if entry.Discovered, err = client.Peers(ctx); err != nil {
		return entry, err
	}

	entry.Etcd, err = ReadEtcd(ctx, client)
	entry.Found = err == nil || entry.Etcd.State != Outside

	addresses := controlPlanesIn(entry.Discovered)
	for _, member := range entry.Etcd.Members {
		addresses = append(addresses, member.Addresses...)
	}
	c.learnt.add(xslices.Map(addresses, node.Direct)...)

	return entry, err
}

func controlPlanesIn(discovered []node.Peer) (addresses []node.Address) {
	for _, peer := range discovered {
		if peer.ControlPlane {
			addresses = append(addresses, peer.Addresses...)
		}
	}
	return addresses
}

// Reroute is for a machine that does not answer through its endpoint. If the endpoint itself is silent or wiped, it gives
// a route through another control plane, or without one. Otherwise it gives the machine's own target.
func (c *Cluster) Reroute(ctx context.Context, m Machine) (_ node.Target, endpointDown bool) {
	endpoint := node.Direct(m.Target.Endpoint)
	if _, err := Get(ctx, m.At(endpoint), (*node.Client).Version); !node.Is(err, node.Unreachable, node.Maintenance) || retry.Ended(ctx) != nil {
		return m.Target, false
	}
	c.learnt.add(endpoint) // It may be back when the next one goes down.

	routes := []Machine{m.Direct()}
	for _, other := range slices.Concat(c.routes.all(), c.planned.all(), c.learnt.all()) {
		if other.Endpoint != m.Target.Endpoint {
			routes = append(routes, m.At(other).Via(m.Target.Node)...)
		}
	}

	target, err := AskAny(ctx, AndDirect(routes...), func(ctx context.Context, client *node.Client) (node.Target, error) {
		_, err := client.Version(ctx)
		return client.Target(), err
	})
	if err != nil {
		return m.Target, true
	}
	return target, true
}
