package talostest

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// object is a Kubernetes object, or a part of one, as decoded from JSON.
type object = map[string]any

func stringAt(item object, fields ...string) string {
	value, _, _ := unstructured.NestedString(item, fields...)

	return value
}

// apiResource is a kind of object that the modelled API server knows.
type apiResource struct {
	groupVersion, kind, plural string
	namespaced                 bool
}

var builtinResources = []apiResource{
	{"v1", "Namespace", "namespaces", false},
	{"v1", "Node", "nodes", false},
	{"v1", "Pod", "pods", true},
	{"v1", "Secret", "secrets", true},
	{"v1", "ConfigMap", "configmaps", true},
	{"v1", "Service", "services", true},
	{"v1", "ServiceAccount", "serviceaccounts", true},
	{"apps/v1", "DaemonSet", "daemonsets", true},
	{"apps/v1", "Deployment", "deployments", true},
	{"apps/v1", "ReplicaSet", "replicasets", true},
	{"apps/v1", "StatefulSet", "statefulsets", true},
	{"batch/v1", "Job", "jobs", true},
	{"policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", true},
	{"rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles", false},
	{"rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "clusterrolebindings", false},
	{"rbac.authorization.k8s.io/v1", "Role", "roles", true},
	{"rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings", true},
	{"storage.k8s.io/v1", "StorageClass", "storageclasses", false},
	{"apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", false},
}

func apiPrefix(groupVersion string) string {
	if groupVersion == "v1" {
		return "/api/v1"
	}

	return "/apis/" + groupVersion
}

// collection is the URL path of the resource's objects in a namespace.
func (r apiResource) collection(namespace string) string {
	if !r.namespaced {
		return path.Join(apiPrefix(r.groupVersion), r.plural)
	}

	return path.Join(apiPrefix(r.groupVersion), "namespaces", cmp.Or(namespace, "default"), r.plural)
}

// collectionOf is the URL path under which an object is created, if its kind is a built-in one.
func collectionOf(item object) (string, bool) {
	for _, r := range builtinResources {
		if r.groupVersion == stringAt(item, "apiVersion") && r.kind == stringAt(item, "kind") {
			return r.collection(stringAt(item, "metadata", "namespace")), true
		}
	}

	return "", false
}

// objectStore holds the objects of the modelled Kubernetes by URL path. A stored object never changes.
type objectStore struct {
	items    map[string]object
	revision uint64
}

func newObjectStore() *objectStore {
	s := &objectStore{items: map[string]object{}}

	for _, name := range []string{"default", "kube-node-lease", "kube-public", "kube-system"} {
		s.createIfMissing(object{"apiVersion": "v1", "kind": "Namespace", "metadata": object{"name": name}, "status": object{"phase": "Active"}})
	}

	return s
}

// put stores an object, and fills in the metadata that the API server owns.
func (s *objectStore) put(key string, item object) object {
	s.revision++

	metadata, _ := item["metadata"].(object)
	item, metadata = maps.Clone(item), maps.Clone(metadata)

	old := s.items[key]
	metadata["uid"] = cmp.Or(stringAt(old, "metadata", "uid"), newUUID())
	metadata["creationTimestamp"] = cmp.Or(stringAt(old, "metadata", "creationTimestamp"), time.Now().UTC().Format(time.RFC3339))
	metadata["resourceVersion"] = strconv.FormatUint(s.revision, 10)
	item["metadata"] = metadata
	s.items[key] = item

	return item
}

func (s *objectStore) createIfMissing(item object) {
	collection, known := collectionOf(item)
	name := stringAt(item, "metadata", "name")

	if key := collection + "/" + name; known && name != "" && s.items[key] == nil {
		s.put(key, item)
	}
}

// register records a kubelet's report, and keeps what others have set on the Node.
func (s *objectStore) register(r registration) {
	key, node := "/api/v1/nodes/"+r.name, r.object()

	if old := s.items[key]; old != nil {
		status := node["status"]
		node = maps.Clone(old)
		node["status"] = status
	}

	s.put(key, node)
}

// list returns a resource's objects in one namespace, or in all for "".
func (s *objectStore) list(r apiResource, namespace string) []object {
	items := []object{}

	for _, key := range slices.Sorted(maps.Keys(s.items)) {
		item := s.items[key]

		if strings.HasPrefix(key, apiPrefix(r.groupVersion)+"/") && stringAt(item, "kind") == r.kind &&
			(namespace == "" || strings.HasPrefix(key, r.collection(namespace)+"/")) {
			items = append(items, item)
		}
	}

	return items
}

func (s *objectStore) dump() ([]byte, error) { return json.Marshal(s.items) }

func (s *objectStore) restore(snapshot []byte, skipHashCheck bool) error {
	objects, err := decodeSnapshot(snapshot, skipHashCheck)
	if err != nil || len(objects) == 0 {
		return err
	}

	return json.Unmarshal(objects, &s.items)
}
