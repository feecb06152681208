package talostest

import (
	"fmt"
	"slices"

	"github.com/blang/semver/v4"
)

type counters struct {
	controlPlanesDown, workersDown   int
	apiServersDown, workersDisrupted int
	kubeletAhead, workerKubeletAhead bool
}

// MaxControlPlanesDown is the most voting members of one etcd cluster that were ever down at once.
// A member counts from the moment its reboot is accepted, and also while it is unhealthy or wiped.
func (nw *Network) MaxControlPlanesDown() int {
	return read(nw, func() int { return nw.counters.controlPlanesDown })
}

// MaxWorkersDown is the most workers that were ever down at once. A first install does not count.
func (nw *Network) MaxWorkersDown() int {
	return read(nw, func() int { return nw.counters.workersDown })
}

// MaxWorkersDisrupted is MaxWorkersDown that also counts a worker while it is cut off, or its kubelet restarts or fails.
func (nw *Network) MaxWorkersDisrupted() int {
	return read(nw, func() int { return nw.counters.workersDisrupted })
}

// MaxAPIServersDown is the most API servers of one cluster that were ever not serving at once.
// One counts only after it has first served, and for as long as its node is an etcd member with data.
func (nw *Network) MaxAPIServersDown() int {
	return read(nw, func() int { return nw.counters.apiServersDown })
}

// KubeletGotAhead reports whether any kubelet ever had a newer version than an API server of its cluster.
// An API server has its new version once it is ready.
func (nw *Network) KubeletGotAhead() bool {
	return read(nw, func() bool { return nw.counters.kubeletAhead })
}

// WorkerKubeletGotAhead is KubeletGotAhead for the kubelets of workers alone.
func (nw *Network) WorkerKubeletGotAhead() bool {
	return read(nw, func() bool { return nw.counters.workerKubeletAhead })
}

// ResetCounters restarts the network's counters, and every node's Calls and Reboots.
func (nw *Network) ResetCounters() {
	nw.update(func() {
		nw.counters = counters{}

		for _, n := range nw.nodes {
			clear(n.calls)
			n.reboots = 0
		}
	})
}

// EtcdClusters is the number of etcd clusters that exist or are starting. Two is a split brain.
func (nw *Network) EtcdClusters() int {
	return read(nw, func() int {
		return len(nw.clusters) + countFunc(nw.nodes, func(n *Node) bool { return n.boot != nil && n.boot.etcd.bootstrap != nil })
	})
}

// EtcdMembers returns the sorted addresses of all etcd members, learners and stale ones included.
func (nw *Network) EtcdMembers() []string {
	return nw.etcdAddresses(func(*etcdMember) bool { return true })
}

// EtcdVoters is EtcdMembers without the learners.
func (nw *Network) EtcdVoters() []string {
	return nw.etcdAddresses(func(m *etcdMember) bool { return !m.learner })
}

func (nw *Network) etcdAddresses(wanted func(*etcdMember) bool) []string {
	return read(nw, func() (addresses []string) {
		for _, cluster := range nw.clusters {
			for _, member := range cluster.members {
				if wanted(member) {
					addresses = append(addresses, member.address.String())
				}
			}
		}

		slices.Sort(addresses)

		return addresses
	})
}

// Reboots is the number of reboots that the node has begun, the one after an install included.
func (n *Node) Reboots() int { return read(n.network, func() int { return n.reboots }) }

// Calls is the number of calls that reached the node, directly or through a control plane.
//
// Name a method as "Bootstrap", or as "LifecycleService/Upgrade" to tell services apart; "" is all.
// Dry runs count as "ApplyConfiguration/dry-run" alone. Other applies also
// count by their mode, such as "ApplyConfiguration/try" and "ApplyConfiguration/no-reboot".
// Reboots and upgrades that go through the firmware also count as "powercycle".
// Any other name fails as Add does, since a count of it could only be zero.
func (n *Node) Calls(method string) int {
	if !countedNames()[method] {
		n.network.fail(fmt.Errorf("talostest: %q is not the name of a call", method))
	}

	return read(n.network, func() int { return n.calls[method] })
}

func (nw *Network) count() {
	for _, cluster := range nw.clusters {
		down := countFunc(cluster.members, func(m *etcdMember) bool {
			return !m.learner && (!m.up() || m.node.boot.sequence != nil)
		})
		nw.counters.controlPlanesDown = max(nw.counters.controlPlanesDown, down)

		down = countFunc(cluster.members, func(m *etcdMember) bool {
			return m.node != nil && m.node.servedKubernetes && !m.node.apiServerReady()
		})
		nw.counters.apiServersDown = max(nw.counters.apiServersDown, down)
	}

	var down, disrupted int

	for _, n := range nw.nodes {
		switch {
		case !n.inService || n.controlPlane():
		case n.boot == nil || n.boot.sequence != nil || !n.boot.finished:
			down++
		case n.isolated || !n.boot.kubelet.running():
			disrupted++
		}
	}

	nw.counters.workersDown = max(nw.counters.workersDown, down)
	nw.counters.workersDisrupted = max(nw.counters.workersDisrupted, down+disrupted)

	nw.countSkew()
}

func (nw *Network) countSkew() {
	oldest := map[authority]*semver.Version{}

	for _, n := range nw.nodes {
		if version := n.apiServerVersion; version != nil && n.controlPlane() {
			if known := oldest[n.active.clusterCA]; known == nil || version.LT(*known) {
				oldest[n.active.clusterCA] = version
			}
		}
	}

	for _, n := range nw.nodes {
		if n.boot == nil || !n.boot.servicesUp || n.active.kubeletVersion == nil {
			continue
		}

		if apiServer := oldest[n.active.clusterCA]; apiServer != nil && n.active.kubeletVersion.GT(*apiServer) {
			nw.counters.kubeletAhead = true
			nw.counters.workerKubeletAhead = nw.counters.workerKubeletAhead || !n.controlPlane()
		}
	}
}

func countFunc[T any](items []T, matches func(T) bool) (count int) {
	for _, item := range items {
		if matches(item) {
			count++
		}
	}

	return count
}
