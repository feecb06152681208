package provider_test

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/talostest"
)

const (
	storagePool = "pool {\nnode_selector = \"role=storage\"\n}\n"
	storeObject = "/apis/example.com/v1/namespaces/default/stores/main"
	stableFor   = time.Second
)

var storageGate = fmt.Sprintf(`gate {
api_version = "example.com/v1"
kind = "Store"
namespace = "default"
name = "main"
expression = "object.status.health == 'OK'"
stable_for = %q
node_selector = "role=storage"
}
`, stableFor)

type manifest = map[string]any

// store is a storage system on some of a fleet's nodes. It is degraded from the moment that one of them is told to go
// down, until a while after that one is back and takes pods. It fails the test if another goes down before then.
type store struct {
	f     *fleet
	nodes []machine
	// slowness is added to each recovery, so that it outlasts the slow start of the next node's change.
	slowness time.Duration

	mu           sync.Mutex
	healthySince time.Time // zero while it is not
	frozen       bool      // it does not recover
	healing      sync.WaitGroup
}

func newStore(f *fleet, nodes ...machine) *store {
	f.t.Helper()

	s, api := &store{f: f, nodes: nodes}, f.Kubernetes()
	require.NoError(f.t, api.Create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", manifest{
		"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": manifest{"name": "stores.example.com"},
		"spec": manifest{
			"group": "example.com", "scope": "Namespaced", "names": manifest{"kind": "Store", "plural": "stores"},
			"versions": []manifest{{
				"name": "v1", "served": true, "storage": true,
				"schema": manifest{"openAPIV3Schema": manifest{"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
			}},
		},
	}))

	// A kind is served a moment after it is defined.
	require.Eventually(f.t, func() bool {
		return api.Create("/apis/example.com/v1/namespaces/default/stores", manifest{"apiVersion": "example.com/v1", "kind": "Store", "metadata": manifest{"name": "main"}}) == nil
	}, patience, tick)
	s.setHealth("OK")

	for _, m := range nodes {
		require.NoError(f.t, api.Patch("/api/v1/nodes/"+m.Hostname(), manifest{"metadata": manifest{"labels": manifest{"role": "storage"}}}))
	}
	return s
}

func (s *store) setHealth(health string) {
	s.mu.Lock()
	defer s.mu.Unlock()

	// The API is away while a lone control plane reboots.
	assert.Eventually(s.f.t, func() bool {
		return s.f.Kubernetes().Patch(storeObject, manifest{"status": manifest{"health": health}}) == nil
	}, patience, tick)

	if s.healthySince = (time.Time{}); health == "OK" {
		s.healthySince = time.Now()
	}
}

func (s *store) freeze(frozen bool) {
	s.mu.Lock()
	defer s.mu.Unlock()

	s.frozen = frozen
}

// watch takes the call that takes a node down.
func (s *store) watch(method string) *store {
	s.f.t.Cleanup(s.healing.Wait)

	for _, m := range s.nodes {
		m.OnCall(func(called string) {
			if called != method {
				return
			}

			s.mu.Lock()
			since := s.healthySince
			s.mu.Unlock()

			assert.True(s.f.t, !since.IsZero() && time.Since(since) >= stableFor, "a storage node went down while its gate was shut")
			assert.False(s.f.t, slices.ContainsFunc(s.nodes, func(other machine) bool { return other.Node != m.Node && !s.serves(other.Node) }),
				"two storage nodes were out together")

			reboots := m.Reboots()
			s.setHealth("DEGRADED")
			s.healing.Go(func() { s.heal(m.Node, reboots) })
		})
	}
	return s
}

func (s *store) serves(n *talostest.Node) bool {
	cordoned, err := s.f.Kubernetes().Cordoned(n)
	return n.Up() && !cordoned && err == nil
}

func (s *store) heal(n *talostest.Node, reboots int) {
	for ; s.f.t.Context().Err() == nil; time.Sleep(5 * tick) {
		s.mu.Lock()
		frozen := s.frozen
		s.mu.Unlock()

		if !frozen && n.Reboots() != reboots && s.serves(n) {
			time.Sleep(stableFor/2 + s.slowness)
			s.setHealth("OK")
			return
		}
	}
}

func nodesOf(machines ...machine) (nodes []*talostest.Node) {
	for _, m := range machines {
		nodes = append(nodes, m.Node)
	}
	return nodes
}

// rollStorageCluster reboots six workers, three of them in a pool behind a gate, and kills the first apply while data moves.
func rollStorageCluster(t *testing.T, f *fleet) {
	t.Helper()

	// The gate's kind does not exist yet.
	f.provider, f.each = "max_unavailable = 3\n"+storagePool+storageGate, "drain = true"
	f.AsProcess()
	f.up()

	workers := f.withRole(workerRole)
	storage := newStore(f, workers[:3]...).watch("ApplyConfiguration")
	storageReboots := func() int { return sum(rebootsOf(nodesOf(workers[:3]...)...)) }

	storage.freeze(true)
	f.patchRole(workerRole, envPatch("second"))
	f.write()

	command := f.Stack.Start("apply")
	require.Eventually(t, func() bool { return storageReboots() > 0 }, 5*time.Minute, tick)
	command.KillProvider()

	_, err := command.Wait()
	require.Error(t, err)
	require.NoError(t, f.Settle())

	f.OnFreshRunners()
	f.timeout = timeoutOfAtLeast(12)
	assert.Contains(t, f.plan(), "gate[0] (Store) is shut")
	assert.Contains(t, f.fails("apply"), `Store default/main does not meet the expression (status.health is "DEGRADED")`)
	assert.Equal(t, 1, storageReboots())

	storage.freeze(false)
	f.timeout = "3m"
	f.write()
	f.Apply()
	assert.Equal(t, []int{1, 1, 1, 1, 1, 1}, rebootsOf(nodesOf(workers...)...))
	f.PlanEmpty()

	require.NoError(t, f.Settle())
	f.ResetCounters()
	holdUntilTwoOverlap(f, workers[3:])
	f.patchRole(workerRole, envPatch("third"))
	f.write()
	f.Apply()
	assert.Equal(t, []int{1, 1, 1, 1, 1, 1}, rebootsOf(nodesOf(workers...)...))
	assert.Contains(t, []int{2, 3}, f.MaxWorkersDown(), "the other workers overlap, within the provider's budget")
}

// holdUntilTwoOverlap keeps a node's change open until another's has begun, so that a busy machine cannot hide an overlap.
// The first change of a rollout goes alone, and is not held.
func holdUntilTwoOverlap(f *fleet, machines []machine) {
	var begun atomic.Int32

	for _, m := range machines {
		m.OnCall(func(called string) {
			if called == "ApplyConfiguration" && f.MaxWorkersDown() > 0 {
				begun.Add(1)
				assert.Eventually(f.t, func() bool { return begun.Load() > 1 }, time.Minute, tick, "no other worker began")
			}
		})
	}
}

func sum(counts []int) (total int) {
	for _, count := range counts {
		total += count
	}
	return total
}
