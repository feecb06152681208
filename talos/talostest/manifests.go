package talostest

import (
	"bytes"
	"strings"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// manifest is a named group of Kubernetes objects that a control plane creates.
type manifest struct {
	id      string
	objects []object
}

const userManifestPrefix = "99-"

// owner is the controller that renders the manifest.
func (m manifest) owner() resource.Owner {
	if strings.HasPrefix(m.id, userManifestPrefix) {
		return "k8s.ExtraManifestController"
	}

	return "k8s.ManifestController"
}

// AddManifest says what a URL in cluster.extraManifests holds. Call it before a config names that URL.
// Nodes fetch nothing, so the download of any other one never ends.
func (nw *Network) AddManifest(url, contents string) {
	nw.update(func() { nw.manifests[url] = contents })
}

// bootstrapManifests returns a few of Talos's own manifests, pared down, and the config's extra and inline ones.
func (n *Node) bootstrapManifests() []manifest {
	cluster := n.active.provider.Cluster()

	token := systemObject("v1", "Secret", "bootstrap-token-"+cluster.Token().ID())
	token["type"] = "bootstrap.kubernetes.io/token"
	token["stringData"] = object{
		"token-id": cluster.Token().ID(), "token-secret": cluster.Token().Secret(),
		"usage-bootstrap-authentication": "true", "auth-extra-groups": "system:bootstrappers:nodes",
	}

	manifests := []manifest{
		{"00-kubelet-bootstrapping-token", []object{token}},
		{"01-csr-node-bootstrap", []object{{
			"apiVersion": "rbac.authorization.k8s.io/v1",
			"kind":       "ClusterRoleBinding",
			"metadata":   object{"name": "system-bootstrap-node-bootstrapper"},
			"subjects":   []any{object{"apiGroup": "rbac.authorization.k8s.io", "kind": "Group", "name": "system:bootstrappers:nodes"}},
			"roleRef":    object{"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "system:node-bootstrapper"},
		}}},
	}

	if cluster.Proxy().Enabled() {
		manifests = append(manifests, manifest{"10-kube-proxy", workload("DaemonSet", "kube-proxy", "kube-proxy", cluster.Proxy().Image())})
	}

	if cluster.CoreDNS().Enabled() {
		manifests = append(manifests, manifest{"11-core-dns", workload("Deployment", "coredns", "kube-dns", cluster.CoreDNS().Image())})
	}

	for _, url := range cluster.ExtraManifestURLs() {
		if contents, ok := n.network.manifests[url]; ok {
			manifests = append(manifests, manifest{userManifestPrefix + url, decodeObjects(contents)})
		}
	}

	for _, inline := range cluster.InlineManifests() {
		manifests = append(manifests, manifest{userManifestPrefix + inline.Name(), decodeObjects(inline.Contents())})
	}

	return manifests
}

func systemObject(apiVersion, kind, name string) object {
	return object{"apiVersion": apiVersion, "kind": kind, "metadata": object{"name": name, "namespace": "kube-system"}}
}

func workload(kind, name, app, image string) []object {
	controller := systemObject("apps/v1", kind, name)
	controller["spec"] = object{
		"selector": object{"matchLabels": object{"k8s-app": app}},
		"template": object{
			"metadata": object{"labels": object{"k8s-app": app}},
			"spec":     object{"serviceAccountName": name, "containers": []any{object{"name": name, "image": image}}},
		},
	}

	return []object{controller, systemObject("v1", "ServiceAccount", name)}
}

// decodeObjects returns the objects in a YAML stream, up to the first that is broken.
func decodeObjects(text string) (objects []object) {
	for decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(text), bytes.MinRead); ; {
		var next object

		if decoder.Decode(&next) != nil {
			return objects
		}

		if len(next) > 0 {
			objects = append(objects, next)
		}
	}
}

// createManifests adds the objects that are missing. Like Talos, it never updates one.
func (c *etcdCluster) createManifests(n *Node) {
	if c.manifestsOf == n.active {
		return
	}

	c.manifestsOf = n.active

	for _, m := range n.bootstrapManifests() {
		for _, item := range m.objects {
			c.objects.createIfMissing(item)
		}
	}
}

func (n *Node) manifestResources() (resources []resource.Resource) {
	if !n.controlPlane() {
		return nil
	}

	for _, m := range n.bootstrapManifests() {
		r := k8s.NewManifest(k8s.ControlPlaneNamespaceName, m.id)
		_ = r.Metadata().SetOwner(m.owner()) // a new resource has none

		for _, item := range m.objects {
			r.TypedSpec().Items = append(r.TypedSpec().Items, k8s.SingleManifest{Object: item})
		}

		resources = append(resources, r)
	}

	return resources
}
