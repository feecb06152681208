package talos

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"

	"terraform-provider-talos/talos/internal/node"
)

// kubeconfigLimit is how long a kubeconfig is waited for, unless timeouts says otherwise.
const kubeconfigLimit = time.Minute

var kubeconfigOutputs = []string{"raw", "host", "client_certificate", "client_key", "cluster_ca_certificate"}

func kubeconfigAttributes() attributes {
	return attributes{
		"raw":                    secret(outputString("The admin kubeconfig.")),
		"host":                   outputString("URL of the Kubernetes API."),
		"client_certificate":     outputString("Its client certificate, as PEM."),
		"client_key":             secret(outputString("Key of that certificate, as PEM.")),
		"cluster_ca_certificate": outputString("CA certificate of the Kubernetes API, as PEM."),
	}
}

func kubeconfigDataSource() resourceType {
	return resourceType{
		description: "Fetches an admin kubeconfig from a control plane, as `talosctl kubeconfig` does. The node makes a new " +
			"certificate at every read, and answers before bootstrap too. For a stable kubeconfig, use that of `talos_bootstrap`.",
		attributes:     connectionAttributes().with(kubeconfigAttributes()),
		timeouts:       []string{schema.TimeoutRead},
		defaultTimeout: kubeconfigLimit,
		read:           readKubeconfig,
	}
}

func readKubeconfig(ctx context.Context, c *call) error {
	member, err := c.member()
	if err != nil {
		return err
	}

	kubeconfig, err := ask(ctx, member, c.timeout(schema.TimeoutRead), (*node.Client).Kubeconfig)
	if err != nil {
		return err
	}

	setKubeconfig(c.next, kubeconfig)
	c.next.setStr("id", kubeconfigID(kubeconfig.Raw))

	return nil
}

func setKubeconfig(o object, kubeconfig node.Kubeconfig) {
	o.setStr("raw", kubeconfig.Raw)
	o.setStr("host", kubeconfig.Host)
	o.setStr("client_certificate", kubeconfig.ClientCertificate)
	o.setStr("client_key", kubeconfig.ClientKey)
	o.setStr("cluster_ca_certificate", kubeconfig.ClusterCA)
}

func kubeconfigID(raw string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(raw))) }
