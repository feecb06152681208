// Package rollout changes many nodes in a safe order. At plan its roster sets what all resources want against
// each other. At apply its guard holds the lock, and looks at the live machines before each is touched.
package rollout

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"terraform-provider-talos/talos/internal/node"
)

// pace holds the fixed waits of a rollout.
type pace struct {
	siblings  time.Duration // for resources that Terraform starts together to show up
	evidence  time.Duration // for a node to show that a call whose reply was lost did arrive
	network   time.Duration // for a change to the network to take hold
	fallback  time.Duration // in maintenance mode again, after which a first install has failed
	silence   time.Duration // of silence, after which a node that need not return counts as gone
	podStatus time.Duration // for Talos to report a restarted pod: it asks the kubelet every 30 seconds
	stable    time.Duration // for a restarted API server to show that it stays up: longer than one such report
	kubelet   time.Duration // for a kubelet to show that it restarts
	join      time.Duration // for a control plane to join etcd and get its vote
	install   time.Duration // for a worker that has never answered to install, where a control plane could sign for it
}

var realPace = pace{
	siblings: time.Second, evidence: 2 * time.Second, network: 3 * time.Second,
	fallback: 5 * time.Second, silence: 10 * time.Second, podStatus: 45 * time.Second,
	stable: 20 * time.Second, kubelet: 5 * time.Second, join: 3 * time.Minute, install: 3 * time.Minute,
}

// Coordinator orders the changes that one provider instance makes. It is safe for concurrent use.
type Coordinator struct {
	maxUnavailable int
	pace           pace
	folder         func() string // of the ledger
	roster         roster

	mu       sync.Mutex
	clusters map[string]*cluster // by machine CA
}

// NewCoordinator gives a Coordinator that lets maxUnavailable workers of a cluster, at least one, be down at once.
func NewCoordinator(maxUnavailable int) *Coordinator {
	return &Coordinator{
		maxUnavailable: max(maxUnavailable, 1), pace: realPace, folder: sync.OnceValue(findFolder),
		roster: roster{holds: map[Ticket][]Removal{}}, clusters: map[string]*cluster{},
	}
}

func (c *Coordinator) ledgerOf(credentials node.Credentials) ledger {
	return ledger{folder: c.folder, cluster: credentials.Cluster()}
}

func (c *Coordinator) clusterOf(credentials node.Credentials) *cluster {
	key := credentials.Cluster()

	c.mu.Lock()
	defer c.mu.Unlock()

	if c.clusters[key] == nil {
		c.clusters[key] = &cluster{
			lock: newQueue("lock", 1), workerSlots: newQueue("worker", c.maxUnavailable), manifests: newQueue("manifests", 1),
			ledger: c.ledgerOf(credentials),
			failed: make(chan struct{}), changed: make(chan struct{}), work: map[stage]int{}, uninstalled: map[node.Address]error{},
		}
	}

	return c.clusters[key]
}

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
	return fmt.Sprintf("node %s: left alone because node %s failed first; mend that node and apply again", s.target, s.culprit)
}

// refusal is the error of a change that was held back for safety. It is not the cluster's failure:
// the change that mends the cause must still get through.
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
