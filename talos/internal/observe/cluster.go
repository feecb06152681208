package observe

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siderolabs/gen/xslices"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/retry"
	"terraform-provider-talos/talos/internal/safety"
)

// Run is what one provider process knows beyond any one cluster. It is safe for concurrent use.
type Run struct {
	Guards
	// DeadNodes are the addresses of machines that the user says are gone for good.
	DeadNodes []node.Address
	// KubernetesEndpoint is the URL at which this computer reaches Kubernetes, or "" for the cluster's own endpoint.
	KubernetesEndpoint string
	// Stable is how long static pods must stay up to count as settled.
	Stable  time.Duration
	Silence node.Silence

	installed list[node.Address] // at which this run has sent a first config
	seen      list[node.Target]  // control planes of any cluster
	planned   list[node.Target]  // those that the plan saw
	awaited   sync.Once
	hostnames sync.Map // by address
	troubles  sync.Map // the safety.Faults of each target that a refresh found unwell
}

// list is a set that keeps its order. The zero value is ready.
type list[T comparable] struct {
	mu    sync.Mutex
	items []T
}

func (l *list[T]) add(items ...T) {
	l.mu.Lock()
	defer l.mu.Unlock()

	for _, item := range items {
		if !slices.Contains(l.items, item) {
			l.items = append(l.items, item)
		}
	}
}

func (l *list[T]) all() []T {
	l.mu.Lock()
	defer l.mu.Unlock()

	return slices.Clone(l.items)
}

// SeenControlPlanes gives routes to those of this run, for a removal: at apply, that knows only its own node.
// Terraform refreshes resources together, so the first call gives one the time to answer.
func (r *Run) SeenControlPlanes(ctx context.Context) []node.Target {
	r.awaited.Do(func() {
		ctx, cancel := context.WithTimeout(ctx, AnswerTimeout)
		defer cancel()

		for backoff := new(retry.Backoff); len(r.seen.all()) == 0 && backoff.Pause(ctx); {
		}
	})
	return r.seen.all()
}

// AddPlannedControlPlanes takes what SeenControlPlanes gave in the run that made the plan. One of another cluster
// only fails the handshake.
func (r *Run) AddPlannedControlPlanes(targets ...node.Target) { r.planned.add(targets...) }

// Cluster is what a run knows of one cluster, and the way to look at it. Only Run must be set.
type Cluster struct {
	*Run
	// Bootstrapped is set once state is seen to have a talos_bootstrap of it.
	Bootstrapped atomic.Bool

	routes list[node.Target] // to control planes, from the HCL
	learnt list[node.Target] // likewise, from the cluster

	mu    sync.Mutex
	named []Named

	podsSince      sync.Map // when each node.Pods was first seen
	openSince      sync.Map // since when each gate has been seen open, by name
	deadChecks     sync.Map // a func() error for each route to a dead node, so that a plan tries each once
	earlierMembers sync.Map // for each dead node, the members that etcd had before a look found none living there
	liveNodes      sync.Map // the names of the Nodes whose machines have answered
	machinesRead   sync.Once
	machines       []safety.Machine
	remainsRead    sync.Once
	remains        []string
}

// Named is a machine that the HCL has, or had.
type Named struct {
	Machine
	ControlPlane bool
	// Leaving is set while this run resets it, and Gone once it has.
	Leaving, Gone bool
	// Unconfirmed is as in safety.Node.
	Unconfirmed bool
}

// Node is the machine before it has been asked.
func (n Named) Node() safety.Node {
	return safety.Node{Machine: n.Identity(), ControlPlane: n.ControlPlane, Named: !n.Leaving, Leaving: n.Leaving, Unconfirmed: n.Unconfirmed}
}

// Name has the facts cover a machine whether or not the cluster lists it. It replaces what was said of that address.
func (c *Cluster) Name(n Named) {
	if n.ControlPlane {
		c.AddRoutes(n.Target)
	}

	c.mu.Lock()
	defer c.mu.Unlock()

	c.named = append(xslices.Filter(c.named, func(known Named) bool { return !known.Target.Node.Same(n.Target.Node) }), n)
}

// Named gives the machines of a role that were named.
func (c *Cluster) Named(controlPlanes bool) []Named {
	c.mu.Lock()
	defer c.mu.Unlock()

	return xslices.Filter(c.named, func(n Named) bool { return n.ControlPlane == controlPlanes })
}

// AddRoutes takes targets that may lead to a control plane, such as the endpoints of a talosconfig.
func (c *Cluster) AddRoutes(targets ...node.Target) {
	usable := xslices.Filter(targets, func(target node.Target) bool { return target.Endpoint.Host != "" && !c.IsDead(target.Node) })
	c.routes.add(usable...)
	c.seen.add(usable...)
}
