package observe

import (
	"cmp"
	"context"
	"net/url"

	"terraform-provider-talos/talos/internal/kube"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/safety"
)

// The ways out when Kubernetes cannot be asked.
const (
	HintReachKubernetes = "make cluster_endpoint reachable from here, or set the provider's kubernetes_endpoint"
	HintEndpoint        = "set endpoint to a control plane"
)

// DialKubernetes gives an admin's client, with a certificate that the entry issues. The caller closes it.
func (r *Run) DialKubernetes(ctx context.Context, entry Entry) (*kube.Client, error) {
	switch {
	case entry.lost:
		return nil, node.Errorf(entry.Target, "is a worker that knows no control plane to get a kubeconfig from").WithHint(HintEndpoint)
	case !entry.Found:
		return nil, node.Pending(entry.Target, "without a kubeconfig, as no control plane answers").WithHint(HintEndpoint)
	}

	config, err := Get(ctx, entry.Machine, (*node.Client).Kubeconfig)
	if err != nil {
		return nil, node.Pending(entry.Target, "without a kubeconfig (%s)", node.Problem(err))
	}

	api, err := r.Kubernetes(config)
	if err != nil {
		return nil, node.Errorf(entry.Target, "%v", err)
	}
	return api, nil
}

// Kubernetes gives a client for the kubeconfig. The caller closes it.
func (r *Run) Kubernetes(config node.Kubeconfig) (*kube.Client, error) {
	return kube.New(r.kubeConfig(config))
}

// kubeConfig checks the server's certificate against the cluster's own name for it, wherever it is reached.
func (r *Run) kubeConfig(config node.Kubeconfig) kube.Config {
	result := kube.Config{Host: cmp.Or(r.KubernetesEndpoint, config.Host), CA: config.ClusterCA, Crt: config.ClientCertificate, Key: config.ClientKey}
	if own, err := url.Parse(config.Host); err == nil {
		result.ServerName = own.Hostname()
	}
	return result
}

// KubernetesAnswers reports whether an API server of the config's cluster is there. It needs no node.
func (r *Run) KubernetesAnswers(ctx context.Context, config *machineconfig.Config) bool {
	ctx, cancel := context.WithTimeout(ctx, AnswerTimeout)
	defer cancel()

	host, ca := config.Kubernetes()
	return kube.Answers(ctx, r.kubeConfig(node.Kubeconfig{Host: host, ClusterCA: ca}))
}

// listNodes gives none where Kubernetes does not answer.
func (r *Run) listNodes(ctx context.Context, entry Entry) []kube.Node {
	if entry.State() != safety.Quorum {
		return nil
	}

	ctx, cancel := context.WithTimeout(ctx, AnswerTimeout)
	defer cancel()

	api, err := r.DialKubernetes(ctx, entry)
	if err != nil {
		return nil
	}
	defer api.Close()

	nodes, _ := api.Nodes(ctx)
	return nodes
}
