package compatibility_test

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/sha256"
	stdx509 "crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/siderolabs/crypto/x509"
	"github.com/stretchr/testify/require"
)

// placeholders hold what stands for each @@name@@, as it is written inside a JSON string.
type placeholders map[string]string

// fill leaves the names that it does not know.
func (p placeholders) fill(template string) string {
	return regexp.MustCompile(`@@[\w.]+@@`).ReplaceAllStringFunc(template, func(name string) string {
		if value, ok := p[strings.Trim(name, "@")]; ok {
			return value
		}

		return name
	})
}

func (p placeholders) setPEM(name string, text []byte) {
	p[name] = base64.StdEncoding.EncodeToString(text)
	p[name+".pem"] = strings.ReplaceAll(string(text), "\n", `\n`)
}

// derive gives the same bytes at every run, because the stored digests cover the cluster's secrets.
func derive(label string) []byte {
	sum := sha256.Sum256([]byte("throwaway test secret: " + label))

	return sum[:]
}

func derivedKey(t testing.TB, label string) []byte {
	t.Helper()

	if strings.HasSuffix(label, "os_ca") {
		der, err := stdx509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(derive(label)))
		require.NoError(t, err)

		return pem.EncodeToMemory(&pem.Block{Type: x509.PEMTypeEd25519Private, Bytes: der})
	}

	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), derive(label))
	require.NoError(t, err)

	der, err := stdx509.MarshalECPrivateKey(key)
	require.NoError(t, err)

	return pem.EncodeToMemory(&pem.Block{Type: x509.PEMTypeECPrivate, Bytes: der})
}

func clusterSecrets(t testing.TB) placeholders {
	t.Helper()

	p := placeholders{}

	for _, name := range []string{"cluster_id", "cluster_secret", "secretbox"} {
		p[name] = base64.StdEncoding.EncodeToString(derive(name))
	}

	for _, name := range []string{"cluster_token", "machine_token"} {
		digits := hex.EncodeToString(derive(name))
		p[name] = digits[:6] + "." + digits[6:22]
	}

	for _, name := range []string{"os_ca", "k8s_ca", "aggregator_ca", "etcd_ca", "new_os_ca", "new_k8s_ca"} {
		p.setPEM(name+"_crt", []byte(recorded(t, "authorities", name+".crt")))
		p.setPEM(name+"_key", derivedKey(t, name))
	}

	p.setPEM("service_account_key", derivedKey(t, "service_account"))

	return p
}

// issueClients makes the client certificates anew, so that none is ever due for renewal.
func (p placeholders) issueClients(t testing.TB, r record) {
	t.Helper()

	issued := time.Now().Add(-time.Hour)
	expires := issued.Add(365 * 24 * time.Hour)
	p["expires_at"] = expires.UTC().Format(time.RFC3339)

	for name, client := range map[string]struct{ authority, role string }{
		"plain_admin": {"os_ca", "os:admin"}, "nodes_admin": {"os_ca", "os:admin"}, "reader": {"os_ca", "os:reader"},
		"bootstrap_admin": {"k8s_ca", "system:masters"}, "data_admin": {"k8s_ca", "system:masters"},
	} {
		if r.phase == "issue" {
			client.authority = "new_" + client.authority
		}

		authority, err := x509.NewCertificateAuthorityFromCertificateAndKey(&x509.PEMEncodedCertificateAndKey{
			Crt: []byte(recorded(t, "authorities", client.authority+".crt")), Key: derivedKey(t, client.authority),
		})
		require.NoError(t, err)

		pair, err := x509.NewKeyPair(authority, x509.Organization(client.role), x509.NotBefore(issued), x509.NotAfter(expires),
			x509.KeyUsage(stdx509.KeyUsageDigitalSignature), x509.ExtKeyUsage([]stdx509.ExtKeyUsage{stdx509.ExtKeyUsageClientAuth}))
		require.NoError(t, err)

		p.setPEM(name+"_crt", pair.CrtPEM)
		p.setPEM(name+"_key", pair.KeyPEM)
	}
}
