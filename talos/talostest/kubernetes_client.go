package talostest

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"
)

const requestTimeout = time.Minute

// Kubernetes is a test's own way into the cluster behind KubernetesEndpoint,
// modelled or real. Its methods fail while no API server is ready.
type Kubernetes struct{ network *Network }

// Kubernetes returns the accessors of the network's Kubernetes.
func (nw *Network) Kubernetes() Kubernetes { return Kubernetes{nw} }

// StatusError is a refusal by the Kubernetes API or by etcd's gateway.
type StatusError struct {
	Code int
	Body string
}

func (e StatusError) Error() string { return fmt.Sprintf("HTTP %d: %s", e.Code, e.Body) }

func hasStatus(err error, code int) bool {
	refusal, ok := errors.AsType[StatusError](err)

	return ok && refusal.Code == code
}

// jsonClient sends JSON to one server of the network.
type jsonClient struct {
	base string
	tls  *tls.Config
}

func newAdminClient(endpoint string, cfg *machineConfig) (jsonClient, error) {
	admin, err := kubernetesAdmin(componentCertificateLifetime).issueTLS(cfg.provider.Cluster().IssuingCA())

	return jsonClient{base: "https://" + endpoint, tls: &tls.Config{
		MinVersion: tls.VersionTLS12, RootCAs: poolOf(cfg.clusterTrust()), Certificates: []tls.Certificate{admin},
	}}, err
}

func (c jsonClient) do(ctx context.Context, method, path string, body, into any) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()

	var payload bytes.Buffer

	if body != nil {
		if err := json.NewEncoder(&payload).Encode(body); err != nil {
			return err
		}
	}

	request, err := http.NewRequestWithContext(ctx, method, c.base+"/", &payload)
	if err != nil {
		return err
	}

	// Only the path and the query are the caller's, so that no path can name another host.
	relative, err := url.Parse(path)
	if err != nil {
		return err
	}

	request.URL.Path, request.URL.RawQuery = relative.Path, relative.RawQuery
	request.Header.Set("Content-Type", "application/json")

	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}

	reply, err := (&http.Transport{TLSClientConfig: c.tls, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return err
	}

	defer reply.Body.Close()

	content, err := io.ReadAll(reply.Body)

	switch {
	case err != nil:
		return err
	case reply.StatusCode >= http.StatusMultipleChoices:
		return StatusError{Code: reply.StatusCode, Body: string(content)}
	case into == nil:
		return nil
	default:
		return json.Unmarshal(content, into)
	}
}

func (k Kubernetes) do(method, path string, body, into any) error {
	var (
		endpoint string
		cfg      *machineConfig
	)

	if !read(k.network, func() bool {
		n := k.network.balanced()
		if n != nil {
			endpoint, cfg = n.boot.pods.endpoint, n.active
		}

		return n != nil
	}) {
		return errors.New("no Kubernetes API server is ready")
	}

	client, err := newAdminClient(endpoint, cfg)
	if err != nil {
		return err
	}

	return client.do(k.network.ctx, method, path, body, into)
}

// Get decodes the JSON at a path such as "/api/v1/namespaces/default/secrets/name".
func (k Kubernetes) Get(path string, into any) error { return k.do(http.MethodGet, path, nil, into) }

// Create adds an object to the collection at a path such as "/api/v1/namespaces".
func (k Kubernetes) Create(path string, item any) error {
	return k.do(http.MethodPost, path, item, nil)
}

// Patch sends a JSON merge patch.
func (k Kubernetes) Patch(path string, patch any) error {
	return k.do(http.MethodPatch, path, patch, nil)
}

// Delete removes an object.
func (k Kubernetes) Delete(path string) error { return k.do(http.MethodDelete, path, nil, nil) }

const defaultPods = "/api/v1/namespaces/default/pods"

var runningPod = object{"status": object{"phase": "Running", "conditions": []any{condition("Ready", true)}}}

// AddPod runs a pod of a ReplicaSet on the node, in the default namespace and labelled app=name.
func (k Kubernetes) AddPod(n *Node, name string) error {
	err := k.Create(defaultPods, object{
		"apiVersion": "v1",
		"kind":       "Pod",
		"metadata": object{"name": name, "labels": object{"app": name}, "ownerReferences": []object{
			{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": newUUID(), "controller": true},
		}},
		"spec": object{"nodeName": n.Hostname(), "containers": []object{{"name": "app", "image": "app"}}},
	})
	if err != nil {
		return err
	}

	return k.Patch(defaultPods+"/"+name+"/status", runningPod)
}

// Pods returns the names of the pods on the node.
func (k Kubernetes) Pods(n *Node) (names []string, err error) {
	var list struct{ Items []object }

	err = k.Get("/api/v1/pods?fieldSelector="+url.QueryEscape("spec.nodeName="+n.Hostname()), &list)

	for _, pod := range list.Items {
		names = append(names, stringAt(pod, "metadata", "name"))
	}

	return names, err
}

// BlockEviction gives a pod from AddPod a disruption budget, of the same name, that allows no disruption.
func (k Kubernetes) BlockEviction(pod string) error {
	budgets := disruptionBudgets.collection("default")

	err := k.Create(budgets, object{
		"apiVersion": disruptionBudgets.groupVersion,
		"kind":       disruptionBudgets.kind,
		"metadata":   object{"name": pod},
		"spec":       object{"minAvailable": 1, "selector": object{"matchLabels": object{"app": pod}}},
	})
	if err != nil {
		return err
	}

	// No controller manager runs to work this out.
	return k.Patch(budgets+"/"+pod+"/status", object{"status": object{
		"observedGeneration": 1, "disruptionsAllowed": 0, "currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1,
	}})
}

// AllowEviction removes the budget of BlockEviction.
func (k Kubernetes) AllowEviction(pod string) error {
	return k.Delete(disruptionBudgets.collection("default") + "/" + pod)
}

// Cordoned reports whether the node is unschedulable.
func (k Kubernetes) Cordoned(n *Node) (bool, error) {
	var node struct{ Spec struct{ Unschedulable bool } }

	err := k.Get("/api/v1/nodes/"+n.Hostname(), &node)

	return node.Spec.Unschedulable, err
}

// KubeletVersion is the version that the node's kubelet has reported, such as "v1.36.3".
func (k Kubernetes) KubeletVersion(n *Node) (string, error) {
	var node object

	err := k.Get("/api/v1/nodes/"+n.Hostname(), &node)

	return stringAt(node, "status", "nodeInfo", "kubeletVersion"), err
}

// KubeProxyImage is the image of the kube-proxy DaemonSet.
func (k Kubernetes) KubeProxyImage() (string, error) {
	var daemonSet struct {
		Spec struct {
			Template struct {
				Spec struct{ Containers [1]struct{ Image string } }
			}
		}
	}

	err := k.Get("/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy", &daemonSet)

	return daemonSet.Spec.Template.Spec.Containers[0].Image, err
}
