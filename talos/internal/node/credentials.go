package node

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"slices"
	"strings"
	"time"
)

// PEMError says which part of a set of credentials is unusable. It never holds the part's text.
type PEMError struct {
	Part   string // "ca", "crt" or "key"
	Reason string
}

func (e *PEMError) Error() string { return e.Reason }

// Credentials are a machine CA and a client certificate with its key.
type Credentials struct {
	authorities []*x509.Certificate
	pair        *tls.Certificate
	cluster     string
}

// NewCredentials parses PEM credentials. A bad part gives a *PEMError. Expiry is reported when they are used.
func NewCredentials(caPEM, crtPEM, keyPEM string) (Credentials, error) {
	authorities, err := parseCertificates("ca", caPEM)
	if err != nil {
		return Credentials{}, err
	}

	chain, err := parseCertificates("crt", crtPEM)
	if err != nil {
		return Credentials{}, err
	}

	if block, _ := pem.Decode([]byte(keyPEM)); block == nil {
		return Credentials{}, notPEM("key", "private key", keyPEM)
	}

	pair, err := tls.X509KeyPair([]byte(crtPEM), []byte(keyPEM))
	if err != nil {
		if strings.Contains(err.Error(), "does not match") {
			return Credentials{}, &PEMError{"key", "the private key does not match the client certificate; take both from the same talosconfig"}
		}

		return Credentials{}, notPEM("key", "private key", keyPEM)
	}

	pair.Leaf = chain[0]

	c := Credentials{authorities: authorities, pair: &pair}
	c.cluster = c.findCluster()

	return c, nil
}

func parseCertificates(part, text string) ([]*x509.Certificate, error) {
	var certificates []*x509.Certificate

	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}

		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, &PEMError{part, "the PEM block holds a damaged certificate; copy it again, whole"}
		}

		certificates = append(certificates, certificate)
	}

	if len(certificates) == 0 {
		return nil, notPEM(part, "certificate", text)
	}

	return certificates, nil
}

func notPEM(part, kind, text string) error {
	if decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(text)); err == nil && strings.Contains(string(decoded), "-----BEGIN") {
		return &PEMError{part, "not a PEM " + kind + " but the base64 of one; wrap it in base64decode()"}
	}

	return &PEMError{part, "not a PEM " + kind + "; give the text from its BEGIN line to its END line"}
}

// Cluster identifies the machine CA that issued them, or is "" for none.
func (c Credentials) Cluster() string { return c.cluster }

func (c Credentials) findCluster() string {
	issuer := c.issuerOf(c.pair.Leaf)
	if issuer == nil {
		issuer = c.authorities[0]
	}

	return identifyCA(issuer)
}

// CAs identifies each CA that they trust, the one of Cluster first. There are two during a rotation.
func (c Credentials) CAs() (cas []string) {
	if c.pair == nil {
		return nil
	}

	cas = []string{c.Cluster()}

	for _, authority := range c.authorities {
		if ca := identifyCA(authority); ca != cas[0] {
			cas = append(cas, ca)
		}
	}

	return cas
}

func identifyCA(authority *x509.Certificate) string {
	sum := sha256.Sum256(authority.RawSubjectPublicKeyInfo)

	return hex.EncodeToString(sum[:])
}

// IssuedBy reports whether one of the CAs, given as PEM, signed the client certificate.
func (c Credentials) IssuedBy(casPEM string) bool {
	authorities, _ := parseCertificates("ca", casPEM) // What is no CA has signed nothing.

	return Credentials{authorities: authorities}.issuerOf(c.pair.Leaf) != nil
}

// Trusts reports whether they accept a node whose certificate is signed by the CA, given as PEM.
func (c Credentials) Trusts(caPEM string) bool {
	authorities, err := parseCertificates("ca", caPEM)

	return err == nil && slices.ContainsFunc(c.authorities, func(trusted *x509.Certificate) bool {
		return bytes.Equal(trusted.RawSubjectPublicKeyInfo, authorities[0].RawSubjectPublicKeyInfo)
	})
}

// Expired reports whether the client certificate has run out.
func (c Credentials) Expired() bool { return c.pair != nil && time.Now().After(c.pair.Leaf.NotAfter) }

// String keeps the key out of anything that formats credentials.
func (Credentials) String() string { return "(credentials)" }

func (c Credentials) issuerOf(leaf *x509.Certificate) *x509.Certificate {
	for _, authority := range c.authorities {
		if leaf.CheckSignatureFrom(authority) == nil {
			return authority
		}
	}

	return nil
}

func (c Credentials) admin() bool {
	return slices.Contains(c.pair.Leaf.Subject.Organization, "os:admin")
}

// dualUsage reports whether the certificate is also a server's, as early releases of Talos issued them.
func (c Credentials) dualUsage() bool {
	return slices.Contains(c.pair.Leaf.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
}

// CheckFingerprint checks the form of a certificate fingerprint, as a node prints it on its console.
func CheckFingerprint(text string) error {
	_, err := canonicalFingerprint(text)

	return err
}

func canonicalFingerprint(text string) (string, error) {
	sum, err := base64.StdEncoding.DecodeString(strings.TrimSpace(text))
	if err != nil || len(sum) != sha256.Size {
		return "", errors.New("not a certificate fingerprint; copy the 44 characters of base64 that the node prints on its console")
	}

	return base64.StdEncoding.EncodeToString(sum), nil
}

func fingerprintOf(certificate *x509.Certificate) string {
	sum := sha256.Sum256(certificate.RawSubjectPublicKeyInfo)

	return base64.StdEncoding.EncodeToString(sum[:])
}
