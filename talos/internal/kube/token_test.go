package kube_test

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	token    = "abcdef.0123456789abcdef"
	getToken = "GET /api/v1/namespaces/kube-system/secrets/bootstrap-token-abcdef"
)

func TestTokenFault(t *testing.T) {
	t.Parallel()

	for _, c := range []struct{ key, value, fault string }{
		{"expiration", "2999-01-01T00:00:00Z", ""},
		{"expiration", "2001-01-01T00:00:00Z", "has expired"},
		{"token-secret", "fedcba9876543210", "holds another token"},
		{"usage-bootstrap-authentication", "false", "does not let nodes join"},
		{"auth-extra-groups", "system:bootstrappers:others", "does not let nodes join"},
	} {
		data := map[string][]byte{
			"token-id": []byte("abcdef"), "token-secret": []byte("0123456789abcdef"),
			"usage-bootstrap-authentication": []byte("true"), "auth-extra-groups": []byte("system:bootstrappers:nodes"),
		}
		data[c.key] = []byte(c.value)

		secret, err := json.Marshal(map[string]any{"type": "bootstrap.kubernetes.io/token", "data": data})
		require.NoError(t, err)

		client, _ := serve(t, map[string][]answer{getToken: {ok(string(secret))}})
		fault, err := client.TokenFault(t.Context(), token)
		require.NoError(t, err)
		assert.Equal(t, c.fault, fault, c.key)
	}

	client, _ := serve(t, map[string][]answer{getToken: {{code: http.StatusForbidden, body: token}}})
	_, err := client.TokenFault(t.Context(), token)
	require.ErrorContains(t, err, "403")
	assert.NotContains(t, err.Error(), "abcdef")
}

func TestRestartWaitsForTheCAThatPodsAreGiven(t *testing.T) {
	t.Parallel()

	const patchDNS = "PATCH /apis/apps/v1/namespaces/kube-system/deployments/coredns"

	client, api := serve(t, map[string][]answer{
		"GET /api/v1/namespaces/kube-system/configmaps/kube-root-ca.crt": {ok(`{"data":{"ca.crt":"former"}}`), ok(`{"data":{"ca.crt":"next"}}`)},
		"PATCH /apis/apps/v1/namespaces/kube-system/daemonsets/deleted":  {{code: http.StatusNotFound, body: `{}`}},
		patchDNS: {ok(`{}`)},
	})
	objects := []json.RawMessage{
		[]byte(`{"apiVersion":"apps/v1","kind":"DaemonSet","metadata":{"namespace":"kube-system","name":"deleted"}}`),
		[]byte(`{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"namespace":"kube-system","name":"coredns"}}`),
	}

	require.ErrorContains(t, client.RestartForCA(t.Context(), objects, "next"), "kube-root-ca.crt")
	assert.Empty(t, api.sent(patchDNS))

	for range 2 {
		require.NoError(t, client.RestartForCA(t.Context(), objects, "next"))
	}

	sent := api.sent(patchDNS)
	require.Len(t, sent, 2)
	assert.Equal(t, sent[0], sent[1], "the second patch changes nothing, so it restarts nothing")
}
