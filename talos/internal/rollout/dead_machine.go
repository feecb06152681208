package rollout

import (
	"context"
	"slices"
	"strings"

	"terraform-provider-talos/talos/internal/kube"
	"terraform-provider-talos/talos/internal/node"
)

// deadMachine is a listed address, and the names under which its cluster may know that machine.
type deadMachine struct {
	address node.Address
	ips     []string
	// discovered are the entries in cluster discovery, which tie a public address to a private one. One may be a successor's.
	discovered []node.Peer
	// unclaimed are the members at its address that may be its own or its successor's.
	unclaimed []node.EtcdMember
}

// machines gives the listed machines. The node IDs are those in state, by address.
func (d *deadNodes) machines(ctx context.Context, s survivor, nodeIDs map[node.Address]string) []*deadMachine {
	machines := make([]*deadMachine, len(d.listed))

	inParallel(d.listed, func(i int, address node.Address) {
		m := &deadMachine{address: address}

		// Behind another port, a host stands for many machines.
		if address.Same(node.Address{Host: address.Host}) {
			m.ips = address.IPs(ctx)
		}

		m.discovered = filter(s.discovered, func(peer node.Peer) bool {
			id := nodeIDs[address]

			return id != "" && peer.NodeID == id || id == "" && overlap(hostsOf(peer.Addresses), m.ips)
		})

		machines[i] = m
	})

	return machines
}

// matches reports whether an etcd member or a Node is at the machine's place, where it may be a successor's too.
// A name alone may have gone to a machine elsewhere, and a discovered address alone may be one that all machines have.
func (m *deadMachine) matches(name string, addresses []string) bool {
	return overlap(addresses, m.ips) || slices.ContainsFunc(m.discovered, func(peer node.Peer) bool {
		return shortName(name) == shortName(peer.Hostname) && overlap(addresses, hostsOf(peer.Addresses))
	})
}

func (m *deadMachine) matchesMember(member node.EtcdMember) bool {
	return m.matches(member.Hostname, hostsOf(member.Addresses))
}

func (m *deadMachine) matchesNode(n kube.Node) bool { return m.matches(n.Name, n.Addresses) }

// deadMembers is the only source of members to remove. An address is no proof, as a successor's member has the same.
// So the first look that finds no member living there records the IDs that etcd had before it, and only those may go.
// The survivor's members must have been read before this call.
func (s *sweep) deadMembers(ctx context.Context, m *deadMachine) ([]node.EtcdMember, error) {
	key, target := listedIn{s.cluster, m.address}, node.Direct(m.address)
	members, swept := s.dead.earlier(key, filter(s.survivor.members, m.matchesMember))

	if len(members) == 0 && (swept || s.dead.isRebuilt(m.address)) {
		return nil, nil
	}

	addresses := []node.Address{m.address}

	for _, member := range members {
		addresses = append(addresses, filter(member.Addresses, func(other node.Address) bool { return !other.Same(m.address) })...)
	}

	found := s.occupantOf(ctx, s.survivor.Member, addresses)

	switch rebuilt := s.dead.isRebuilt(m.address); {
	case found.presence == undetermined:
		return nil, node.Pending(target, "booting or slow to answer, although it is listed in dead_nodes")
	case !rebuilt && (found.presence == inCluster || s.answersElsewhere(ctx, m)):
		return nil, errAnswers(target)
	case !swept:
		s.dead.earlierMembers.Store(key, filter(s.survivor.members, found.lacks))
	}

	dead, _ := s.dead.earlier(key, members)

	if found.presence == awaitingEtcd && len(dead) < len(members) {
		m.unclaimed = filter(members, func(member node.EtcdMember) bool { return !hasMember(dead, member) })
	}

	return dead, nil
}

// earlier narrows members to those that were recorded for the address, if any look has recorded some.
func (d *deadNodes) earlier(key listedIn, members []node.EtcdMember) (narrowed []node.EtcdMember, recorded bool) {
	stored, recorded := d.earlierMembers.Load(key)
	if !recorded {
		return members, false
	}

	earlier, _ := stored.([]node.EtcdMember)

	return filter(members, func(member node.EtcdMember) bool { return hasMember(earlier, member) }), true
}

// lacks reports whether a member that was listed before the probe cannot be the occupant's.
func (o occupant) lacks(member node.EtcdMember) bool {
	// A joiner adds its member before it has data, but a name or a vote comes only with data.
	hadData := member.Hostname != "" || !member.Learner

	return o.presence == absent || o.worker || o.presence == awaitingEtcd && hadData
}

// answersElsewhere reports whether the very machine is up at another address that discovery has for it.
func (s *sweep) answersElsewhere(ctx context.Context, m *deadMachine) bool {
	return slices.ContainsFunc(m.discovered, func(peer node.Peer) bool {
		others := filter(peer.Addresses, func(address node.Address) bool { return !slices.Contains(m.ips, address.Host) })
		found := probe(ctx, s.survivor.peers(others)...)

		return found.presence == inCluster && found.nodeID == peer.NodeID
	})
}

func shortName(hostname string) string {
	name, _, _ := strings.Cut(hostname, ".")

	return strings.ToLower(name)
}

func hostsOf(addresses []node.Address) []string {
	hosts := make([]string, len(addresses))
	for i, address := range addresses {
		hosts[i] = address.Host
	}

	return hosts
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(item string) bool { return slices.Contains(b, item) })
}
