package talostest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/cosi-project/runtime/pkg/state"
	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
)

// boot is what a node holds in memory, from power-up to power-down.
type boot struct {
	ctx    context.Context
	cancel context.CancelFunc
	id     string
	began  time.Time

	announced        bool
	readerOnly       bool
	awaitingInstall  bool
	startingServices bool
	servicesUp       bool // the container runtime is up; implies a complete config
	finished         bool
	sequence         *sequence
	stopping         bool // the sequence has come to stopping services

	session       *session
	spareListener net.Listener
	reopening     bool
	signer        *machineConfig // signs the API's certificate, and says which clients the API accepts
	signedFor     authorities    // the CAs of a worker's config when it asked the signer

	config        *machineConfig // the one that its services started with
	persisted     *machineConfig
	rebootApplied bool
	uncertified   netip.Addr // an address that its certificate has yet to name
	cancelRevert  func()

	etcd    etcdService
	pods    staticPods
	kubelet kubelet

	pulled     map[pulledImage]release
	installing bool

	events     []recordedEvent
	lastStatus runtime.MachineStatusSpec
	resources  state.CoreState
}

type startup bool

const (
	atOnce    startup = true
	gradually startup = false
)

func (n *Node) powerUp(speed startup) {
	if n.network.ctx.Err() != nil || n.replaced {
		return
	}

	n.stayAsIs()
	delete(n.faults, UnhealthyEtcdUntilReboot)

	if !n.installed {
		n.saved = nil // there is no disk to hold it
	}

	n.release, n.staged = n.nextRelease, false
	n.activate(n.saved)

	if n.identity == "" {
		n.identity = rand.Text()
	}

	n.boot = &boot{id: newUUID(), began: time.Now(), cancelRevert: func() {}, servicesUp: speed == atOnce && n.configured() && n.installed}
	n.boot.ctx, n.boot.cancel = context.WithCancel(n.network.ctx)

	if n.release.inContainer() {
		n.boot.id = n.network.hostBootID
	}
}

func (n *Node) powerDown(how ending) {
	n.stayAsIs()

	b := n.boot
	if b == nil {
		return
	}

	if b.session != nil {
		b.session.close(how)
	}

	b.pods.stop()
	b.cancelRevert()
	b.cancel()

	n.boot = nil
	n.report(EventDown)
}

// stayAsIs calls off the return from a reboot.
func (n *Node) stayAsIs() {
	if n.cancelReturn != nil {
		n.cancelReturn()
	}

	n.cancelReturn, n.heldDown = nil, false
}

func (n *Node) returnFromReboot() {
	ctx, cancel := context.WithCancel(n.network.ctx)
	n.cancelReturn = cancel

	n.network.after(ctx, n.rebootTime, func() {
		n.stayAsIs()

		n.heldDown = n.faults[NeverReturns]
		if !n.heldDown {
			n.powerUp(gradually)
		}
	})
}

// continueBoot installs Talos or starts services once the node has a config.
func (n *Node) continueBoot() {
	b := n.boot
	if !n.configured() || b.servicesUp || b.startingServices || b.awaitingInstall || b.sequence != nil {
		return
	}

	if !n.installed {
		n.scheduleInstall()

		return
	}

	b.startingServices = true

	n.network.after(b.ctx, n.pause, func() { b.startingServices, b.servicesUp = false, n.configured() })
}

// sequence is something a node does that ends its boot.
type sequence struct {
	name, actor string
	stage       runtime.MachineStage
	powerOff    bool
	// prepare runs outside the lock. If it fails, the node reboots without finish.
	prepare func(context.Context) error
	// finish changes the disk as the node goes down.
	finish func()
}

// run starts a sequence. As on a real node, only an event tells that another is in the way.
func (n *Node) run(seq sequence) {
	b := n.boot

	if b.sequence != nil {
		b.publish(seq.actor, &machine.SequenceEvent{
			Sequence: seq.name,
			Action:   machine.SequenceEvent_NOOP,
			Error:    &common.Error{Code: common.Code_LOCKED, Message: "sequence not started: locked"},
		})

		return
	}

	b.sequence = &seq
	b.publish(seq.actor, &machine.SequenceEvent{Sequence: seq.name, Action: machine.SequenceEvent_START})

	if !seq.powerOff {
		n.reboots++
	}

	n.network.step(b.ctx, func() (err error) {
		if seq.prepare != nil {
			err = seq.prepare(b.ctx)
		}

		if err != nil {
			n.network.update(func() { b.fail(err) })
		}

		// The old boot goes on answering, and looks healthy, for a moment.
		stopped := sleep(b.ctx, n.pause)

		n.network.update(func() {
			b.stopping = true

			if err == nil {
				b.publish(seq.actor, &machine.TaskEvent{Task: "stopAllServices", Action: machine.TaskEvent_START})
			}
		})

		if stopped == nil {
			n.network.etcd.stop(read(n.network, n.etcdAddress))
		}

		return errors.Join(err, stopped)
	}, func(err error) {
		n.powerDown(gracefully)

		if err == nil && seq.finish != nil {
			seq.finish()
		}

		if seq.powerOff && err == nil {
			return
		}

		if seq.powerOff {
			n.reboots++
		}

		n.returnFromReboot()
	})
}

// fail reports the end of the running sequence, and the reboot that follows from it.
func (b *boot) fail(err error) {
	b.sequence.stage = runtime.MachineStageRebooting
	b.publish(b.sequence.actor, &machine.SequenceEvent{
		Sequence: b.sequence.name,
		Action:   machine.SequenceEvent_NOOP,
		Error:    &common.Error{Code: common.Code_FATAL, Message: "sequence failed: " + err.Error()},
	})
}

func (n *Node) reboot(actor string) {
	n.run(sequence{name: "reboot", actor: actor, stage: runtime.MachineStageRebooting})
}

func newUUID() string {
	var b [16]byte

	_, _ = rand.Read(b[:]) // never fails

	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
