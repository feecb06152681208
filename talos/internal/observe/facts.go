package observe

import (
	"cmp"
	"context"
	"slices"

	"github.com/siderolabs/gen/xslices"

	"terraform-provider-talos/talos/internal/kube"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/parallel"
	"terraform-provider-talos/talos/internal/safety"
)

// Peer is a node of the cluster, with its answer or the reason why there is none.
type Peer struct {
	Health
	// Route is the one by which it answered.
	Route Machine
	Err   error
	// MemberID is that of its etcd member, if it has one.
	MemberID uint64

	routes []Machine
	active string
}

// Config gives what a control plane runs, or nil if it did not answer.
func (p Peer) Config() *machineconfig.Config {
	if p.Err != nil {
		return nil
	}
	config, _ := machineconfig.Parse(p.active) // One that cannot be read says as little.
	return config
}

// Facts reads the machine by its own client, and the other nodes by any route.
func (c *Cluster) Facts(ctx context.Context, m Machine, client *node.Client, controlPlane bool) (Health, safety.Facts, error) {
	self, err := c.Health(ctx, client, controlPlane)
	if err != nil {
		return self, safety.Facts{}, err
	}

	var entry Entry
	if self.Etcd.Votes() {
		entry, err = c.readEntry(ctx, m, client)
	} else if entry = c.FindControlPlane(ctx, m); entry.State() == safety.NotStarted {
		entry.Etcd = self.Etcd // The search may have missed the machine itself.
	}
	// The rules and the operation must go by one member list, or a node could be admitted as one of several and leave as the last.
	if err == nil && self.Etcd.State != Outside && entry.Etcd.Members != nil {
		self.Etcd.Members = entry.Etcd.Members
		err = self.setEtcd(self.Etcd.withOwn(ctx, client))
	}
	if err != nil {
		return self, safety.Facts{}, err
	}

	facts := safety.Facts{Etcd: entry.State(), Partial: entry.Etcd.Members == nil && len(entry.Discovered) == 0}

	var nodes []kube.Node
	if !controlPlane || len(c.Selectors()) > 0 {
		nodes = c.listNodes(ctx, entry)
	}

	var peers []Peer
	switch {
	case controlPlane && facts.Etcd == safety.NotStarted: // The search has just asked them all.
	case controlPlane:
		peers = c.ControlPlanes(ctx, entry)
	default:
		peers = c.workers(ctx, entry, nodes, &self)
	}

	facts.Networked = self.ready() || slices.ContainsFunc(nodes, func(n kube.Node) bool { return n.Ready })

	own := Peer{Health: self, MemberID: self.Etcd.Own.ID}
	for _, peer := range peers {
		if !own.is(peer) {
			facts.Others, facts.Networked = append(facts.Others, peer.Node), facts.Networked || peer.ready()
		}
	}

	c.addWorkloads(ctx, entry, nodes, &self, &facts)
	return self, facts, nil
}

// is tells two etcd members apart even at one address, where a dead machine's can stand beside its successor's.
func (p Peer) is(other Peer) bool {
	if p.MemberID != 0 && other.MemberID != 0 {
		return p.MemberID == other.MemberID
	}
	return safety.SameMachine(p.Machine, other.Machine) != safety.No
}

// merge gives each machine once. One that answered by any route counts as up.
func merge(peers []Peer) (merged []Peer) {
	for _, peer := range peers {
		i := slices.IndexFunc(merged, peer.is)
		if i < 0 {
			merged = append(merged, peer)
			continue
		}

		first := merged[i]
		if first.Err != nil && peer.Err == nil && first.MemberID == peer.MemberID {
			first, peer = peer, first
		}
		first.Named, first.Leaving, first.Unconfirmed = first.Named || peer.Named, first.Leaving || peer.Leaving, first.Unconfirmed || peer.Unconfirmed
		first.routes = slices.Concat(first.routes, peer.routes)
		merged[i] = first
	}
	return merged
}

func (c *Cluster) peerAt(entry Entry, nodeID, hostname string, addresses []node.Address) Peer {
	machine := safety.Machine{NodeID: nodeID, Hostname: hostname, Addresses: spell(addresses...)}
	return Peer{Health: Health{Node: safety.Node{Machine: machine, Dead: c.IsDead(addresses...)}}, routes: entry.Via(addresses...)}
}

func (c *Cluster) discovered(entry Entry, controlPlanes bool) (peers []Peer) {
	for _, peer := range entry.Discovered {
		if peer.ControlPlane == controlPlanes {
			peers = append(peers, c.peerAt(entry, peer.NodeID, peer.Hostname, peer.Addresses))
		}
	}
	return peers
}

// withNamed adds the machines that the HCL names, and leaves out the dead and the reset ones, unless they are members.
func (c *Cluster) withNamed(entry Entry, listed []Peer, controlPlanes bool) []Peer {
	for _, n := range c.Named(controlPlanes) {
		peer := Peer{Health: Health{Node: n.Node()}, routes: append([]Machine{entry.At(n.Target)}, entry.Via(n.Target.Node)...)}
		if peer.Dead = c.IsDead(n.Target.Node); n.Gone {
			listed = slices.DeleteFunc(listed, func(other Peer) bool { return other.MemberID == 0 && peer.is(other) })
		} else {
			listed = append(listed, peer)
		}
	}
	return merge(xslices.Filter(listed, func(peer Peer) bool { return !peer.Dead || peer.MemberID != 0 }))
}

// askEach fills in how each is. One that has no routes is taken as listed.
func (c *Cluster) askEach(ctx context.Context, peers []Peer, controlPlanes bool) []Peer {
	return parallel.Map(peers, func(listed Peer) Peer {
		listed.ControlPlane = controlPlanes
		if len(listed.routes) == 0 && !controlPlanes {
			return listed
		}

		peer, err := AskAny(ctx, AndDirect(listed.routes...), func(ctx context.Context, client *node.Client) (peer Peer, err error) {
			peer.Route = listed.routes[0].At(client.Target())
			if peer.Health, err = c.Health(ctx, client, controlPlanes); err != nil || !controlPlanes {
				return peer, err
			}
			// A stale member can have the address of a live one, which must not count twice.
			if peer.MemberID = peer.Etcd.Own.ID; listed.MemberID != 0 && listed.MemberID != peer.MemberID && peer.Etcd.Members != nil {
				return peer, node.Errorf(client.Target(), "a stale member, whose address another has taken")
			}
			peer.active, err = client.ReadActiveConfig(ctx)
			return peer, err
		})
		if err != nil {
			listed.Err, listed.Faults[safety.Talos] = err, node.Problem(err)
			return listed
		}

		if peer.Hostname == listed.Hostname {
			peer.Faults[safety.Readiness] = cmp.Or(peer.Faults[safety.Readiness], listed.Faults[safety.Readiness])
		}
		peer.Named, peer.Dead, peer.Leaving, peer.Unconfirmed = listed.Named, listed.Dead, listed.Leaving, listed.Unconfirmed
		peer.MemberID = cmp.Or(listed.MemberID, peer.MemberID)
		return peer
	})
}

// ControlPlanes asks every one that etcd, discovery or the HCL knows.
func (c *Cluster) ControlPlanes(ctx context.Context, entry Entry) []Peer {
	members := entry.Etcd.Members
	listed := xslices.Map(members, func(member node.EtcdMember) Peer {
		peer := c.peerAt(entry, "", member.Hostname, member.Addresses)
		peer.MemberID = member.ID
		return peer
	})
	if entry.Found && entry.Etcd.Own.ID == 0 {
		listed = append(listed, Peer{Health: Health{Node: safety.Node{Machine: entry.Identity()}}, routes: []Machine{entry.Machine}})
	}

	peers := merge(c.askEach(ctx, c.withNamed(entry, append(listed, c.discovered(entry, true)...), true), true))
	for i := range peers {
		switch member := slices.IndexFunc(members, func(member node.EtcdMember) bool { return member.ID == peers[i].MemberID }); {
		case member >= 0:
			peers[i].Seat = seatOf(members[member])
		case members != nil:
			peers[i].Seat = safety.NoSeat
		case entry.State() == safety.NoQuorum && node.Is(peers[i].Err, node.Unreachable, node.Busy):
			peers[i].Seat = safety.Voter
		}
	}
	return peers
}

// Machines lists those of both roles that are not dead, once for a plan. It gives none if no control plane answers.
func (c *Cluster) Machines(ctx context.Context, from Machine) []safety.Machine {
	c.machinesRead.Do(func() {
		entry := c.FindControlPlane(ctx, from)
		if !entry.Found {
			return
		}
		for _, peer := range slices.Concat(c.ControlPlanes(ctx, entry), c.workers(ctx, entry, c.listNodes(ctx, entry), &Health{})) {
			if !peer.Dead {
				c.machines = append(c.machines, peer.Machine)
			}
		}
	})
	return c.machines
}

// workers asks those that the HCL and Kubernetes know, or without Kubernetes those of discovery. It asks each one
// itself, as Kubernetes takes up to a minute to notice that a node is gone.
func (c *Cluster) workers(ctx context.Context, entry Entry, nodes []kube.Node, self *Health) []Peer {
	var listed []Peer

	for _, n := range nodes {
		peer := c.peerAt(entry, "", n.Name, ParseIPs(slices.Concat(n.InternalIPs, n.Addresses)...))
		if !n.Ready {
			peer.Faults[safety.Readiness] = notReady
		}
		if !n.Talos {
			peer.routes = nil
		}
		if !n.ControlPlane {
			listed = append(listed, peer)
		}
	}
	if len(nodes) == 0 {
		listed = c.discovered(entry, false)
	}

	// The machine has just answered by its own route. If it does not by the cluster's, silence there says nothing.
	blind := false
	if i := slices.IndexFunc(listed, Peer{Health: *self}.is); i >= 0 {
		own := c.askEach(ctx, listed[i:i+1], false)[0]
		if blind = own.Err != nil; own.Hostname == self.Hostname {
			self.Faults[safety.Readiness] = cmp.Or(self.Faults[safety.Readiness], own.Faults[safety.Readiness])
		}
	}

	peers := merge(c.askEach(ctx, xslices.Filter(c.withNamed(entry, listed, false), func(peer Peer) bool {
		return safety.SameMachine(self.Machine, peer.Machine) == safety.No
	}), false))
	for i := range peers {
		if blind && !peers[i].Named {
			peers[i].Faults[safety.Talos] = ""
		}
	}
	return peers
}
