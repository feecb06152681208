// Package rollout changes many nodes in a safe order. At plan its roster sets what all resources want against
// each other. At apply its guard holds the lock, and looks at the live machines before each is touched.
package rollout

import (
	"cmp"
	"crypto/rand"
	"sync"

	"terraform-provider-talos/talos/internal/node"
)

// Options are the settings of a Coordinator. The zero value suits real machines.
type Options struct {
	// MaxUnavailable is how many workers of a cluster may be down at once, at least one.
	MaxUnavailable int
	// Pace is RealPace unless it is set.
	Pace Pace
	// KubernetesEndpoint is the URL at which this machine reaches Kubernetes, or "" for the cluster's own endpoint.
	KubernetesEndpoint string
	// DeadNodes are machines that are gone for good. Nothing waits for them, and what they left in a cluster is removed.
	DeadNodes []node.Address
	// Run is the same for the provider aliases of one command, and for no others. It is a file name.
	Run string
}

// Coordinator orders the changes that one provider instance makes. It is safe for concurrent use.
type Coordinator struct {
	maxUnavailable int
	pace           Pace
	folder         func() string // of the ledger
	roster         roster
	dead           deadNodes

	// What the plan tells other provider aliases.
	journal      journal
	keeps, wipes shared[sharedClaim]
	discards     shared[heldKey]
	dependents   shared[dependent]

	notices Notices

	kubernetesEndpoint string
	upgrades           plannedUpgrades
	silence            node.Silence

	mu        sync.Mutex
	clusters  map[string]*cluster // by clusterKey
	keys      map[string]string   // the clusterKey of each machine CA
	rotations map[string]Rotation // by clusterKey
	lent      []node.Credentials
}

// NewCoordinator gives a Coordinator for one run.
func NewCoordinator(options Options) *Coordinator {
	c := &Coordinator{
		maxUnavailable: max(options.MaxUnavailable, 1), pace: cmp.Or(options.Pace, RealPace()), folder: sync.OnceValue(findFolder),
		roster: roster{holds: map[Ticket][]Removal{}, keys: map[Ticket]Keys{}}, dead: deadNodes{listed: options.DeadNodes}, clusters: map[string]*cluster{},
		keys: map[string]string{}, rotations: map[string]Rotation{},
		kubernetesEndpoint: options.KubernetesEndpoint, upgrades: plannedUpgrades{versions: map[node.Address]node.Version{}},
	}

	folder, run := func() string { return c.folder() }, cmp.Or(options.Run, rand.Text())
	c.journal, c.notices.journal = newJournal(folder, run+".plan"), newJournal(folder, run+".apply")
	c.keeps, c.wipes = shared[sharedClaim]{journal: c.journal, kind: "keeps"}, shared[sharedClaim]{journal: c.journal, kind: "wipes"}
	c.discards, c.dependents = shared[heldKey]{journal: c.journal, kind: "keys"}, shared[dependent]{journal: c.journal, kind: "dependents"}

	return c
}

func (c *Coordinator) ledgerOf(credentials node.Credentials) ledger {
	return ledger{folder: c.folder, cluster: c.clusterKey(credentials)}
}

func (c *Coordinator) clusterOf(credentials node.Credentials) *cluster {
	key := c.clusterKey(credentials)

	c.mu.Lock()
	defer c.mu.Unlock()

	if c.clusters[key] == nil {
		c.clusters[key] = &cluster{
			lock: newQueue("lock", 1), workerSlots: newQueue("worker", c.maxUnavailable), manifests: newQueue("manifests", 1),
			ledger: ledger{folder: c.folder, cluster: key},
			failed: make(chan struct{}), changed: make(chan struct{}), work: map[stage]int{}, uninstalled: map[node.Address]error{},
		}
	}

	return c.clusters[key]
}
