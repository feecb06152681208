// Package talostest runs simulated Talos Linux nodes on loopback, for tests of
// the provider and of modules that use it.
//
// A node speaks the Talos API over real gRPC and TLS, and models installation,
// reboots, etcd membership and a small Kubernetes API. Its behaviour was
// written from Talos's source. A test holds its codes and texts to the answers
// of Talos's own server code; it was never compared with a whole machine.
package talostest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"
	"testing"
	"time"
)

// settleTimeout bounds the helpers that wait for the simulation.
const settleTimeout = 3 * time.Minute

var errClosed = errors.New("the simulated network is closed")

// Network is a set of nodes that can reach each other and nothing else.
// Its methods and those of its nodes are safe for concurrent use.
type Network struct {
	options    networkOptions
	ctx        context.Context
	cancel     context.CancelFunc
	etcd       etcdBackend
	balancer   net.Listener
	realParts  *realParts // nil unless an option asks for them
	running    sync.WaitGroup
	hostBootID string // what its containers report

	// membership serialises removals from etcd, which span several holds of mu.
	membership sync.Mutex

	// mu guards what follows, and the state of every node.
	mu        sync.Mutex
	changed   chan struct{}
	nodes     []*Node
	byAddress map[netip.Addr]*Node
	clusters  []*etcdCluster
	vip       virtualIP
	steps     int
	counters  counters
	cniAdded  bool
	images    map[string]release
	manifests map[string]string // by URL
}

// NewNetwork opens a network that is closed when the test ends.
func NewNetwork(t testing.TB, opts ...NetworkOption) *Network {
	t.Helper()

	nw, err := Open(append([]NetworkOption{func(o *networkOptions) { o.test, o.logf = t, t.Logf }}, opts...)...)
	if err != nil {
		t.Fatalf("talostest: %v", err)
	}

	t.Cleanup(nw.Close)

	return nw
}

// Open opens a network outside a test. The caller closes it.
func Open(opts ...NetworkOption) (*Network, error) {
	nw := &Network{
		options:    networkOptions{logf: func(string, ...any) {}},
		etcd:       modelledEtcd{},
		hostBootID: newUUID(),
		changed:    make(chan struct{}),
		byAddress:  map[netip.Addr]*Node{},
		images:     map[string]release{},
		manifests:  map[string]string{},
	}

	for _, opt := range opts {
		opt(&nw.options)
	}

	nw.ctx, nw.cancel = context.WithCancel(context.Background())

	if err := errors.Join(nw.openRealParts(), nw.openBalancer()); err != nil {
		nw.Close()

		return nil, err
	}

	return nw, nil
}

// Close stops every node and waits for whatever the network started.
func (nw *Network) Close() {
	nw.mu.Lock()
	nw.cancel()

	for _, n := range nw.nodes {
		n.powerDown(abruptly)
		n.releaseAddress()
	}

	nw.mu.Unlock()

	if nw.balancer != nil {
		_ = nw.balancer.Close()
	}

	nw.running.Wait()

	if nw.realParts != nil {
		if err := os.RemoveAll(nw.realParts.dir); err != nil {
			nw.options.logf("talostest: %v", err)
		}
	}
}

// Add starts a node, and fails the test if it cannot.
// On a network from Open it panics instead: use Start there.
func (nw *Network) Add(opts NodeOptions) *Node {
	n, err := nw.Start(opts)
	if err != nil {
		nw.fail(err)
	}

	return n
}

func (nw *Network) fail(err error) {
	if nw.options.test == nil {
		panic(err)
	}

	nw.options.test.Helper()
	nw.options.test.Fatalf("talostest: %v", err)
}

// Settle waits until no reboot, etcd join or pod restart is under way. A crash loop does not count.
func (nw *Network) Settle() error {
	return nw.settle(func() bool { return nw.steps == 0 })
}

func (nw *Network) settle(done func() bool) error {
	ctx, cancel := context.WithTimeout(nw.ctx, settleTimeout)
	defer cancel()

	if err := nw.await(ctx, done); err != nil {
		return fmt.Errorf("waiting for the simulated nodes to settle: %w", err)
	}

	return nil
}

// update makes a change under the lock, and lets every node react to it.
func (nw *Network) update(change func()) {
	nw.mu.Lock()
	defer nw.mu.Unlock()

	change()

	if nw.ctx.Err() == nil {
		nw.reconcile()
	}

	close(nw.changed)
	nw.changed = make(chan struct{})
}

// read evaluates a question under the lock.
func read[T any](nw *Network, question func() T) T {
	nw.mu.Lock()
	defer nw.mu.Unlock()

	return question()
}

// await blocks until done, which is evaluated under the lock after every change.
func (nw *Network) await(ctx context.Context, done func() bool) error {
	for {
		nw.mu.Lock()
		finished, changed := done(), nw.changed
		nw.mu.Unlock()

		if finished {
			return nil
		}

		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// step does work outside the lock, then commits under it unless ctx has ended.
// The caller holds the lock.
func (nw *Network) step(ctx context.Context, work func() error, commit func(error)) {
	if nw.ctx.Err() != nil {
		return
	}

	nw.steps++
	nw.running.Go(func() {
		err := work()

		nw.update(func() {
			nw.steps--

			if ctx.Err() == nil {
				commit(err)
			}
		})
	})
}

// after is a step whose work is to let time pass.
func (nw *Network) after(ctx context.Context, delay time.Duration, commit func()) {
	nw.step(ctx, func() error { return sleep(ctx, delay) }, func(error) { commit() })
}

// later is after for what repeats without end, and so must not keep Settle waiting.
func (nw *Network) later(ctx context.Context, delay time.Duration, commit func()) {
	if nw.ctx.Err() != nil {
		return
	}

	nw.running.Go(func() {
		if sleep(ctx, delay) != nil {
			return
		}

		nw.update(func() {
			if ctx.Err() == nil {
				commit()
			}
		})
	})
}

func sleep(ctx context.Context, delay time.Duration) error {
	timer := time.NewTimer(delay)
	defer timer.Stop()

	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// reconcile moves every node towards what its config and its peers call for.
// It runs after each change, so it must stay cheap for a thousand nodes.
func (nw *Network) reconcile() {
	signers := nw.signers()

	for _, n := range nw.nodes {
		if n.boot != nil {
			n.followConfig()
			n.continueBoot()
			n.reconcileSession(signers)
			n.reconcileEtcd()
		}
	}

	nw.reconcileClusters()

	for _, n := range nw.nodes {
		if n.boot != nil {
			n.reconcileKubeletService()
			n.reconcileStaticPods()
		}
	}

	serving := nw.servingClusters()
	nw.reconcileVIP()

	for _, n := range nw.nodes {
		n.reconcileKubelet(serving)

		if n.boot != nil {
			n.reconcileStatus()
		}
	}

	if nw.options.realKubernetes {
		for _, via := range serving {
			via.member.cluster.mirror(via)
		}
	}

	nw.count()
}
