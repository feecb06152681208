package rollout

import (
	"context"
	"slices"
	"sync"
	"time"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/retry"
)

// knownControlPlanes are those through which dead nodes may be removed. One of another cluster only fails the handshake.
type knownControlPlanes struct {
	mu      sync.Mutex
	targets []node.Target
	awaited sync.Once
}

func (k *knownControlPlanes) all() []node.Target {
	k.mu.Lock()
	defer k.mu.Unlock()

	return slices.Clone(k.targets)
}

// AddControlPlanes takes what ControlPlanes gave in the run that made the plan.
func (c *Coordinator) AddControlPlanes(targets ...node.Target) {
	known := &c.dead.controlPlanes

	known.mu.Lock()
	defer known.mu.Unlock()

	for _, target := range targets {
		if len(c.dead.listed) > 0 && target.Endpoint.Host != "" && !c.IsDead(target) && !slices.Contains(known.targets, target) {
			known.targets = append(known.targets, target)
		}
	}
}

func (c *Coordinator) noteControlPlane(member Member) { c.AddControlPlanes(member.Target) }

// ControlPlanes gives those that this run has seen, for the removal of a dead node: at apply, that knows only its own node.
// Terraform refreshes resources together, so the first call gives one the time to answer.
func (c *Coordinator) ControlPlanes(ctx context.Context) []node.Target {
	known := &c.dead.controlPlanes

	known.awaited.Do(func() {
		var backoff retry.Backoff

		for start := time.Now(); len(known.all()) == 0 && time.Since(start) < answerTimeout; {
			if !backoff.Pause(ctx) {
				return
			}
		}
	})

	return known.all()
}

// controlPlaneWays gives the ways to control planes that this run and its plan know, besides the given ones.
func (j *job) controlPlaneWays(given []Member) []Member {
	targets := j.dead.controlPlanes.all()

	for _, member := range slices.Concat(given, j.cluster.knownControlPlanes()) {
		targets = append(targets, member.Target)
	}

	if j.Target.Routed() {
		targets = append(targets, node.Direct(j.Target.Endpoint))
	}

	var ways []Member

	for _, target := range targets {
		if !slices.ContainsFunc(ways, func(way Member) bool { return way.Target == target }) {
			ways = append(ways, Member{Target: target, Credentials: j.Credentials})
		}
	}

	return ways
}
