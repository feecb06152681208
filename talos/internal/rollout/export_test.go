package rollout

import "time"

// NewQuickCoordinator has fixed waits that suit simulated nodes.
func NewQuickCoordinator(maxUnavailable int) *Coordinator {
	c := NewCoordinator(maxUnavailable)
	c.pace.network, c.pace.fallback, c.pace.silence = 100*time.Millisecond, time.Second, time.Second

	return c
}
