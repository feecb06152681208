package rollout

import (
	"testing"
	"time"
)

// NewQuickCoordinator has fixed waits that suit simulated nodes, and a ledger of its own.
func NewQuickCoordinator(t testing.TB, maxUnavailable int) *Coordinator {
	c := NewCoordinator(maxUnavailable)
	c.pace.network, c.pace.fallback, c.pace.silence = 100*time.Millisecond, time.Second, time.Second
	c.pace.stable, c.pace.kubelet, c.pace.join = time.Second, 2*time.Second, 10*time.Second
	c.ShareFolder(t.TempDir())

	return c
}

// ShareFolder puts the ledger there. "" stands for a machine with no writable folder.
func (c *Coordinator) ShareFolder(folder string) { c.folder = func() string { return folder } }
