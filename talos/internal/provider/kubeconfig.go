package provider

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/sdkserver"
)

// kubeconfigOutputs are those of each type that fetches a kubeconfig.
type kubeconfigOutputs struct {
	Raw               attr.String `attr:"raw"`
	Host              attr.String `attr:"host"`
	ClientCertificate attr.String `attr:"client_certificate"`
	ClientKey         attr.String `attr:"client_key"`
	ClusterCA         attr.String `attr:"cluster_ca_certificate"`
}

func kubeconfigSchema() sdkserver.Schema {
	return sdkserver.Schema{
		"raw":                    secret(outputString("The kubeconfig.")),
		"host":                   outputString("URL of the Kubernetes API: the provider's `kubernetes_endpoint`, or else the cluster's own."),
		"client_certificate":     outputString("The kubeconfig's client certificate, as PEM."),
		"client_key":             secret(outputString("Key of `client_certificate`, as PEM.")),
		"cluster_ca_certificate": outputString("CA certificate of the Kubernetes API, as PEM."),
	}
}

func outputsOf(kubeconfig node.Kubeconfig) kubeconfigOutputs {
	return kubeconfigOutputs{
		Raw: attr.New(kubeconfig.Raw), Host: attr.New(kubeconfig.Host), ClusterCA: attr.New(kubeconfig.ClusterCA),
		ClientCertificate: attr.New(kubeconfig.ClientCertificate), ClientKey: attr.New(kubeconfig.ClientKey),
	}
}

// id is the one that tensor5/talos gave.
func (k kubeconfigOutputs) id() string { return fmt.Sprintf("%x", sha256.Sum256([]byte(k.Raw.Value))) }

func (s *session) fetchKubeconfig(ctx context.Context, c connection, limit time.Duration) (kubeconfigOutputs, error) {
	machine, err := s.machine(c)
	if err != nil {
		return kubeconfigOutputs{}, err
	}

	if !s.config.KubernetesEndpoint.IsKnown() {
		return kubeconfigOutputs{}, errors.New("the provider's kubernetes_endpoint is known only after apply; add depends_on for what makes it")
	}

	kubeconfig, err := ask(ctx, machine, limit, (*node.Client).Kubeconfig)
	if err == nil {
		kubeconfig, err = kubeconfig.Via(s.config.KubernetesEndpoint.Value)
	}

	return outputsOf(kubeconfig), err
}
