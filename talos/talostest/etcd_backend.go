package talostest

import (
	"context"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
)

// etcdBackend carries out what the membership model decides. Its methods run outside the network's lock.
type etcdBackend interface {
	// start returns a member's ID once it serves. The member runs until ctx ends.
	start(ctx context.Context, launch etcdLaunch) (uint64, error)
	// stop ends the member at an address in good order, if there is one.
	stop(address netip.Addr)
	addLearner(ctx context.Context, via etcdContact, address netip.Addr) (uint64, error)
	promote(ctx context.Context, via etcdContact, id uint64) error
	remove(ctx context.Context, via etcdContact, id uint64) error
	moveLeader(ctx context.Context, leader etcdContact, to uint64) error
	// refineStatus replaces the model's figures with the member's own.
	refineStatus(ctx context.Context, member etcdContact, status *machine.EtcdMemberStatus) error
	// snapshot returns the database and its checksum, given the objects that the model holds.
	snapshot(ctx context.Context, member etcdContact, objects []byte) ([]byte, error)
}

// etcdContact is how to reach a member.
type etcdContact struct {
	address netip.Addr
	config  *machineConfig
}

type etcdLaunch struct {
	etcdContact

	name, dataID  string
	peers         []string // name=URL of every member; none starts a new cluster
	snapshot      []byte
	skipHashCheck bool
	pause         time.Duration
}

// modelledEtcd runs nothing, so that the model's word stands.
type modelledEtcd struct{}

func newMemberID() uint64 { return rand.Uint64() | 1 }

func (modelledEtcd) start(ctx context.Context, launch etcdLaunch) (uint64, error) {
	return newMemberID(), sleep(ctx, launch.pause)
}

func (modelledEtcd) stop(netip.Addr) {}

func (modelledEtcd) addLearner(context.Context, etcdContact, netip.Addr) (uint64, error) {
	return newMemberID(), nil
}

func (modelledEtcd) promote(context.Context, etcdContact, uint64) error    { return nil }
func (modelledEtcd) remove(context.Context, etcdContact, uint64) error     { return nil }
func (modelledEtcd) moveLeader(context.Context, etcdContact, uint64) error { return nil }

func (modelledEtcd) refineStatus(context.Context, etcdContact, *machine.EtcdMemberStatus) error {
	return nil
}

func (modelledEtcd) snapshot(_ context.Context, _ etcdContact, objects []byte) ([]byte, error) {
	return encodeSnapshot(objects)
}
