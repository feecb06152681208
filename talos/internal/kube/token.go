package kube

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// joiningGroup is the one that Talos's manifests allow to ask for a kubelet's certificate.
const joiningGroup = "system:bootstrappers:nodes"

type tokenSecret struct {
	Metadata metav1.ObjectMeta
	Type     string
	Data     map[string][]byte
}

// TokenFault asks once what would keep a kubelet from joining with the bootstrap token. It gives "", or what to say
// of the token's Secret. Neither that nor the error holds any part of the token.
func (c *Client) TokenFault(ctx context.Context, token string) (string, error) {
	id, value, _ := strings.Cut(token, ".")
	name := "bootstrap-token-" + id

	secret, err := fetch[tokenSecret](ctx, c.request(http.MethodGet, "api/v1/namespaces/kube-system/secrets", name))

	switch {
	case apierrors.IsNotFound(err):
		return "is missing", nil
	case err != nil:
		return "", fmt.Errorf("asking %s: %s", c.host, strings.ReplaceAll(withoutValues(err).Error(), name, "bootstrap-token"))
	}

	entry := func(key string) string { return string(secret.Data[key]) }
	expiration, _ := time.Parse(time.RFC3339, entry("expiration")) // Kubernetes too takes a malformed one as past.

	switch {
	case secret.Metadata.DeletionTimestamp != nil:
		return "is being deleted", nil
	case entry("token-id") != id || entry("token-secret") != value:
		return "holds another token", nil
	case entry("expiration") != "" && time.Now().After(expiration):
		return "has expired", nil
	case secret.Type != "bootstrap.kubernetes.io/token" || entry("usage-bootstrap-authentication") != "true" ||
		!slices.Contains(strings.Split(entry("auth-extra-groups"), ","), joiningGroup):
		return "does not let nodes join", nil
	default:
		return "", nil
	}
}
