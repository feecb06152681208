package node

import (
	"context"
	"crypto/x509"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/client"
)

const kubeletCertificatePath = "/var/lib/kubelet/pki/kubelet-client-current.pem"

// KubeletCertificate is the one with which a kubelet calls Kubernetes.
type KubeletCertificate x509.Certificate

// IssuedBy reports whether one of the CAs, given as PEM, signed it.
func (k *KubeletCertificate) IssuedBy(casPEM ...string) bool {
	authorities, _ := parseCertificates("ca", strings.Join(casPEM, "\n")) // What is no CA has signed nothing.

	return k != nil && slices.ContainsFunc(authorities, func(ca *x509.Certificate) bool { return (*x509.Certificate)(k).CheckSignatureFrom(ca) == nil })
}

// KubeletCertificate is nil while the kubelet has not joined. The key, which is in the same file, is dropped.
func (c *Client) KubeletCertificate(ctx context.Context) (*KubeletCertificate, error) {
	return ask(ctx, c, callTimeout, func(ctx context.Context, talos *client.Client) (*KubeletCertificate, error) {
		var content []byte

		stream, err := talos.MachineClient.Read(ctx, &machine.ReadRequest{Path: kubeletCertificatePath})

		for err == nil {
			data, recvErr := stream.Recv()
			content, err = append(content, data.GetBytes()...), recvErr
		}

		// Only newer releases give a missing file a code.
		if !errors.Is(err, io.EOF) && !strings.Contains(err.Error(), "no such file or directory") {
			return nil, err
		}

		if chain, _ := parseCertificates("crt", string(content)); len(chain) > 0 {
			return (*KubeletCertificate)(chain[0]), nil
		}

		return nil, nil //nolint:nilnil // It has none.
	})
}
