// Package rollout changes nodes. A config, an upgrade, a reboot and a reset are each an operation, and one sequence runs
// them all: it takes the node's turn, observes the cluster, and obeys the verdict of package safety.
package rollout

import (
	"cmp"
	"crypto/rand"
	"sync"
	"sync/atomic"

	"terraform-provider-talos/talos/internal/lock"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/roster"
)

// Options are the settings of a Coordinator. The zero value suits real machines.
type Options struct {
	// MaxUnavailable is how many workers of a cluster may be down at once, at least one.
	MaxUnavailable int
	// Pace is RealPace unless it is set.
	Pace Pace
	// Guards, KubernetesEndpoint and DeadNodes are as in observe.Run.
	Guards             observe.Guards
	KubernetesEndpoint string
	DeadNodes          []node.Address
	// Run is the same for the provider aliases of one command, and for no others. It is a file name.
	Run string
	// Folder has the locks. By default it is in the temporary folder.
	Folder lock.Folder
}

// Coordinator orders the changes that one provider instance makes. It is safe for concurrent use.
type Coordinator struct {
	*observe.Run
	Roster *roster.Roster

	maxUnavailable int
	pace           Pace
	keys           lock.Keys
	applying       atomic.Bool

	mu       sync.Mutex
	clusters map[string]*cluster // by ClusterKey
}

// NewCoordinator gives a Coordinator for one run.
func NewCoordinator(options Options) *Coordinator {
	pace, folder := cmp.Or(options.Pace, RealPace()), options.Folder
	if folder == nil {
		folder = lock.FindFolder("")
	}

	return &Coordinator{
		Run:    &observe.Run{Guards: options.Guards, DeadNodes: options.DeadNodes, KubernetesEndpoint: options.KubernetesEndpoint, Stable: pace.Stable},
		Roster: roster.New(folder, cmp.Or(options.Run, rand.Text())), keys: lock.Keys{Folder: folder},
		maxUnavailable: max(options.MaxUnavailable, 1), pace: pace, clusters: map[string]*cluster{},
	}
}

// Applying reports whether this run has begun to apply configs.
func (c *Coordinator) Applying() bool { return c.applying.Load() }

// ClusterKey names the cluster of the credentials in the roster and the locks, or is "" for none.
func (c *Coordinator) ClusterKey(credentials node.Credentials) string {
	return c.keys.Of(credentials.CAs())
}

// Cluster gives what this run knows of the cluster of the credentials.
func (c *Coordinator) Cluster(credentials node.Credentials) *observe.Cluster {
	return c.clusterOf(credentials).Cluster
}

func (c *Coordinator) clusterOf(credentials node.Credentials) *cluster {
	files := lock.Files{Folder: c.keys.Folder, Cluster: c.ClusterKey(credentials)}

	c.mu.Lock()
	defer c.mu.Unlock()

	if c.clusters[files.Cluster] == nil {
		c.clusters[files.Cluster] = &cluster{
			Cluster: &observe.Cluster{Run: c.Run}, files: files, failed: make(chan struct{}), changed: make(chan struct{}), work: map[stage]int{},
			controlPlaneLock: lock.NewQueue(files, "lock", 1), workerSlots: lock.NewQueue(files, "worker", c.maxUnavailable),
			admission: lock.NewQueue(files, "admission", 1), manifests: lock.NewQueue(files, "manifests", 1),
		}
	}
	return c.clusters[files.Cluster]
}
