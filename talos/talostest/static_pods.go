package talostest

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"time"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"
)

// podImages are the images of the pods in podNames.
type podImages [3]string

var podNames = [3]string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"}

const (
	apiServerPod = iota
	controllerManagerPod
	schedulerPod
)

// staticPod is one pod of the control plane, from the moment that the kubelet creates it.
type staticPod struct {
	ctx    context.Context
	cancel context.CancelFunc

	spec     digest
	address  netip.Addr
	config   *machineConfig // the last one that gave spec
	created  time.Time
	outdated bool

	containerID string
	started     time.Time
	restarts    int
	state       containerState
}

type containerState int

const (
	containerFailing containerState = iota // it never gets ready, and starts once it can
	containerRunning
	containerDoomed  // it shows as Ready, and is about to crash
	containerCrashed // it waits for its restart
)

// staticPods is the Kubernetes control plane of one boot.
type staticPods struct {
	all      [3]*staticPod
	endpoint string // the API server's host:port, while it serves
}

func (p *staticPods) exist() bool { return p.all[apiServerPod] != nil }

func (p *staticPods) remove(i int) {
	if p.all[i] != nil {
		p.all[i].cancel()
	}

	p.all[i] = nil

	if i == apiServerPod {
		p.endpoint = ""
	}
}

func (p *staticPods) stop() {
	for i := range p.all {
		p.remove(i)
	}
}

func (n *Node) apiServerReady() bool {
	return n.boot != nil && n.boot.pods.endpoint != "" && n.etcdHealthy()
}

// apiServerLooksReady is what the kubelet reports. The pod has no probe, so one that is about to crash is Ready too.
func (n *Node) apiServerLooksReady() bool {
	return n.apiServerReady() || n.boot.pods.exist() && n.boot.pods.all[apiServerPod].state == containerDoomed
}

func (n *Node) reconcileStaticPods() {
	b := n.boot

	switch {
	case !n.controlPlane() || n.member == nil || b.stopping:
		b.pods.stop()
	case b.kubelet.running() && (b.pods.exist() || n.etcdHealthy()):
		for i := range b.pods.all {
			n.reconcilePod(i)
		}
	}
}

// reconcilePod follows the config in two steps: the old pod stays ready for PodDelay,
// then the new one exists for a moment before it is ready.
func (n *Node) reconcilePod(i int) {
	pods := &n.boot.pods
	pod := pods.all[i]

	switch {
	case pod == nil:
		n.createPod(i)
	case pod.spec == n.active.podSpecs[i] && pod.address == n.address:
		pod.config = n.active

		if pod.state == containerFailing {
			n.startContainer(i, pod)
		}
	case !pod.outdated:
		pod.outdated = true

		n.network.after(pod.ctx, n.podDelay, func() {
			pod.outdated = false

			// Talos numbers each version of a pod, so a change that was taken back replaces it too.
			if n.controlPlane() && n.member != nil && !n.boot.kubelet.failed {
				pods.remove(i)
				n.createPod(i)
			}
		})
	}
}

func (n *Node) createPod(i int) {
	pod := &staticPod{spec: n.active.podSpecs[i], address: n.address, config: n.active, created: time.Now()}
	pod.ctx, pod.cancel = context.WithCancel(n.boot.ctx)
	n.boot.pods.all[i] = pod

	pod.newContainer()
	n.startContainer(i, pod)
}

func (n *Node) startContainer(i int, pod *staticPod) {
	switch {
	case i == apiServerPod:
		n.startAPIServer(pod)
	case i == controllerManagerPod && (n.faults[ControllerManagerFails] || n.badConfigs.controllerManagerFails.holds(pod.config)),
		i == schedulerPod && n.faults[SchedulerFails]:
		pod.state = containerFailing
	default:
		pod.state = containerRunning
	}
}

// unreadyPod names the first pod that the kubelet reports as not Ready, or is "".
func (n *Node) unreadyPod() string {
	for i, pod := range n.boot.pods.all {
		if pod != nil && !n.podLooksReady(i) {
			return podNames[i]
		}
	}

	return ""
}

// podLooksReady has the other two pods wait for the node's API server.
func (n *Node) podLooksReady(i int) bool {
	return n.apiServerLooksReady() && n.boot.pods.all[i].state != containerFailing
}

func (p *staticPod) newContainer() {
	p.containerID, p.started = fmt.Sprintf("containerd://%x", sha256.Sum256([]byte(rand.Text()))), time.Now()
}

func (n *Node) startAPIServer(pod *staticPod) {
	switch {
	case n.faults[APIServerFails] || n.badConfigs.apiServerFails.holds(pod.config):
		pod.state = containerFailing
	case n.faults[APIServerCrashLoops] || n.badConfigs.apiServerCrashLoops.holds(pod.config):
		n.crashLater(pod)
	default:
		n.serveKubernetes(pod)
	}
}

func (n *Node) crashLater(pod *staticPod) {
	pod.state = containerDoomed

	n.network.later(pod.ctx, n.crashTime, func() {
		pod.state = containerCrashed

		n.network.later(pod.ctx, n.pause, func() {
			pod.restarts++
			pod.newContainer()
			n.startAPIServer(pod)
		})
	})
}

func (n *Node) serveKubernetes(pod *staticPod) {
	pod.state = containerRunning
	launch := apiServerLaunch{node: n, cluster: n.member.cluster, config: pod.config, etcdAddress: n.etcdAddress()}

	var endpoint string

	n.network.step(pod.ctx, func() (err error) {
		endpoint, err = n.launchAPIServer(pod.ctx, launch)

		return err
	}, func(err error) {
		if err != nil {
			n.network.options.logf("talostest: kube-apiserver on %s: %v", n.address, err)

			return
		}

		n.boot.pods.endpoint = endpoint
		n.apiServerVersion, n.servedKubernetes = imageVersion(launch.config.podImages[apiServerPod]), true
	})
}

// APIServerVersion is the version of the last kube-apiserver that became ready on the node, such as "1.36.3", or "".
func (n *Node) APIServerVersion() string {
	return read(n.network, func() string {
		if n.apiServerVersion == nil {
			return ""
		}

		return n.apiServerVersion.String()
	})
}

func (n *Node) staticPodResources() (resources []resource.Resource) {
	for i, pod := range n.boot.pods.all {
		if pod == nil {
			continue
		}

		ready := n.podLooksReady(i)

		state := object{"running": object{"startedAt": kubernetesTime(pod.started)}}
		if pod.state == containerCrashed {
			state = object{"waiting": object{"reason": "CrashLoopBackOff"}}
		}

		r := k8s.NewStaticPodStatus(k8s.NamespaceName, "kube-system/"+podNames[i]+"-"+n.hostname())
		r.TypedSpec().PodStatus = object{
			"phase":      "Running",
			"hostIP":     n.kubeletAddress().String(),
			"startTime":  kubernetesTime(pod.created),
			"conditions": []any{condition("Initialized", true), condition("Ready", ready), condition("ContainersReady", ready)},
			"containerStatuses": []any{object{
				"name": podNames[i], "image": pod.config.podImages[i], "containerID": pod.containerID, "restartCount": pod.restarts,
				"ready": ready, "started": pod.state != containerCrashed, "state": state,
			}},
		}
		resources = append(resources, r)
	}

	return resources
}

func kubernetesTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func condition(name string, holds bool) object {
	if holds {
		return object{"type": name, "status": "True"}
	}

	return object{"type": name, "status": "False"}
}
