package observe

import (
	"context"
	"slices"
	"time"

	"github.com/siderolabs/gen/xslices"

	"terraform-provider-talos/talos/internal/gate"
	"terraform-provider-talos/talos/internal/kube"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/parallel"
	"terraform-provider-talos/talos/internal/safety"
)

// Pool is a group of nodes with a budget of its own.
type Pool struct {
	Nodes          kube.Selector
	MaxUnavailable int
}

// Guards are what the user has said of the workloads on nodes.
type Guards struct {
	Pools []Pool
	Gates []gate.Gate
}

// Selectors are those of the pools and the gates.
func (g Guards) Selectors() []kube.Selector {
	return slices.Concat(
		xslices.Map(g.Pools, func(pool Pool) kube.Selector { return pool.Nodes }),
		xslices.Map(g.Gates, func(gate gate.Gate) kube.Selector { return gate.Nodes }))
}

// addWorkloads completes the facts with what Kubernetes says of each Node, and with the pools and the gates.
func (c *Cluster) addWorkloads(ctx context.Context, entry Entry, nodes []kube.Node, self *Health, facts *safety.Facts) {
	c.describe(&self.Node, nodes)
	facts.Pools = xslices.Map(c.Pools, func(pool Pool) safety.Pool {
		return safety.Pool{Selector: pool.Nodes.String(), MaxUnavailable: pool.MaxUnavailable}
	})

	// A pool can have nodes of both roles.
	if len(facts.Pools) > 0 && facts.Etcd != safety.NotStarted {
		var peers []Peer
		if self.ControlPlane {
			peers = c.workers(ctx, entry, nodes, &Health{})
		} else {
			peers = c.ControlPlanes(ctx, entry)
		}
		facts.Others = append(facts.Others, xslices.Map(peers, func(peer Peer) safety.Node { return peer.Node })...)
	}
	for i := range facts.Others {
		c.describe(&facts.Others[i], nodes)
	}

	for _, selector := range c.Selectors() {
		if len(nodes) > 0 && !slices.ContainsFunc(nodes, func(n kube.Node) bool { return selector.Matches(n.Labels) }) {
			facts.UnusedSelectors = append(facts.UnusedSelectors, selector.String())
		}
	}

	// A cluster that has yet to start has no workloads.
	if !entry.Found || facts.Etcd != safety.NotStarted || facts.Networked {
		facts.Gates = c.ReadGates(ctx, entry)
	}
}

func (c *Cluster) describe(n *safety.Node, nodes []kube.Node) {
	i := slices.IndexFunc(nodes, func(listed kube.Node) bool { return listed.Name == n.Hostname })
	if i < 0 {
		return
	}

	n.Drained = nodes[i].Drained
	for _, selector := range c.Selectors() {
		if !selector.Matches(nodes[i].Labels) {
			n.Unselected = append(n.Unselected, selector.String())
		}
	}
}

// ReadGates looks at each gate once. One counts as having held only since this run saw it open.
func (c *Cluster) ReadGates(ctx context.Context, entry Entry) []safety.Gate {
	if len(c.Gates) == 0 {
		return nil
	}

	ctx, cancel := context.WithTimeout(ctx, 2*AnswerTimeout)
	defer cancel()

	api, err := c.DialKubernetes(ctx, entry)
	if err == nil {
		defer api.Close()
	}

	return parallel.Map(c.Gates, func(g gate.Gate) safety.Gate {
		seen := safety.Gate{Name: g.Name, Selector: g.Nodes.String(), StableFor: g.StableFor.Seconds()}
		if err != nil {
			seen.Shut = "Kubernetes cannot be asked from a node that is " + node.Problem(err)
		} else {
			seen.Shut = g.Check(ctx, api)
		}

		if seen.Shut != "" {
			c.openSince.Delete(g.Name)
			return seen
		}

		since, _ := c.openSince.LoadOrStore(g.Name, time.Now())
		seen.Settling = time.Since(since.(time.Time)) < g.StableFor //nolint:forcetypeassert // Stored above.
		return seen
	})
}

// RestartGates has the gates of a node that was disrupted prove themselves anew.
func (c *Cluster) RestartGates(n safety.Node) {
	for _, g := range c.Gates {
		if n.In(g.Nodes.String()) {
			c.openSince.Delete(g.Name)
		}
	}
}
