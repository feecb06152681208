package rollout

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"terraform-provider-talos/talos/internal/node"
)

// stage is a kind of work that other work may queue behind.
type stage int

// Resets are listed in the order in which they run.
const (
	changingControlPlane stage = iota
	installingControlPlane
	resettingWorker
	resettingBroken
	resettingBehindEndpoint
	resettingEndpoint
)

// cluster is what this run knows and does in one cluster.
type cluster struct {
	lock        *queue // held while a control plane changes
	workerSlots *queue // held while a worker is disrupted
	manifests   *queue
	ledger      ledger

	founder *founder // guarded by lock
	// bootstrapped is set once state is seen to have a talos_bootstrap of it.
	bootstrapped atomic.Bool

	deadObserved sync.Once
	pendingDead  []string // set by deadObserved

	failed chan struct{} // closed at the first failure

	mu            sync.Mutex
	firstFailure  node.Target
	controlPlanes []Member
	uninstalled   map[node.Address]error // why a first config failed
	work          map[stage]int          // running or queued
	changed       chan struct{}          // closed and replaced when work changes
}

// stopped is the error of a change that never began because another had failed.
type stopped struct{ target, culprit node.Target }

func (s stopped) Error() string {
	return fmt.Sprintf("node %s: left alone because node %s failed first; repair that node and apply again", s.target, s.culprit)
}

// refusal is the error of a change that was held back for safety. It is not the cluster's failure:
// the change that repairs the cause must still get through.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// record makes err the cluster's first failure, unless it is none. Call it before leaving a queue.
func (c *cluster) record(target node.Target, err error) error {
	if err == nil || errors.As(err, new(refusal)) || errors.As(err, new(stopped)) {
		return err
	}

	c.mu.Lock()
	defer c.mu.Unlock()

	select {
	case <-c.failed:
	default:
		c.firstFailure = target
		close(c.failed)
	}

	return err
}

// stop gives an error for target once the cluster has had a failure.
func (c *cluster) stop(target node.Target) error {
	select {
	case <-c.failed:
		return stopped{target, c.firstFailure}
	default:
		return nil
	}
}

func (c *cluster) addControlPlane(member Member) {
	c.mu.Lock()
	defer c.mu.Unlock()

	if !slices.ContainsFunc(c.controlPlanes, func(known Member) bool { return known.Target == member.Target }) {
		c.controlPlanes = append(c.controlPlanes, member)
	}
}

func (c *cluster) knownControlPlanes() []Member {
	c.mu.Lock()
	defer c.mu.Unlock()

	return slices.Clone(c.controlPlanes)
}

func (c *cluster) noteInstall(address node.Address, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()

	c.uninstalled[address] = err
}

func (c *cluster) installFailure(address node.Address) error {
	c.mu.Lock()
	defer c.mu.Unlock()

	return c.uninstalled[address]
}

// begin announces work, until the function that it gives is first called.
func (c *cluster) begin(work stage) (end func()) {
	add := func(n int) {
		c.mu.Lock()
		defer c.mu.Unlock()

		c.work[work] += n
		close(c.changed)
		c.changed = make(chan struct{})
	}

	add(1)

	return sync.OnceFunc(func() { add(-1) })
}

// busy reports whether there is work of the stages, and gives a channel that is closed when that may have changed.
func (c *cluster) busy(stages ...stage) (bool, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()

	return slices.ContainsFunc(stages, func(work stage) bool { return c.work[work] > 0 }), c.changed
}
