package talostest

import (
	"context"
	"errors"
	"net/netip"
	"slices"

	"github.com/siderolabs/talos/pkg/machinery/constants"
)

var (
	errNoLeader       = errors.New("etcdserver: no leader")
	errLearner        = errors.New("etcdserver: rpc not supported for learner")
	errMemberNotFound = errors.New("etcdserver: member not found")
)

// etcdCluster is the membership of one etcd cluster, and what it stores.
type etcdCluster struct {
	ca      authority
	members []*etcdMember
	leader  *etcdMember
	term    uint64
	// admitting is the context of the join under way, if any.
	admitting context.Context
	objects   *objectStore
	// manifestsOf is the config whose manifests were created last.
	manifestsOf *machineConfig
	// mirrored is the revision of objects that a real API server has been given.
	mirrored  uint64
	mirroring bool
}

type etcdMember struct {
	cluster *etcdCluster
	id      uint64
	name    string
	address netip.Addr
	dataID  string
	learner bool
	started bool // it has published its name
	removed bool
	node    *Node // nil before the member has data, and once that is gone
}

func (m *etcdMember) up() bool {
	return m != nil && !m.removed && m.node != nil && m.node.boot != nil && m.node.boot.etcd.running && !m.node.isolated
}

func (m *etcdMember) votes() bool { return m.up() && !m.learner }

func (m *etcdMember) contact() etcdContact {
	return etcdContact{address: m.address, config: m.node.active}
}

func etcdURL(address netip.Addr, port uint16) string {
	return "https://" + netip.AddrPortFrom(address, port).String()
}

func peerURL(address netip.Addr) string   { return etcdURL(address, constants.EtcdPeerPort) }
func clientURL(address netip.Addr) string { return etcdURL(address, constants.EtcdClientPort) }

func (c *etcdCluster) voters() int {
	return countFunc(c.members, func(m *etcdMember) bool { return !m.learner })
}

func (c *etcdCluster) hasQuorum() bool {
	return countFunc(c.members, (*etcdMember).votes) > c.voters()/2
}

func (c *etcdCluster) find(matches func(*etcdMember) bool) *etcdMember {
	if i := slices.IndexFunc(c.members, matches); i >= 0 {
		return c.members[i]
	}

	return nil
}

// otherVoter returns a voting member that is up and is not member, or nil.
func (c *etcdCluster) otherVoter(member *etcdMember) *etcdMember {
	return c.find(func(m *etcdMember) bool { return m != member && m.votes() })
}

func (c *etcdCluster) drop(member *etcdMember) {
	member.removed = true
	c.members = slices.DeleteFunc(c.members, func(m *etcdMember) bool { return m == member })
}

// checkRemoval applies etcd's rules for a change that must not cost quorum.
func (c *etcdCluster) checkRemoval(member *etcdMember) error {
	switch {
	case member.removed:
		return errMemberNotFound
	case !c.hasQuorum():
		return errNoLeader
	case !member.votes():
		return nil
	case c.voters() == 1:
		return errors.New("etcdserver: re-configuration failed due to not enough started members")
	case countFunc(c.members, (*etcdMember).votes)-1 <= (c.voters()-1)/2:
		return errors.New("etcdserver: unhealthy cluster")
	default:
		return nil
	}
}

// reconcileClusters forgets clusters whose data is all gone, and elects leaders.
func (nw *Network) reconcileClusters() {
	nw.clusters = slices.DeleteFunc(nw.clusters, func(c *etcdCluster) bool {
		return c.find(func(m *etcdMember) bool { return m.node != nil }) == nil
	})

	for _, c := range nw.clusters {
		switch {
		case !c.hasQuorum():
			c.leader = nil
		case !c.leader.up():
			c.leader = c.otherVoter(nil)
			c.term++
		}
	}
}

func (nw *Network) removeMember(ctx context.Context, member *etcdMember) error {
	nw.membership.Lock()
	defer nw.membership.Unlock()

	var via etcdContact

	err := read(nw, func() error {
		if err := member.cluster.checkRemoval(member); err != nil {
			return err
		}

		via = member.cluster.otherVoter(member).contact()

		return nil
	})
	if err != nil {
		return err
	}

	if err = nw.etcd.remove(ctx, via, member.id); err != nil {
		return err
	}

	nw.update(func() { member.cluster.drop(member) })

	return nil
}

// knownCluster is the cluster that the node reaches through any control plane it knows, or nil.
func (n *Node) knownCluster() *etcdCluster {
	if n.member.up() {
		return n.member.cluster
	}

	if !n.controlPlane() || n.isolated {
		return nil
	}

	for _, c := range n.network.clusters {
		if c.ca == n.active.etcdCA && c.otherVoter(nil) != nil {
			return c
		}
	}

	return nil
}

func (n *Node) etcdHealthy() bool { return n.member.votes() && n.member.cluster.hasQuorum() }
