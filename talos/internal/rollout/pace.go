package rollout

import (
	"time"

	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/safety"
)

// Pace holds the fixed waits of a rollout. No timeout shortens one.
type Pace struct {
	Siblings  time.Duration // for resources that Terraform starts together to show up
	Evidence  time.Duration // for a node to show that a call whose reply was lost did arrive
	Network   time.Duration // for a change to cut a node off
	Fallback  time.Duration // in maintenance mode again, after which a first install has failed
	Silence   time.Duration // of silence, after which a node that need not return counts as gone
	PodStatus time.Duration // for Talos to report a restarted pod: the kubelet polls every 20 seconds, and Talos every 15
	Stable    time.Duration // for a restarted API server to show that it stays up: longer than one such report
	Kubelet   time.Duration // for a kubelet to show that it restarts
	Join      time.Duration // for a control plane to join etcd and get its vote
	Install   time.Duration // for a worker that has never answered to install, where a control plane could sign for it
}

// RealPace suits real machines.
func RealPace() Pace {
	return Pace{
		Siblings: time.Second, Evidence: 2 * time.Second, Network: 3 * time.Second,
		Fallback: 5 * time.Second, Silence: 10 * time.Second, PodStatus: 45 * time.Second,
		Stable: 20 * time.Second, Kubelet: 5 * time.Second, Join: 5 * time.Minute, Install: 3 * time.Minute,
	}
}

// QuickPace suits simulated nodes with their default timings.
func QuickPace() Pace {
	return Pace{
		Siblings: time.Second, Evidence: time.Second, Network: 100 * time.Millisecond,
		Fallback: time.Second, Silence: time.Second, PodStatus: 2500 * time.Millisecond,
		Stable: 600 * time.Millisecond, Kubelet: 2 * time.Second, Join: 6 * time.Second, Install: 20 * time.Second,
	}
}

// restart is how long the effect can take to restart something on the node.
func (p Pace) restart(h observe.Health, effect safety.Effect) time.Duration {
	switch {
	case !effect.RestartsKubernetes():
		return 0
	case h.Pods.APIServer.Ready:
		return p.PodStatus
	default:
		return p.Kubelet
	}
}

// watch is the longest of the fixed waits that follow the effect.
func (p Pace) watch(h observe.Health, effect safety.Effect) time.Duration {
	if h.Pods.APIServer.Ready && !effect.Leaves {
		return max(p.Stable, p.restart(h, effect))
	}
	return p.restart(h, effect)
}
