package talostest

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"
)

// kubelet is the kubelet of one boot.
type kubelet struct {
	spec    kubeletSpec
	config  *machineConfig // the one that it started from; nil before the first start
	started time.Time

	outdated, restarting, failed bool
	ready                        bool
}

// kubeletSpec is all that restarts a kubelet when it changes.
type kubeletSpec struct {
	config   digest
	hostname string
	address  netip.Addr
}

func (k *kubelet) running() bool { return k.config != nil && !k.restarting && !k.failed }

func (k *kubelet) service() service {
	switch {
	case k.running():
		return healthyService("kubelet")
	case k.failed && !k.restarting:
		return service{id: "kubelet", state: serviceWaiting, message: "Error running Containerd(kubelet), going to restart forever"}
	default:
		return service{id: "kubelet", state: servicePreparing, message: "Running pre state"}
	}
}

// registration is what a kubelet has told Kubernetes about its node.
type registration struct {
	cluster             *etcdCluster
	name, image, talos  string
	address             netip.Addr
	controlPlane, ready bool
	signer              *machineConfig // that issued the certificate with which it did
}

// servingClusters gives the control planes whose API servers answer.
func (nw *Network) servingClusters() (serving []*Node) {
	for _, cluster := range nw.clusters {
		first := len(serving)

		for _, member := range cluster.members {
			n := member.node
			if n == nil || !n.apiServerReady() {
				continue
			}

			if !slices.ContainsFunc(serving, func(earlier *Node) bool { return earlier.active.clusterCA == n.active.clusterCA }) {
				cluster.createManifests(n)
			}

			serving = append(serving, n)
		}

		if len(serving) > first {
			cluster.objects.publishRootCA(serving[len(serving)-1])
		}
	}

	return serving
}

// InstallCNI lets nodes become Ready although their config's CNI is "none".
func (nw *Network) InstallCNI() { nw.update(func() { nw.cniAdded = true }) }

func (n *Node) reconcileKubelet(serving []*Node) {
	next := n.registration
	next.ready = false

	if b := n.boot; b != nil && b.servicesUp {
		if b.kubelet.failed {
			b.kubelet.ready = false
		}

		if via := n.connectKubelet(serving); via != nil {
			b.kubelet.ready = (!via.active.withoutCNI || n.network.cniAdded) && !n.faults[NodeNotReady]
			next = registration{
				cluster: via.member.cluster, name: b.kubelet.spec.hostname, address: b.kubelet.spec.address, image: b.kubelet.config.kubeletImage,
				talos: n.release.tag(), controlPlane: n.controlPlane(), ready: b.kubelet.ready, signer: next.signer,
			}

			if next.signer == nil || next.signer.clusterCA != n.kubeletIssuer {
				next.signer = via.boot.pods.all[apiServerPod].config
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
		if first, _ := addresses[0].(object); first["address"] != r.address.String() {
			return nil
		}
	}

	return item
}

// reconcileKubeletService follows the config in two steps: the old kubelet stays healthy for PodDelay, then none runs for a moment.
func (n *Node) reconcileKubeletService() {
	b, k := n.boot, &n.boot.kubelet
	if !b.servicesUp {
		return
	}

	wanted := kubeletSpec{config: n.active.kubeletSpec, hostname: n.hostname(), address: n.kubeletAddress()}

	switch {
	case k.config == nil:
		k.spec, k.config, k.started, k.failed = wanted, n.active, time.Now(), n.badConfigs.kubeletFails.holds(n.active)
	case k.outdated:
	case k.spec != wanted:
		k.outdated = true

		n.network.after(b.ctx, n.podDelay, func() {
			k.restarting = true

			n.network.after(b.ctx, n.pause, func() { *k = kubelet{ready: k.ready} })
		})
	case k.failed && !n.badConfigs.kubeletFails.holds(n.active):
		k.config, k.started, k.failed = n.active, time.Now(), false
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
			"addresses":  []any{object{"type": "InternalIP", "address": r.address.String()}, object{"type": "Hostname", "address": r.name}},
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
	settings := n.active.provider.Machine().Kubelet()
	args := []string{"--hostname-override=" + n.hostname(), "--node-ip=" + n.kubeletAddress().String()}

	for name, values := range settings.ExtraArgs() {
		args = append(args, "--"+name+"="+strings.Join(values, ","))
	}

	slices.Sort(args)

	config := object{"kind": "KubeletConfiguration", "clusterDomain": n.active.provider.Cluster().Network().DNSDomain()}
	maps.Copy(config, settings.ExtraConfig())

	*r.TypedSpec() = k8s.KubeletSpecSpec{
		Image:            n.active.kubeletImage,
		Args:             args,
		ExtraMounts:      settings.ExtraMounts(),
		ExpectedNodename: n.hostname(),
		Config:           config,
	}

	return []resource.Resource{r}
}

func (n *Node) nodeIPResources() []resource.Resource {
	if !n.configured() {
		return nil
	}

	r := k8s.NewNodeIP(k8s.NamespaceName, k8s.KubeletID)
	r.TypedSpec().Addresses = []netip.Addr{n.kubeletAddress()}

	return []resource.Resource{r}
}
