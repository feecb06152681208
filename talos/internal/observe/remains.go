package observe

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/siderolabs/gen/xslices"

	"terraform-provider-talos/talos/internal/kube"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/parallel"
	"terraform-provider-talos/talos/internal/safety"
)

// defaultHostname is what Talos makes of a node ID. It never returns after a wipe.
var defaultHostname = regexp.MustCompile(`^talos-[0-9a-z]{3}-[0-9a-z]{3}$`)

// Remains finds the etcd members and the Nodes that dead nodes have left in a cluster.
type Remains struct {
	*Cluster
	entry    Entry
	machines []deadMachine
}

// deadMachine is a listed address, and the names under which its cluster may know that machine.
type deadMachine struct {
	address node.Address
	ips     []string
	// discovered are the entries in cluster discovery, which tie a public address to a private one. One may be a successor's.
	discovered []node.Peer
}

// Remains takes the node IDs that state has of dead nodes, by address.
func (c *Cluster) Remains(ctx context.Context, entry Entry, nodeIDs map[node.Address]string) Remains {
	return Remains{c, entry, parallel.Map(c.DeadNodes, func(address node.Address) deadMachine {
		m := deadMachine{address: address}
		// Behind another port, a host stands for many machines.
		if address.Same(node.Address{Host: address.Host}) {
			m.ips = address.IPs(ctx)
		}
		m.discovered = xslices.Filter(entry.Discovered, func(peer node.Peer) bool {
			listed := safety.Machine{NodeID: nodeIDs[address], Addresses: m.ips}
			return safety.SameMachine(listed, safety.Machine{NodeID: peer.NodeID, Addresses: hostsOf(peer.Addresses)}) != safety.No
		})
		return m
	})}
}

// matches reports whether an etcd member or a Node is at the machine's place, where it may be a successor's too.
// A name alone may have gone to a machine elsewhere, and a discovered address alone may be one that all machines have.
func (m deadMachine) matches(name string, addresses []string) bool {
	return safety.Overlap(addresses, m.ips) || slices.ContainsFunc(m.discovered, func(peer node.Peer) bool {
		return SameName(name, peer.Hostname) && safety.Overlap(addresses, hostsOf(peer.Addresses))
	})
}

func (m deadMachine) matchesMember(member node.EtcdMember) bool {
	return m.matches(member.Hostname, hostsOf(member.Addresses))
}

func (m deadMachine) matchesNode(n kube.Node) bool { return m.matches(n.Name, n.Addresses) }

// SameName compares hostnames without their domains.
func SameName(a, b string) bool {
	a, _, _ = strings.Cut(a, ".")
	b, _, _ = strings.Cut(b, ".")
	return strings.EqualFold(a, b)
}

// DeadMembers is the only source of members to remove. The unclaimed ones may be a dead machine's or its successor's.
// It refuses a listed machine that answers.
func (r Remains) DeadMembers(ctx context.Context) (dead, unclaimed []node.EtcdMember, err error) {
	type result struct {
		dead, unclaimed []node.EtcdMember
		err             error
	}

	for _, one := range parallel.Map(r.machines, func(m deadMachine) (one result) {
		one.dead, one.unclaimed, one.err = r.membersOf(ctx, m)
		return one
	}) {
		dead, unclaimed, err = append(dead, one.dead...), append(unclaimed, one.unclaimed...), cmp.Or(err, one.err)
	}
	return dead, unclaimed, err
}

// membersOf takes an address as no proof, since a successor's member has the same. So the first look that finds no
// member living there records those that etcd had before it, and only they may go.
func (r Remains) membersOf(ctx context.Context, m deadMachine) (dead, unclaimed []node.EtcdMember, _ error) {
	earlier := func(member node.EtcdMember) bool {
		stored, recorded := r.earlierMembers.Load(m.address)
		members, _ := stored.([]node.EtcdMember)
		return !recorded || HasMember(members, member.ID)
	}

	_, swept := r.earlierMembers.Load(m.address)
	members := xslices.Filter(xslices.Filter(r.entry.Etcd.Members, m.matchesMember), earlier)
	if len(members) == 0 && (swept || r.isRebuilt(m.address)) {
		return nil, nil, nil
	}

	addresses := []node.Address{m.address}
	for _, member := range members {
		addresses = append(addresses, slices.DeleteFunc(slices.Clone(member.Addresses), m.address.Same)...)
	}

	found := r.occupantOf(ctx, r.entry.Machine, addresses)
	switch {
	case found.Presence == undetermined:
		return nil, nil, node.Pending(node.Direct(m.address), "booting or slow to answer, although it is listed in dead_nodes")
	case !r.isRebuilt(m.address) && (found.Presence == InCluster || r.answersElsewhere(ctx, m)):
		return nil, nil, ErrAnswers(node.Direct(m.address))
	case !swept:
		r.earlierMembers.Store(m.address, xslices.Filter(r.entry.Etcd.Members, found.lacks))
	}

	if found.Presence == awaitingEtcd {
		unclaimed = slices.DeleteFunc(slices.Clone(members), earlier)
	}
	return xslices.Filter(members, earlier), unclaimed, nil
}

// answersElsewhere reports whether the very machine is up at another address that discovery has for it.
func (r Remains) answersElsewhere(ctx context.Context, m deadMachine) bool {
	return slices.ContainsFunc(m.discovered, func(peer node.Peer) bool {
		others := xslices.Filter(peer.Addresses, func(address node.Address) bool { return !slices.Contains(m.ips, address.Host) })
		found := probeWithin(ctx, AnswerTimeout, r.entry.Via(others...))
		return found.Presence == InCluster && found.nodeID == peer.NodeID
	})
}

// StaleNodes names the Nodes that no kubelet will come back to, and those of which that cannot be told yet. After a
// restore they include those of machines that were wiped since the snapshot. The addresses are probed only after the
// Nodes were listed, so that a successor's Node is never taken for an old one.
func (r Remains) StaleNodes(ctx context.Context, nodes []kube.Node, restored bool) (stale, undecided []string) {
	machinesOf := func(n kube.Node) []deadMachine {
		return xslices.Filter(r.machines, func(m deadMachine) bool { return m.matchesNode(n) })
	}

	nodes = xslices.Filter(nodes, func(n kube.Node) bool { return restored || len(machinesOf(n)) > 0 })
	occupants := parallel.Map(nodes, func(n kube.Node) Occupant {
		addresses := ParseIPs(n.InternalIPs...)
		for _, m := range machinesOf(n) {
			if !slices.ContainsFunc(addresses, m.address.Same) {
				addresses = append(addresses, m.address)
			}
		}
		return r.occupantOf(ctx, r.entry.Machine, addresses)
	})

	for i, n := range nodes {
		_, live := r.liveNodes.Load(n.Name)

		switch found := occupants[i]; {
		case live:
		case found.Presence == undetermined:
			undecided = append(undecided, n.Name)
		case found.Presence != Absent && found.name == "": // Something else registers its Node.
		case len(machinesOf(n)) > 0:
			stale = append(stale, n.Name)
		case r.hasMoved(n):
		case found.Presence != Absent, found.blank && defaultHostname.MatchString(n.Name):
			stale = append(stale, n.Name)
		}
	}
	return stale, undecided
}

// hasMoved reports whether discovery has the Node's machine elsewhere, which its kubelet has yet to say.
func (r Remains) hasMoved(n kube.Node) bool {
	return slices.ContainsFunc(r.entry.Discovered, func(peer node.Peer) bool {
		return SameName(peer.Hostname, n.Name) && !safety.Overlap(hostsOf(peer.Addresses), n.Addresses)
	})
}
