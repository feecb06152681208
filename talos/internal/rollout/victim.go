package rollout

import (
	"context"
	"encoding/json"
	"os"
	"slices"

	"terraform-provider-talos/talos/internal/node"
)

const victimEntry = "victim"

// Impact says what a disruptive change does to one node.
type Impact struct {
	// Paths are the parts of the node that change. Another node's change to one of them is of the same kind.
	Paths []string
	// Digest is equal for nodes that get exactly the same change.
	Digest string
}

// Failure is kept in state for a node that has not come back from a change.
type Failure struct {
	Impact
	// Wanted is a digest of all that the node's resource asked for. While that stays, the change is the same.
	Wanted string
	// Health is how the node was before, and so how it is once it is back.
	Health Health
}

func (f *Failure) overlaps(other *Impact) bool {
	return f != nil && other != nil && slices.ContainsFunc(f.Paths, func(path string) bool { return slices.Contains(other.Paths, path) })
}

// Over reports whether the node is back.
func (f *Failure) Over(ctx context.Context, member Member) bool {
	_, err := visit(ctx, member, func(ctx context.Context, c *node.Client) (struct{}, error) {
		return struct{}{}, f.Health.check(ctx, c)
	})

	return err == nil
}

// victim is a Failure in the ledger, which also reaches other aliases, and lasts when state could not be written.
type victim struct {
	Failure
	Target node.Target
	NodeID string
}

// risk does something that the node may not come back from, and keeps the failure if it gives an error.
func (j *job) risk(change Impact, wanted string, before Health, do func() error) error {
	failure := &Failure{Impact: change, Wanted: wanted, Health: before}
	if j.failure != nil {
		failure.Paths = slices.Compact(slices.Sorted(slices.Values(slices.Concat(change.Paths, j.failure.Paths))))
	}

	content, _ := json.Marshal(victim{*failure, j.Target, j.NodeID}) // It holds only text and flags.
	entry := j.cluster.ledger.write(victimEntry, j.key(), content)

	err := do()
	if entry != nil {
		_ = entry.Close()
	}

	if j.failure = failure; err == nil {
		j.recovered()
	}

	return err
}

func (j *job) recovered() {
	j.failure = nil
	j.cluster.ledger.remove(victimEntry, j.key())
}

// awaitReturn waits for a node that has its change already, but did not come back from it in an earlier run.
func (j *job) awaitReturn(ctx context.Context) error {
	if j.failure == nil {
		return nil
	}

	err := j.awaitRecovery(ctx, baseline{Health: j.failure.Health})
	if err == nil {
		j.recovered()
	}

	return err
}

// checkVictims refuses a change that another node has not come back from.
func (j *job) checkVictims(ctx context.Context, change Impact) error {
	for _, c := range j.roster.in(j.cluster.ledger.cluster) {
		if c.failure.overlaps(&change) && !c.is(j.Member) && !c.failure.Over(ctx, c.Member) {
			return errHeldBack(j.Target, c.Target)
		}
	}

	for _, path := range j.cluster.ledger.others(victimEntry, j.key()) {
		var v victim

		if content, err := os.ReadFile(path); err != nil || json.Unmarshal(content, &v) != nil || v.Digest != change.Digest {
			continue
		}

		if !v.Over(ctx, Member{Target: v.Target, Credentials: j.Credentials}) {
			held := errHeldBack(j.Target, v.Target)

			return held.WithMend(held.Mend + "; if that machine is gone for good, delete " + path)
		}

		_ = os.Remove(path) // At worst it is looked at again.
	}

	return nil
}

func errHeldBack(target, victim node.Target) *node.Error {
	return node.Errorf(target, "this change is held back, because node %s has not come back from it", victim).
		WithMend("take the change back or correct it, or bring that node back")
}
