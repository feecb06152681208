package talostest

import (
	"slices"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/siderolabs/talos/pkg/machinery/resources/cluster"
)

// affiliates returns the nodes that have a record in discovery. One that is down or replaced keeps
// its record, as it does for half an hour. A reset deletes it.
func (n *Node) affiliates() (peers []*Node) {
	discovers := func(peer *Node) bool {
		return peer.configured() && peer.installed && peer.active.provider.Cluster().Discovery().Enabled()
	}

	if !discovers(n) {
		return nil
	}

	for _, peer := range n.network.nodes {
		if discovers(peer) && peer.active.provider.Cluster().ID() == n.active.provider.Cluster().ID() {
			peers = append(peers, peer)
		}
	}

	return peers
}

// discovered returns the affiliates that count as members. Of those with one name, the oldest hides the others.
func (n *Node) discovered() []*Node {
	named := map[string]bool{}

	return slices.DeleteFunc(n.affiliates(), func(peer *Node) bool {
		hidden := named[peer.hostname()]
		named[peer.hostname()] = true

		return hidden
	})
}

func (n *Node) discoveryRecord() cluster.AffiliateSpec {
	record := cluster.AffiliateSpec{
		NodeID:          n.identity,
		Addresses:       n.addresses(),
		Hostname:        n.hostname(),
		Nodename:        n.hostname(),
		MachineType:     n.active.provider.Machine().Type(),
		OperatingSystem: "Talos (" + n.release.tag() + ")",
	}

	if n.controlPlane() {
		record.ControlPlane = &cluster.ControlPlane{APIServerPort: n.active.provider.Cluster().LocalAPIServerPort()}
	}

	return record
}

func (n *Node) affiliateResources() (resources []resource.Resource) {
	for _, peer := range n.affiliates() {
		r := cluster.NewAffiliate(cluster.NamespaceName, peer.identity)
		*r.TypedSpec() = peer.discoveryRecord()
		resources = append(resources, r)
	}

	return resources
}

func (n *Node) memberResources() (resources []resource.Resource) {
	for _, peer := range n.discovered() {
		record := peer.discoveryRecord()

		r := cluster.NewMember(cluster.NamespaceName, record.Nodename)
		*r.TypedSpec() = cluster.MemberSpec{
			NodeID: record.NodeID, Addresses: record.Addresses, Hostname: record.Hostname,
			MachineType: record.MachineType, OperatingSystem: record.OperatingSystem, ControlPlane: record.ControlPlane,
		}
		resources = append(resources, r)
	}

	return resources
}
