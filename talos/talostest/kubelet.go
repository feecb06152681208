package talostest

import (
	"time"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"
)

// kubelet is the kubelet of one boot.
type kubelet struct {
	image      string
	started    time.Time
	restarting bool
	ready      bool
}

// registration is what a kubelet has told Kubernetes about its node.
type registration struct {
	cluster                     *etcdCluster
	name, address, image, talos string
	controlPlane, ready         bool
}

// servingClusters maps each Kubernetes CA to a control plane whose API server answers.
func (nw *Network) servingClusters() map[authority]*Node {
	serving := map[authority]*Node{}

	for _, cluster := range nw.clusters {
		for _, member := range cluster.members {
			if n := member.node; n != nil && n.apiServerReady() && serving[n.active.clusterCA] == nil {
				serving[n.active.clusterCA] = n
				cluster.createManifests(n.active)
			}
		}
	}

	return serving
}

// InstallCNI lets nodes become Ready although their config's CNI is "none".
func (nw *Network) InstallCNI() { nw.update(func() { nw.cniAdded = true }) }

func (n *Node) reconcileKubelet(serving map[authority]*Node) {
	next := n.registration
	next.ready = false

	if b := n.boot; b != nil && b.servicesUp {
		n.followKubeletImage()

		if via := serving[n.active.clusterCA]; via != nil && !n.isolated {
			b.kubelet.ready = (!via.active.withoutCNI || n.network.cniAdded) && !n.faults[NodeNotReady]
			next = registration{
				cluster: via.member.cluster, name: n.hostname(), address: n.Address(), image: b.kubelet.image,
				talos: n.release.tag(), controlPlane: n.controlPlane(), ready: b.kubelet.ready,
			}
		} else {
			next.ready = b.kubelet.ready && !n.isolated
		}
	}

	if next != n.registration {
		n.registration = next

		if n.boot != nil || next.stored() != nil {
			next.cluster.objects.register(next)
		}
	}
}

// stored returns the Node object, or nil if there is none or another machine has taken over its name.
func (r registration) stored() object {
	if r.cluster == nil {
		return nil
	}

	item := r.cluster.objects.items["/api/v1/nodes/"+r.name]
	status, _ := item["status"].(object)

	if addresses, _ := status["addresses"].([]any); len(addresses) > 0 {
		if first, _ := addresses[0].(object); first["address"] != r.address {
			return nil
		}
	}

	return item
}

func (n *Node) followKubeletImage() {
	switch k := &n.boot.kubelet; {
	case k.image == "":
		k.image, k.started = n.active.kubeletImage, time.Now()
	case k.image != n.active.kubeletImage && !k.restarting:
		k.restarting = true

		n.network.after(n.boot.ctx, n.pause, func() { k.image, k.restarting = "", false })
	}
}

// object returns the parts of the Kubernetes Node that its kubelet owns.
func (r registration) object() object {
	labels := object{"kubernetes.io/hostname": r.name, "kubernetes.io/os": "linux"}
	if r.controlPlane {
		labels["node-role.kubernetes.io/control-plane"] = ""
	}

	return object{
		"apiVersion": "v1",
		"kind":       "Node",
		"metadata":   object{"name": r.name, "labels": labels},
		"status": object{
			"addresses":  []any{object{"type": "InternalIP", "address": r.address}, object{"type": "Hostname", "address": r.name}},
			"conditions": []any{condition("Ready", r.ready)},
			"nodeInfo":   object{"kubeletVersion": imageTag(r.image), "osImage": "Talos (" + r.talos + ")"},
		},
	}
}

func (n *Node) nodenameResources() []resource.Resource {
	if !n.configured() {
		return nil
	}

	r := k8s.NewNodename(k8s.NamespaceName, k8s.NodenameID)
	r.TypedSpec().Nodename = n.hostname()

	return []resource.Resource{r}
}

func (n *Node) kubeletSpecResources() []resource.Resource {
	if !n.configured() {
		return nil
	}

	r := k8s.NewKubeletSpec(k8s.NamespaceName, k8s.KubeletID)
	*r.TypedSpec() = k8s.KubeletSpecSpec{
		Image:            n.active.kubeletImage,
		Args:             []string{"--hostname-override=" + n.hostname()},
		ExpectedNodename: n.hostname(),
		Config:           object{"kind": "KubeletConfiguration"},
	}

	return []resource.Resource{r}
}
