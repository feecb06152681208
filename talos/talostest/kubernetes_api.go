package talostest

import (
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

const maxRequestBody = 3 << 20

// kubernetesAPI is the modelled kube-apiserver of one control plane. It answers in JSON and has no watches.
type kubernetesAPI struct{ apiServerLaunch }

// response is an HTTP status and its body: an object, or plain text.
type response struct {
	code int
	body any
}

func failure(code int, reason, format string, args ...any) response {
	return response{code, object{
		"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": fmt.Sprintf(format, args...),
	}}
}

var noSuchPath = failure(http.StatusNotFound, "NotFound", "the server could not find the requested resource")

func (api kubernetesAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var reply response

	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBody))
	if err == nil {
		body, err = textBody(r, body)
	}

	switch {
	case !api.authenticates(r):
		reply = failure(http.StatusUnauthorized, "Unauthorized", "Unauthorized")
	case err != nil:
		reply = failure(http.StatusBadRequest, "BadRequest", "%v", err)
	default:
		reply = read(api.node.network, func() response { return api.respond(r, body) })
	}

	if text, ok := reply.body.(string); ok {
		w.Header().Set("Content-Type", "text/plain")
		w.WriteHeader(reply.code)
		_, _ = io.WriteString(w, text)

		return
	}

	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(reply.code)
	_ = json.NewEncoder(w).Encode(reply.body) // fails only once the client has gone
}

func (api kubernetesAPI) authenticates(r *http.Request) bool {
	if len(r.TLS.PeerCertificates) == 0 {
		return false
	}

	_, err := r.TLS.PeerCertificates[0].Verify(x509.VerifyOptions{Roots: poolOf(api.config.clusterTrust()), KeyUsages: clientUsage})

	return err == nil
}

func (api kubernetesAPI) respond(r *http.Request, body []byte) response {
	urlPath, store := strings.TrimSuffix(r.URL.Path, "/"), api.cluster.objects

	switch ready := api.node.apiServerReady(); {
	case urlPath == "/version":
		return api.version()
	case slices.Contains([]string{"/readyz", "/livez", "/healthz"}, urlPath):
		if !ready {
			return response{http.StatusInternalServerError, "[-]etcd failed: reason withheld"}
		}

		return response{http.StatusOK, "ok"}
	case !ready:
		return failure(http.StatusServiceUnavailable, "ServiceUnavailable", "%v", errNoLeader)
	}

	resources := store.resources()

	if reply, ok := discover(urlPath, resources); ok {
		return reply
	}

	request, ok := parseObjectRequest(urlPath, resources)
	if !ok {
		return noSuchPath
	}

	request.store, request.http, request.body = store, r, body

	return request.respond()
}

func (api kubernetesAPI) version() response {
	version := imageVersion(api.config.podImages[0])
	if version == nil {
		return noSuchPath
	}

	return response{http.StatusOK, object{
		"major": strconv.FormatUint(version.Major, 10), "minor": strconv.FormatUint(version.Minor, 10), "gitVersion": "v" + version.String(),
	}}
}

func discover(urlPath string, resources []apiResource) (response, bool) {
	var (
		groups, served []object
		groupVersion   string
		seen           = map[string]bool{"v1": true}
	)

	for _, r := range resources {
		if group, version, _ := strings.Cut(r.groupVersion, "/"); !seen[r.groupVersion] {
			seen[r.groupVersion] = true
			preferred := object{"groupVersion": r.groupVersion, "version": version}
			groups = append(groups, object{"name": group, "versions": []object{preferred}, "preferredVersion": preferred})
		}

		if apiPrefix(r.groupVersion) == urlPath {
			groupVersion = r.groupVersion
			served = append(served, object{
				"name": r.plural, "singularName": strings.ToLower(r.kind), "kind": r.kind, "namespaced": r.namespaced,
				"verbs": []string{"create", "delete", "get", "list", "patch", "update"},
			})
		}
	}

	switch urlPath {
	case "/api":
		return response{http.StatusOK, object{"kind": "APIVersions", "versions": []string{"v1"}}}, true
	case "/apis":
		return response{http.StatusOK, object{"apiVersion": "v1", "kind": "APIGroupList", "groups": groups}}, true
	case "/api/v1":
		served = append(served, object{"name": "pods/eviction", "kind": "Eviction", "group": "policy", "version": "v1", "namespaced": true})
	}

	return response{http.StatusOK, object{"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": groupVersion, "resources": served}}, served != nil
}
