package talostest

import (
	"bytes"
	"cmp"
	"encoding/base64"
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

var (
	disruptionBudgets = apiResource{"policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", true}
	customDefinitions = apiResource{"apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", false}
)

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
	disruptionBudgets,
	{"rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles", false},
	{"rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "clusterrolebindings", false},
	{"rbac.authorization.k8s.io/v1", "Role", "roles", true},
	{"rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings", true},
	{"storage.k8s.io/v1", "StorageClass", "storageclasses", false},
	customDefinitions,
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

// objectStore holds the objects of the modelled Kubernetes by URL path. A stored object never changes.
type objectStore struct {
	items    map[string]object
	revision uint64
	// restored is the revision of the snapshot that the store came from. A restore begins a new raft log.
	restored uint64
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
	encodeStringData(item)
	s.items[key] = item

	return item
}

// encodeStringData moves a Secret's stringData, which is only ever written, into its data.
func encodeStringData(item object) {
	plain, _ := item["stringData"].(object)
	if item["kind"] != "Secret" || plain == nil {
		return
	}

	data, _ := item["data"].(object)
	encoded := object{}
	maps.Copy(encoded, data)

	for key := range plain {
		encoded[key] = base64.StdEncoding.EncodeToString([]byte(stringAt(plain, key)))
	}

	item["data"] = encoded
	delete(item, "stringData")
}

// resources returns the built-in kinds, and those that stored definitions add.
func (s *objectStore) resources() []apiResource {
	resources := slices.Clone(builtinResources)

	for _, definition := range s.list(customDefinitions, "") {
		spec, _ := definition["spec"].(object)
		versions, _ := spec["versions"].([]any)

		for _, entry := range versions {
			version, _ := entry.(object)
			resources = append(resources, apiResource{
				groupVersion: stringAt(spec, "group") + "/" + stringAt(version, "name"),
				kind:         stringAt(spec, "names", "kind"),
				plural:       stringAt(spec, "names", "plural"),
				namespaced:   stringAt(spec, "scope") == "Namespaced",
			})
		}
	}

	return resources
}

// createIfMissing passes over objects of an unknown kind.
func (s *objectStore) createIfMissing(item object) {
	name := stringAt(item, "metadata", "name")

	for _, r := range s.resources() {
		key := r.collection(stringAt(item, "metadata", "namespace")) + "/" + name

		if r.groupVersion == stringAt(item, "apiVersion") && r.kind == stringAt(item, "kind") && name != "" && s.items[key] == nil {
			s.put(key, item)
		}
	}
}

// changedSince returns the objects written after a revision, without the metadata that an API server owns.
func (s *objectStore) changedSince(revision uint64) map[string]object {
	changed := map[string]object{}

	for key, item := range s.items {
		if version, _ := strconv.ParseUint(stringAt(item, "metadata", "resourceVersion"), 10, 64); version <= revision {
			continue
		}

		metadata, _ := item["metadata"].(object)
		item, metadata = maps.Clone(item), maps.Clone(metadata)

		for _, field := range []string{"uid", "creationTimestamp", "resourceVersion"} {
			delete(metadata, field)
		}

		item["metadata"], changed[key] = metadata, item
	}

	return changed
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
	prefix := apiPrefix(r.groupVersion) + "/"
	if namespace != "" {
		prefix = r.collection(namespace) + "/"
	}

	var keys []string

	for key, item := range s.items {
		if strings.HasPrefix(key, prefix) && item["kind"] == r.kind {
			keys = append(keys, key)
		}
	}

	items := make([]object, len(keys))

	for i, key := range slices.Sorted(slices.Values(keys)) {
		items[i] = s.items[key]
	}

	return items
}

// savedObjects is what a snapshot holds of a store.
type savedObjects struct {
	Items               map[string]object
	Revision, RaftIndex uint64
}

func (s *objectStore) dump() ([]byte, error) {
	s.revision++ // A live cluster renews leases all the time, so no two snapshots are alike.

	return json.Marshal(savedObjects{Items: s.items, Revision: s.revision, RaftIndex: s.revision - s.restored})
}

func (s *objectStore) restore(snapshot []byte, skipHashCheck bool) error {
	objects, err := decodeSnapshot(snapshot, skipHashCheck)
	if err != nil || len(objects) == 0 {
		return err
	}

	var saved savedObjects
	if err := json.NewDecoder(bytes.NewReader(objects)).Decode(&saved); err != nil {
		return err
	}

	s.items, s.revision, s.restored = saved.Items, saved.Revision, saved.Revision

	return nil
}
