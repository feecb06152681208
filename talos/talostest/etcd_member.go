package talostest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// etcdService is the etcd service of one boot.
type etcdService struct {
	ctx    context.Context
	cancel context.CancelFunc

	busy, running bool
	joined        bool // this boot added the member, and so will promote it
	stopped       bool // it left the cluster, and stays out until the next boot
	failure       error
	bootstrap     *machine.BootstrapRequest
	uploaded      []byte
}

func (s *etcdService) halt() {
	if s.cancel != nil {
		s.cancel()
	}

	s.ctx, s.cancel, s.busy, s.running = nil, nil, false, false
}

func (n *Node) wantsEtcd() bool {
	return n.controlPlane() && n.boot.servicesUp && !n.boot.etcd.stopped &&
		!n.faults[UnhealthyEtcd] && !n.faults[UnhealthyEtcdUntilReboot] && (n.member == nil || !n.member.removed)
}

func (n *Node) reconcileEtcd() {
	s := &n.boot.etcd

	switch {
	case !n.wantsEtcd():
		s.halt()
	case s.busy || s.failure != nil:
	case n.member != nil && !s.running:
		n.startEtcd()
	case n.member != nil && n.member.learner:
		n.promoteEtcd()
	case n.member != nil || n.boot.sequence != nil:
	case s.bootstrap != nil || n.active.initNode:
		n.foundEtcd()
	case !n.faults[NeverJoins]:
		n.joinEtcd()
	}
}

// etcdStep runs the service's next step. One that fails is tried again, unless commit records a failure.
func (n *Node) etcdStep(work func(context.Context) error, commit func(error)) {
	s := &n.boot.etcd

	if s.ctx == nil {
		s.ctx, s.cancel = context.WithCancel(n.boot.ctx)
	}

	ctx := s.ctx
	s.busy = true

	n.network.step(ctx, func() error { return work(ctx) }, func(err error) {
		if err != nil {
			n.network.options.logf("talostest: etcd on %s: %v", n.address, err)
		}

		s.busy = false

		commit(err)
	})
}

func (n *Node) etcdLaunch(dataID string) etcdLaunch {
	return etcdLaunch{etcdContact: etcdContact{n.etcdAddress(), n.active}, name: n.hostname(), dataID: dataID, pause: n.pause}
}

// bootstrap never asks a peer, which is how a cluster gets split.
func (n *Node) bootstrap(request *machine.BootstrapRequest) error {
	s := &n.boot.etcd

	switch {
	case !n.boot.servicesUp:
		return status.Error(codes.FailedPrecondition, "bootstrap is not available yet")
	case !n.controlPlane() && n.release.since(13):
		return n.requireControlPlane("bootstrap")
	case !n.controlPlane():
		return status.Error(codes.FailedPrecondition, "bootstrap can only be performed on a control plane node")
	case n.faults[ClockNotSynced]:
		return status.Error(codes.FailedPrecondition, "time is not in sync yet")
	case n.member != nil:
		return status.Error(codes.AlreadyExists, "etcd data directory is not empty")
	}

	if s.bootstrap == nil {
		s.halt()
		s.bootstrap, s.failure, s.stopped = request, nil, false
	}

	n.report(EventBootstrap)

	return nil
}

func (n *Node) foundEtcd() {
	s, launch := &n.boot.etcd, n.etcdLaunch(rand.Text())
	cluster := &etcdCluster{ca: n.active.etcdCA, objects: newObjectStore()}
	member := &etcdMember{cluster: cluster, name: launch.name, address: launch.address, dataID: launch.dataID, started: true, node: n}
	recovering := s.bootstrap.GetRecoverEtcd()

	if recovering {
		launch.snapshot, launch.skipHashCheck = s.uploaded, s.bootstrap.GetRecoverSkipHashCheck()
	}

	n.etcdStep(func(ctx context.Context) (err error) {
		if recovering {
			if err = cluster.objects.restore(launch.snapshot, launch.skipHashCheck); err != nil {
				return fmt.Errorf("error recovering from the snapshot: %w", err)
			}
		}

		member.id, err = n.network.etcd.start(ctx, launch)

		return err
	}, func(err error) {
		s.bootstrap, s.failure = nil, err
		if err != nil {
			return
		}

		member.address = n.etcdAddress() // it may have moved meanwhile
		cluster.members = []*etcdMember{member}
		n.member, s.running, s.uploaded = member, true, nil
		n.network.clusters = append(n.network.clusters, cluster)
	})
}

func (n *Node) startEtcd() {
	s, launch := &n.boot.etcd, n.etcdLaunch(n.member.dataID)
	n.member.name = launch.name

	for _, member := range n.member.cluster.members {
		launch.peers = append(launch.peers, member.name+"="+peerURL(member.address))
	}

	n.etcdStep(func(ctx context.Context) error {
		_, err := n.network.etcd.start(ctx, launch)

		return err
	}, func(err error) {
		s.running, s.failure = err == nil, err

		if s.running && n.member != nil {
			n.member.started = true
		}
	})
}

// joinEtcd adds the node as a learner, after evicting a member that has its hostname.
func (n *Node) joinEtcd() {
	cluster := n.knownCluster()
	if cluster == nil || !cluster.hasQuorum() || cluster.admitting != nil && cluster.admitting.Err() == nil {
		return
	}

	name := n.hostname()

	if namesake := cluster.find(func(m *etcdMember) bool { return m.started && m.name == name }); namesake != nil {
		if cluster.checkRemoval(namesake) == nil {
			n.etcdStep(func(ctx context.Context) error {
				return errors.Join(sleep(ctx, n.pause), n.network.removeMember(ctx, namesake))
			}, func(error) {})
		}

		return
	}

	// etcd takes one learner at a time, none while a voter is down, and no second member with the same URL.
	if cluster.find(func(m *etcdMember) bool { return !m.votes() || m.address == n.etcdAddress() }) != nil {
		return
	}

	via := cluster.otherVoter(nil).contact()
	member := &etcdMember{cluster: cluster, name: name, address: n.etcdAddress(), dataID: rand.Text(), learner: true}

	n.etcdStep(func(ctx context.Context) (err error) {
		if err = sleep(ctx, n.pause); err == nil {
			member.id, err = n.network.etcd.addLearner(ctx, via, member.address)
		}

		return err
	}, func(err error) {
		cluster.admitting = nil

		if err == nil && cluster.hasQuorum() && !n.faults[NeverJoins] {
			member.address, cluster.members = n.etcdAddress(), append(cluster.members, member)
			n.takeMember(member)
		}
	})

	cluster.admitting = n.boot.etcd.ctx
}

// takeMember gives the node the data of the member that it has added, even if that was removed meanwhile.
func (n *Node) takeMember(member *etcdMember) {
	n.etcdStep(func(ctx context.Context) error { return sleep(ctx, n.dataDelay) }, func(error) {
		member.address, member.node = n.etcdAddress(), n
		n.member, n.boot.etcd.joined = member, true
	})
}

// promoteEtcd is left to the boot that joined. After a reboot nothing remembers the learner, and it stays one.
func (n *Node) promoteEtcd() {
	member := n.member
	if !n.boot.etcd.joined || !member.up() || !member.cluster.hasQuorum() {
		return
	}

	via := member.cluster.otherVoter(member).contact()

	n.etcdStep(func(ctx context.Context) error {
		if err := sleep(ctx, n.joinTime); err != nil {
			return err
		}

		return n.network.etcd.promote(ctx, via, member.id)
	}, func(err error) { member.learner = err != nil })
}

// leaveEtcdForReset passes over an etcd service that has yet to start or has finished, whose member stays behind.
func (n *Node) leaveEtcdForReset(ctx context.Context) error {
	leaves := read(n.network, func() bool {
		return n.boot != nil && n.member != nil && slices.Contains([]string{serviceRunning, serviceFailed}, n.etcdServiceState().state)
	})
	if !leaves {
		return nil
	}

	return n.leaveEtcd(ctx)
}

// awaitMemberID fails unless etcd gets healthy, as only then does a node know its member's ID. So a learner cannot leave.
// Talos waits three minutes, which outlast a promotion that is under way.
func (n *Node) awaitMemberID(ctx context.Context) error {
	if err := n.network.await(ctx, func() bool { return n.boot == nil || !n.boot.etcd.busy }); err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, n.rebootTime)
	defer cancel()

	if n.network.await(ctx, n.etcdHealthy) != nil {
		return errors.New("failed to get local etcd member ID: context deadline exceeded")
	}

	return nil
}

// leaveEtcd removes the node's member and deletes its data. A node without data has nothing to leave.
func (n *Node) leaveEtcd(ctx context.Context) error {
	member := read(n.network, func() *etcdMember { return n.member })
	if member == nil {
		return nil
	}

	if err := n.awaitMemberID(ctx); err != nil {
		return fmt.Errorf("failed to leave cluster: %w", err)
	}

	if err := n.network.removeMember(ctx, member); err != nil {
		return fmt.Errorf("failed to leave cluster: %w", retriedError(fmt.Errorf("failed to remove member %d: %w", member.id, err)))
	}

	n.network.update(func() {
		if n.boot != nil {
			n.boot.etcd.stopped = true
		}

		n.wipeEphemeral()
	})

	return nil
}

// HasEtcdData reports whether the node holds a member's data, which a joining one gets only after etcd lists it.
func (n *Node) HasEtcdData() bool { return read(n.network, func() bool { return n.member != nil }) }
