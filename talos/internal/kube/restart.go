package kube

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

// caPatch marks a pod template with the digest of a CA. A new mark has the pods replaced, and the same one does not.
const caPatch = `{"spec":{"template":{"metadata":{"annotations":{"terraform-provider-talos/kubernetes-ca":"%x"}}}}}`

// RestartForCA has Kubernetes replace the pods of the workloads among the objects, once for each change of the CA,
// which is PEM. It asks once, and fails while new pods would not be given that CA. A deleted workload is passed over.
func (c *Client) RestartForCA(ctx context.Context, objects []json.RawMessage, ca string) error {
	ca = strings.TrimSpace(ca)

	published, err := fetch[configMap](ctx, c.request(http.MethodGet, "api/v1/namespaces/kube-system/configmaps/kube-root-ca.crt"))
	if err != nil {
		return err
	}

	if !strings.Contains(published.Data["ca.crt"], ca) {
		return fmt.Errorf("the controller manager has not put the CA into the ConfigMap kube-root-ca.crt at %s", c.host)
	}

	digest := sha256.Sum256([]byte(ca))

	for _, raw := range objects {
		object := &unstructured.Unstructured{}
		if object.UnmarshalJSON(raw) != nil || !isWorkload(object) {
			continue
		}

		err := c.request(http.MethodPatch, groupPath(object.GetAPIVersion())).Namespace(object.GetNamespace()).
			Resource(strings.ToLower(object.GetKind())+"s").Name(object.GetName()).
			SetHeader("Content-Type", string(types.MergePatchType)).Param("fieldManager", ownManager).
			Body(fmt.Appendf(nil, caPatch, digest[:8])).Do(ctx).Error()
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("restarting %s: %w", describe(object), err)
		}
	}

	return nil
}
