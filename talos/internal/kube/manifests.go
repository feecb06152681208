package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/csaupgrade"
)

// Talos and talosctl apply manifests under these names. Sharing them lets either take over from the other.
const (
	talosManager        = "talos"
	inventoryName       = "talos-bootstrap-manifests-inventory"
	inventoryAnnotation = "config.k8s.io/owning-inventory"
)

var (
	talosManagers = []string{talosManager, "talosctl"}

	// ownerMarks are the labels and annotations by which other tools claim an object.
	ownerMarks = []string{
		"meta.helm.sh/release-name",
		"argocd.argoproj.io/tracking-id",
		"argocd.argoproj.io/instance",
		"kustomize.toolkit.fluxcd.io/name",
	}
)

type liveObject struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
}

type configMap struct {
	Data map[string]string `json:"data"`
}

// manifestSync is one run of SyncManifests.
type manifestSync struct {
	*Client

	overwrite bool // what others have set
	inventory map[string]string
	kinds     map[string][]metav1.APIResource
	defined   map[string]bool // the kinds of the CustomResourceDefinitions that this run has applied
	skipped   []string
}

// SyncManifests brings the objects, a control plane's bootstrap manifests, up to date by
// server-side apply, as talosctl upgrade-k8s does. Unlike it, it deletes nothing, and keeps
// what users did on purpose: an object that they removed or handed to Helm, Argo CD or Flux,
// a replica count that they changed, and ConfigMap entries that they edited.
//
// It retries until ctx ends. An object that is refused does not stop the rest.
func (c *Client) SyncManifests(ctx context.Context, objects []json.RawMessage) error {
	return (&manifestSync{Client: c}).syncAll(ctx, objects)
}

func (s *manifestSync) syncAll(ctx context.Context, objects []json.RawMessage) error {
	s.kinds, s.defined = map[string][]metav1.APIResource{}, map[string]bool{}
	manifests := make([]*unstructured.Unstructured, len(objects))

	for i, raw := range objects {
		manifests[i] = &unstructured.Unstructured{}
		// The decoder's error would quote the object.
		if manifests[i].UnmarshalJSON(raw) != nil || manifests[i].GetName() == "" || manifests[i].GetAPIVersion() == "" {
			return fmt.Errorf("manifest %d is not a Kubernetes object with an apiVersion, a kind and a name", i+1)
		}
	}

	slices.SortStableFunc(manifests, func(a, b *unstructured.Unstructured) int { return stage(a) - stage(b) })

	if err := persist(ctx, func() error { return s.readInventory(ctx) }); err != nil {
		return fmt.Errorf("syncing manifests with %s: %w", s.host, err)
	}

	var failures []error

	for _, manifest := range manifests {
		if err := persist(ctx, func() error { return withoutValues(s.sync(ctx, manifest.DeepCopy())) }); err != nil {
			failures = append(failures, fmt.Errorf("syncing %s: %w", describe(manifest), err))

			if ctx.Err() != nil {
				break
			}
		}
	}

	return errors.Join(failures...)
}

func describe(manifest *unstructured.Unstructured) string {
	return manifest.GetKind() + " " + strings.TrimPrefix(manifest.GetNamespace()+"/"+manifest.GetName(), "/")
}

// stage puts first what other objects need, and last the workloads that restart on a change.
func stage(manifest *unstructured.Unstructured) int {
	switch kind := manifest.GetKind(); {
	case kind == "Namespace", kind == "CustomResourceDefinition":
		return 0
	case isWorkload(manifest):
		return 2
	default:
		return 1
	}
}

func isWorkload(manifest *unstructured.Unstructured) bool {
	return slices.Contains([]string{"DaemonSet", "Deployment", "StatefulSet"}, manifest.GetKind())
}

func (s *manifestSync) readInventory(ctx context.Context) error {
	inventory, err := fetch[configMap](ctx, s.request(http.MethodGet, "api/v1/namespaces/kube-system/configmaps", inventoryName))
	if apierrors.IsNotFound(err) {
		return nil // Talos keeps one from 1.13.
	}

	s.inventory = inventory.Data

	return err
}

func (s *manifestSync) sync(ctx context.Context, manifest *unstructured.Unstructured) error {
	kind, err := s.resolve(ctx, manifest)
	if err != nil {
		return err
	}

	if kind.Namespaced {
		manifest.SetNamespace(cmp.Or(manifest.GetNamespace(), metav1.NamespaceDefault))
	} else {
		manifest.SetNamespace("")
	}

	object := func(method string) *rest.Request {
		return s.request(method, groupPath(manifest.GetAPIVersion())).NamespaceIfScoped(manifest.GetNamespace(), kind.Namespaced).
			Resource(kind.Name).Name(manifest.GetName())
	}

	live, err := fetch[liveObject](ctx, object(http.MethodGet))

	switch {
	case apierrors.IsNotFound(err):
		if _, removed := s.inventory[inventoryKey(manifest)]; removed {
			s.skipped = append(s.skipped, describe(manifest)+" (it was deleted)")

			return nil
		}
	case err != nil:
		return err
	case claimedByAnother(live.Metadata, manifest):
		s.skipped = append(s.skipped, describe(manifest)+" (another tool manages it)")

		return nil
	}

	if !s.overwrite {
		dropUserSettings(manifest, live.Metadata.ManagedFields)
	}

	// Before 1.13 Talos created its objects outside server-side apply, which removes only fields that an apply has set.
	takeover, err := csaupgrade.UpgradeManagedFieldsPatch(&metav1.PartialObjectMetadata{ObjectMeta: live.Metadata}, sets.New(talosManagers...), talosManager)
	if takeover != nil {
		err = object(http.MethodPatch).SetHeader("Content-Type", string(types.JSONPatchType)).Body(takeover).Do(ctx).Error()
	}
	if err != nil {
		return err
	}

	annotations := manifest.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}

	annotations[inventoryAnnotation] = inventoryName
	manifest.SetAnnotations(annotations)

	body, err := manifest.MarshalJSON()
	if err != nil {
		return err
	}

	err = object(http.MethodPatch).SetHeader("Content-Type", string(types.ApplyPatchType)).
		Param("fieldManager", talosManager).Param("force", "true").Body(body).Do(ctx).Error()

	if apierrors.IsInvalid(err) && manifest.GetKind() == "Job" && live.Metadata.Name != "" {
		return refusal(http.StatusUnprocessableEntity, withoutValues(err).Error()+"; a Job cannot change once it exists, so rename it")
	}

	if err == nil && manifest.GetKind() == "CustomResourceDefinition" {
		defined, _, _ := unstructured.NestedString(manifest.Object, "spec", "names", "kind")
		s.defined[defined] = true
	}

	return err
}

// resolve finds the REST resource of the manifest's kind.
func (s *manifestSync) resolve(ctx context.Context, manifest *unstructured.Unstructured) (metav1.APIResource, error) {
	apiVersion := manifest.GetAPIVersion()

	if indexOfKind(s.kinds[apiVersion], manifest.GetKind()) < 0 {
		resources, err := s.resourcesOf(ctx, apiVersion)
		if err != nil {
			return metav1.APIResource{}, err
		}

		s.kinds[apiVersion] = resources
	}

	if i := indexOfKind(s.kinds[apiVersion], manifest.GetKind()); i >= 0 {
		return s.kinds[apiVersion][i], nil
	}

	// A kind is served a moment after it is defined.
	code := int32(http.StatusNotFound)
	if s.defined[manifest.GetKind()] {
		code = http.StatusServiceUnavailable
	}

	return metav1.APIResource{}, refusal(code, "the cluster does not serve this kind in "+manifest.GetAPIVersion())
}

func groupPath(apiVersion string) string {
	if !strings.Contains(apiVersion, "/") {
		return "api/" + apiVersion
	}

	return "apis/" + apiVersion
}

// inventoryKey spells an object as Talos's inventory does, where a name cannot hold RBAC's colons.
func inventoryKey(manifest *unstructured.Unstructured) string {
	name := strings.ReplaceAll(manifest.GetName(), ":", "__")

	return strings.Join([]string{manifest.GetNamespace(), name, manifest.GroupVersionKind().Group, manifest.GetKind()}, "_")
}

func claimedByAnother(live metav1.ObjectMeta, manifest *unstructured.Unstructured) bool {
	if owner := live.Annotations[inventoryAnnotation]; owner != "" && owner != inventoryName {
		return true
	}

	return slices.ContainsFunc(ownerMarks, func(mark string) bool {
		return live.Annotations[mark] != "" && manifest.GetAnnotations()[mark] == "" ||
			live.Labels[mark] != "" && manifest.GetLabels()[mark] == ""
	})
}

// dropUserSettings leaves out of the apply what a user or an autoscaler has set, so that it stays.
func dropUserSettings(manifest *unstructured.Unstructured, managed []metav1.ManagedFieldsEntry) {
	paths := [][]string{{"spec", "replicas"}}

	if manifest.GetKind() == "ConfigMap" {
		data, _, _ := unstructured.NestedStringMap(manifest.Object, "data")
		for key := range data {
			paths = append(paths, []string{"data", key})
		}
	}

	for _, path := range paths {
		if setByOthers(managed, talosManagers, path...) {
			unstructured.RemoveNestedField(manifest.Object, path...)
		}
	}
}

// withoutValues keeps only the reason and the fields of an API server's refusal.
// Its message quotes the object, and one of Talos's manifests is the bootstrap token.
func withoutValues(err error) error {
	var (
		own    *refusedError
		status apierrors.APIStatus
	)

	if errors.As(err, &own) || !errors.As(err, &status) {
		return err
	}

	code := status.Status().Code
	message := fmt.Sprintf("the API server answered %d %s", code, http.StatusText(int(code)))

	if details := status.Status().Details; details != nil {
		for _, cause := range details.Causes {
			if cause.Field != "" {
				message += fmt.Sprintf(", %s: %s", cause.Field, cause.Type)
			}
		}
	}

	return refusal(code, message)
}

// refusedError is an API status in our own words.
type refusedError struct{ apierrors.StatusError }

func refusal(code int32, message string) error {
	return &refusedError{apierrors.StatusError{ErrStatus: metav1.Status{Code: code, Message: message}}}
}
