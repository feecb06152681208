package machineconfig

import (
	stdx509 "crypto/x509"
	"errors"
	"time"

	"github.com/siderolabs/crypto/x509"
)

// IssueKubernetesClient makes a new key, and a certificate of the Kubernetes CA that names the user and the groups.
func (c *Config) IssueKubernetesClient(user string, groups []string, now time.Time, ttl time.Duration) (crt, key string, _ error) {
	ca, err := x509.NewCertificateAuthorityFromCertificateAndKey(
		&x509.PEMEncodedCertificateAndKey{Crt: []byte(c.secret(kubernetesCrt)), Key: []byte(c.secret(kubernetesKey))})
	if err != nil {
		return "", "", errors.New("its config lacks the key of the Kubernetes CA")
	}

	// The API server's clock may be behind.
	pair, err := x509.NewKeyPair(ca, x509.CommonName(user), x509.Organization(groups...), x509.NotBefore(now.Add(-time.Minute)), x509.NotAfter(now.Add(ttl)),
		x509.KeyUsage(stdx509.KeyUsageDigitalSignature), x509.ExtKeyUsage([]stdx509.ExtKeyUsage{stdx509.ExtKeyUsageClientAuth}))
	if err != nil {
		return "", "", err
	}
	return string(pair.CrtPEM), string(pair.KeyPEM), nil
}
