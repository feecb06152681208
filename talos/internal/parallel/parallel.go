// Package parallel runs a function on the items of a list at once.
package parallel

import (
	"sync"

	"golang.org/x/sync/errgroup"
)

// limit bounds the connections that Map makes at once.
const limit = 256

// Map is for short questions, and gives the answers in the order of the items.
func Map[T, R any](items []T, do func(T) R) []R {
	var group errgroup.Group
	group.SetLimit(limit)

	results := make([]R, len(items))
	for i, item := range items {
		group.Go(func() error {
			results[i] = do(item)
			return nil
		})
	}
	_ = group.Wait() // No function gives an error.

	return results
}

// Each has no limit. It is for work that can wait for minutes, each on its own timeout.
func Each[T any](items []T, do func(T)) {
	var group sync.WaitGroup
	for _, item := range items {
		group.Go(func() { do(item) })
	}
	group.Wait()
}
