package talostest

import (
	"slices"
	"unique"

	"github.com/cosi-project/runtime/pkg/resource"
	taloscrypto "github.com/siderolabs/crypto/x509"
	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"github.com/siderolabs/talos/pkg/machinery/resources/secrets"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	kubeletCertificatePath = "/var/lib/kubelet/pki/kubelet-client-current.pem"
	rootCAPath             = "/api/v1/namespaces/kube-system/configmaps/kube-root-ca.crt"
)

// authorities are the CAs that a config trusts, in Talos's order: the accepted ones, then the issuing one.
type authorities []authority

func authoritiesOf(issuing authority, accepted []*taloscrypto.PEMEncodedCertificate) (all authorities) {
	for _, ca := range accepted {
		all = append(all, unique.Make(string(ca.Crt)))
	}

	return append(all, issuing)
}

func (a authorities) has(ca authority) bool { return slices.Contains(a, ca) }

// signers gives the configs of the control planes whose trustd answers.
func (nw *Network) signers() (signers []*machineConfig) {
	for _, n := range nw.nodes {
		if n.boot != nil && n.boot.servicesUp && n.controlPlane() && !n.isolated {
			signers = append(signers, n.active)
		}
	}

	return signers
}

// askTrustd gets a worker its certificate, at boot and when the CAs of its config change. Its own CAs only say which
// trustd it believes: it then serves with that control plane's CA, and accepts the clients that one accepted.
func (n *Node) askTrustd(signers []*machineConfig) {
	b := n.boot
	if n.faults[TrustdUnreachable] || b.signer != nil && slices.Equal(b.signedFor, n.active.machineCAs) {
		return
	}

	for _, signer := range signers {
		if n.active.machineCAs.has(signer.machineCA) {
			b.signer, b.signedFor = signer, n.active.machineCAs
		}
	}
}

// apiCertificateResources holds the CAs that the API accepts, and not its certificates. trustd sends them as one entry.
func (n *Node) apiCertificateResources() []resource.Resource {
	if n.boot.signer == nil {
		return nil
	}

	r := secrets.NewAPI()
	r.TypedSpec().AcceptedCAs = []*taloscrypto.PEMEncodedCertificate{{Crt: n.boot.signer.machineTrust()}}

	return []resource.Resource{r}
}

// connectKubelet gives a control plane whose API server and the kubelet accept each other, or nil. A kubelet keeps its
// certificate for as long as its own config trusts the issuer, also when no API server does any more.
func (n *Node) connectKubelet(serving []*Node) *Node {
	k := &n.boot.kubelet
	if n.isolated || !k.running() {
		return nil
	}

	if !k.config.clusterCAs.has(n.kubeletIssuer) {
		n.kubeletIssuer = authority{}
	}

	for _, via := range serving {
		server := via.boot.pods.all[apiServerPod].config
		if !k.config.clusterCAs.has(server.clusterCA) {
			continue
		}

		if n.kubeletIssuer == (authority{}) {
			n.kubeletIssuer = server.clusterCA
		}

		if server.clusterCAs.has(n.kubeletIssuer) {
			return via
		}

		k.ready = false
	}

	return nil
}

// sendKubeletCertificate gives the file that holds the kubelet's client certificate and its key.
func sendKubeletCertificate(stream grpc.ServerStreamingServer[common.Data]) error {
	var (
		c      = callOf(stream.Context())
		signer *machineConfig
		name   string
	)

	err := c.inspect(func() error {
		signer, name = c.node.registration.signer, c.node.registration.name
		if signer == nil || signer.clusterCA != c.node.kubeletIssuer {
			return status.Errorf(codes.NotFound, "stat %s: no such file or directory", kubeletCertificatePath)
		}

		return nil
	})
	if err != nil {
		return err
	}

	pair, err := leaf{commonName: "system:node:" + name, organization: "system:nodes", usages: clientUsage, lifetime: componentCertificateLifetime}.
		issue(signer.provider.Cluster().IssuingCA())
	if err != nil {
		return err
	}

	return stream.Send(&common.Data{Bytes: slices.Concat(pair.crt, pair.key)})
}

// publishRootCA does for kube-system what the leading controller manager does: it hands pods its issuing CA alone.
func (s *objectStore) publishRootCA(leader *Node) {
	const controllerManagerPod = 1

	ca := leader.boot.pods.all[controllerManagerPod].config.clusterCA.Value()

	if stringAt(s.items[rootCAPath], "data", "ca.crt") != ca {
		published := systemObject("v1", "ConfigMap", "kube-root-ca.crt")
		published["data"] = object{"ca.crt": ca}
		s.put(rootCAPath, published)
	}
}
