package rollout

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"terraform-provider-talos/talos/internal/lock"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/safety"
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

// cluster is what this run does in one cluster.
type cluster struct {
	*observe.Cluster
	files lock.Files

	controlPlaneLock *lock.Queue // held while a control plane changes
	workerSlots      *lock.Queue // held while a worker is disrupted
	admission        *lock.Queue // held from the look at a budget until a node is admitted, so that no two take the last room
	manifests        *lock.Queue

	founder     atomic.Pointer[founder] // set under controlPlaneLock
	shrunk      atomic.Bool             // this run has removed an etcd member
	uninstalled sync.Map                // why the first config failed, by address
	outlooks    sync.Map                // the facts of a plan, for each role
	failed      chan struct{}           // closed at the first failure

	mu           sync.Mutex
	firstFailure node.Target
	tried        []string
	// recovering are the machines that this run has worked on or seen well, and whose trouble may therefore pass.
	recovering []safety.Machine
	work       map[stage]int // running or queued
	changed    chan struct{} // closed and replaced when work changes
}

// stopped is the error of a change that never began because another had failed.
type stopped struct{ target, culprit node.Target }

func (s stopped) Error() string {
	return fmt.Sprintf("node %s: left alone because node %s failed first; repair that node and apply again", s.target, s.culprit)
}

// refusal is the error of a change that was held back. It stops no other: the repair of its cause must still get through.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// record makes err the cluster's first failure, unless it is none. Call it before leaving a turn.
func (c *cluster) record(target node.Target, err error) error {
	if err == nil || errors.As(err, new(refusal)) || errors.As(err, new(stopped)) || errors.Is(err, errNotTaken) {
		return err
	}

	c.mu.Lock()
	defer c.mu.Unlock()

	if c.stop(target) == nil {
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

// labels describe the nodes that have been admitted, in any process, and are in their turns.
func (c *cluster) labels() []string {
	return slices.Concat(c.workerSlots.Labels(), c.controlPlaneLock.Labels())
}

// addTried adds paths whose change a healthy worker has survived, and gives all of them.
func (c *cluster) addTried(paths ...string) []string {
	c.mu.Lock()
	defer c.mu.Unlock()

	c.tried = slices.Compact(slices.Sorted(slices.Values(slices.Concat(c.tried, paths))))
	return c.tried
}

// mayRecover reports whether the machine is among those that are recovering, after adding it if that is asked for.
func (c *cluster) mayRecover(machine safety.Machine, add bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()

	known := slices.ContainsFunc(c.recovering, func(other safety.Machine) bool { return safety.SameMachine(machine, other) != safety.No })
	if add && !known {
		c.recovering = append(c.recovering, machine)
	}
	return known || add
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
