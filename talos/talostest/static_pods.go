package talostest

import (
	"context"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"
)

// podImages are the images of the pods in podNames.
type podImages [3]string

var podNames = [3]string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"}

// staticPods is the Kubernetes control plane of one boot.
type staticPods struct {
	images     podImages
	replacing  bool
	up         bool
	endpoint   string             // the API server's host:port, once it is up
	cancel     context.CancelFunc // stops the API server; nil if none was started
	generation int
}

func (p *staticPods) exist() bool { return p.images != podImages{} }

func (p *staticPods) stop() {
	if p.cancel != nil {
		p.cancel()
	}

	*p = staticPods{generation: p.generation + 1}
}

func (n *Node) apiServerReady() bool { return n.boot != nil && n.boot.pods.up && n.etcdHealthy() }

// reconcileStaticPods follows the config in two steps: the old pods stay ready
// for a moment, then the new ones exist for a moment before they are ready.
func (n *Node) reconcileStaticPods() {
	b, p := n.boot, &n.boot.pods

	switch {
	case !n.controlPlane() || n.member == nil || b.stopping:
		if p.exist() {
			p.stop()
		}
	case p.replacing:
	case !p.exist():
		if n.etcdHealthy() {
			p.images = n.active.podImages
			n.startAPIServer()
		}
	case p.images != n.active.podImages:
		generation := p.generation
		p.replacing = true

		n.network.after(b.ctx, n.pause, func() {
			if p.generation == generation {
				p.stop()
			}
		})
	case p.cancel == nil:
		n.startAPIServer()
	}
}

func (n *Node) startAPIServer() {
	if n.faults[APIServerFails] {
		return
	}

	p := &n.boot.pods
	ctx, cancel := context.WithCancel(n.boot.ctx)
	p.cancel = cancel

	launch := apiServerLaunch{node: n, cluster: n.member.cluster, config: n.active}

	var endpoint string

	n.network.step(ctx, func() (err error) {
		endpoint, err = n.launchAPIServer(ctx, launch)

		return err
	}, func(err error) {
		if err != nil {
			n.network.options.logf("talostest: kube-apiserver on %s: %v", n.address, err)

			return
		}

		p.up, p.endpoint, n.apiServerVersion = true, endpoint, imageVersion(p.images[0])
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
	if !n.boot.pods.exist() {
		return nil
	}

	ready := n.apiServerReady()

	for i, name := range podNames {
		r := k8s.NewStaticPodStatus(k8s.NamespaceName, "kube-system/"+name+"-"+n.hostname())
		r.TypedSpec().PodStatus = object{
			"phase":      "Running",
			"hostIP":     n.Address(),
			"conditions": []any{condition("Initialized", true), condition("Ready", ready), condition("ContainersReady", ready)},
			"containerStatuses": []any{object{
				"name": name, "image": n.boot.pods.images[i], "ready": ready, "started": true, "state": object{"running": object{}},
			}},
		}
		resources = append(resources, r)
	}

	return resources
}

func condition(name string, holds bool) object {
	if holds {
		return object{"type": name, "status": "True"}
	}

	return object{"type": name, "status": "False"}
}
