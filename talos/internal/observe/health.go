package observe

import (
	"context"
	"fmt"
	"slices"
	"time"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/safety"
)

// Health is how one node is.
type Health struct {
	safety.Node
	Status  node.Status
	Kubelet node.Service
	// Etcd and Pods are those of a control plane.
	Etcd Etcd
	Pods node.Pods
}

// StatusIfUp gives a retryable error for a node that is on its way down, as the old boot keeps answering while it stops.
func StatusIfUp(ctx context.Context, c *node.Client) (node.Status, error) {
	status, err := c.Status(ctx)
	if err == nil && !status.Up() {
		err = node.Pending(c.Target(), "in stage %q", status.Stage)
	}
	return status, err
}

// Health reads a node. Its error is for one that cannot say how it is.
func (c *Cluster) Health(ctx context.Context, client *node.Client, controlPlane bool) (h Health, err error) {
	h.ControlPlane, h.Addresses = controlPlane, spell(client.Target().Node)

	if h.Status, err = StatusIfUp(ctx, client); err != nil {
		return h, err
	}
	if h.NodeID, err = client.Identity(ctx); node.Ignore(err, node.NotFound, node.Unsupported) != nil {
		return h, err
	}
	h.Hostname, _ = client.KubernetesName(ctx) // Early in a boot it has none.
	c.NoteHostname(client.Target(), h.Hostname)

	if h.Kubelet, err = client.Service(ctx, "kubelet"); err != nil {
		return h, err
	}
	if !h.Kubelet.Running() || !h.Kubelet.Healthy {
		h.Faults[safety.Kubelet] = fmt.Sprintf("without a healthy kubelet, which is %s (%s)", h.Kubelet, h.Kubelet.LastEvent)
	}
	if slices.Contains(h.Status.Unmet, "nodeReady") {
		h.Faults[safety.Readiness] = notReady
	}

	if controlPlane {
		err = c.readControlPlane(ctx, client, &h)
	}
	return h, err
}

const notReady = "not Ready in Kubernetes"

func (c *Cluster) readControlPlane(ctx context.Context, client *node.Client, h *Health) (err error) {
	if err = h.setEtcd(ReadEtcd(ctx, client)); err != nil {
		return err
	}

	if h.Pods, err = client.Pods(ctx); err != nil {
		return node.Ignore(err, node.Unsupported)
	}
	if !h.Pods.APIServer.Ready {
		h.Faults[safety.APIServer] = "without a ready API server"
	}
	// These two can be turned off.
	if pod := h.Pods.ControllerManager; pod.Exists && !pod.Ready {
		h.Faults[safety.ControllerManager] = "without a ready controller manager"
	}
	if pod := h.Pods.Scheduler; pod.Exists && !pod.Ready {
		h.Faults[safety.Scheduler] = "without a ready scheduler"
	}

	// The API server has no probe, so one in a crash loop is ready at each start.
	since, _ := c.podsSince.LoadOrStore(h.Pods, time.Now())
	h.Settling = h.Pods.APIServer.Ready && time.Since(since.(time.Time)) < c.Stable || //nolint:forcetypeassert // Stored above.
		h.Etcd.Votes() && !h.Etcd.Service.Healthy

	return nil
}

func (h *Health) setEtcd(e Etcd, err error) error {
	if h.Etcd = e; err != nil {
		return err
	}

	h.Faults[safety.Etcd], h.Seat = e.fault(), safety.NoSeat
	if e.State != Outside {
		h.Seat = seatOf(e.Own)
	}
	return nil
}

func seatOf(member node.EtcdMember) safety.Seat {
	if member.Learner {
		return safety.Learner
	}
	return safety.Voter
}

// ready reports whether Talos has seen its own Node Ready.
func (h Health) ready() bool {
	return h.Status.Running() && h.Hostname != "" && h.Faults[safety.Readiness] == ""
}
