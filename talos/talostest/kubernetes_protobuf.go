package talostest

import (
	"encoding/json"
	"net/http"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

var protobufDecoder = sync.OnceValue(func() runtime.Decoder {
	scheme := runtime.NewScheme()
	groups := runtime.NewSchemeBuilder(corev1.AddToScheme, appsv1.AddToScheme, policyv1.AddToScheme, rbacv1.AddToScheme)
	utilruntime.Must(groups.AddToScheme(scheme))

	return protobuf.NewSerializer(scheme, scheme)
})

// textBody turns the protobuf that typed clients send into JSON. They accept JSON in return.
func textBody(r *http.Request, body []byte) ([]byte, error) {
	if r.Header.Get("Content-Type") != runtime.ContentTypeProtobuf || len(body) == 0 {
		return body, nil
	}

	decoded, kind, err := protobufDecoder().Decode(body, nil, nil)
	if err != nil {
		return nil, err
	}

	decoded.GetObjectKind().SetGroupVersionKind(*kind)

	return json.Marshal(decoded)
}
