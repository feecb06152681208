package talostest

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	taloscrypto "github.com/siderolabs/crypto/x509"
)

const (
	serverCertificateLifetime    = 24 * time.Hour
	componentCertificateLifetime = 365 * 24 * time.Hour
	allowedClockSkew             = 10 * time.Second
)

// leaf describes a certificate to issue.
type leaf struct {
	commonName, organization string
	names                    []string // DNS names and IP addresses
	usages                   []x509.ExtKeyUsage
	lifetime                 time.Duration
}

var (
	serverUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	clientUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
)

// keyPair is a certificate and its key, in PEM.
type keyPair struct{ crt, key []byte }

func (l leaf) template() *x509.Certificate {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: l.commonName},
		NotBefore:   time.Now().Add(-allowedClockSkew),
		NotAfter:    time.Now().Add(l.lifetime),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: l.usages,
	}

	if l.organization != "" {
		template.Subject.Organization = []string{l.organization}
	}

	for _, name := range l.names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else if name != "" {
			template.DNSNames = append(template.DNSNames, name)
		}
	}

	return template
}

func (l leaf) issue(ca *taloscrypto.PEMEncodedCertificateAndKey) (keyPair, error) {
	if ca == nil || len(ca.Key) == 0 {
		return keyPair{}, errors.New("the config lacks the CA's key")
	}

	issuer, err := taloscrypto.NewCertificateAuthorityFromCertificateAndKey(ca)
	if err != nil {
		return keyPair{}, fmt.Errorf("loading the CA: %w", err)
	}

	return l.sign(issuer.Crt, issuer.Key)
}

func (l leaf) sign(issuer *x509.Certificate, issuerKey crypto.PrivateKey) (keyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return keyPair{}, err
	}

	crtDER, err := x509.CreateCertificate(rand.Reader, l.template(), issuer, key.Public(), issuerKey)
	if err != nil {
		return keyPair{}, err
	}

	keyDER, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return keyPair{}, err
	}

	return keyPair{
		crt: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: crtDER}),
		key: pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER}),
	}, nil
}

func (l leaf) issueTLS(ca *taloscrypto.PEMEncodedCertificateAndKey) (tls.Certificate, error) {
	pair, err := l.issue(ca)
	if err != nil {
		return tls.Certificate{}, err
	}

	return tls.X509KeyPair(pair.crt, pair.key)
}

// trustBundle joins an issuing CA and the accepted ones, in PEM.
func trustBundle(issuing *taloscrypto.PEMEncodedCertificateAndKey, accepted []*taloscrypto.PEMEncodedCertificate) (bundle []byte) {
	for _, ca := range accepted {
		bundle = append(bundle, ca.Crt...)
	}

	if issuing != nil {
		bundle = append(bundle, issuing.Crt...)
	}

	return bundle
}

func poolOf(bundle []byte) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(bundle)

	return pool
}

func (c *machineConfig) machineTrust() []byte {
	security := c.provider.Machine().Security()

	return trustBundle(security.IssuingCA(), security.AcceptedCAs())
}

func (c *machineConfig) clusterTrust() []byte {
	return trustBundle(c.provider.Cluster().IssuingCA(), c.provider.Cluster().AcceptedCAs())
}

// apiNames are the names in the certificate of a configured node's API.
func (n *Node) apiNames() []string {
	certified := slices.DeleteFunc(n.addresses(), func(address netip.Addr) bool { return address == n.boot.uncertified })
	names := slices.Concat(texts(certified), []string{localhost.String(), n.hostname()}, n.aliases)

	if n.active.domain != "" {
		names = append(names, n.hostname()+"."+n.active.domain)
	}

	return append(names, n.active.provider.Machine().Security().CertSANs()...)
}

// requireClientUsage refuses certificates that may do more than authenticate a client.
func requireClientUsage(connection tls.ConnectionState) error {
	if crt := connection.PeerCertificates[0]; !slices.Equal(crt.ExtKeyUsage, clientUsage) {
		return fmt.Errorf("certificate %q is missing the client auth extended key usage", crt.Subject)
	}

	return nil
}

type maintenanceCertificate struct {
	tls tls.Certificate
	err error
}

// Fingerprint is what the console shows in maintenance mode, for cert_fingerprint.
// It stays the same until RotateFingerprint.
func (n *Node) Fingerprint() string {
	certificate := read(n.network, func() func() *maintenanceCertificate { return n.maintenanceKey })()
	if certificate.err != nil {
		return ""
	}

	sum := sha256.Sum256(certificate.tls.Leaf.RawSubjectPublicKeyInfo)

	return base64.StdEncoding.EncodeToString(sum[:])
}

// RotateFingerprint replaces the key of maintenance mode, as a real node does
// when it reboots, its address changes or its clock jumps.
func (n *Node) RotateFingerprint() {
	n.network.mu.Lock()
	defer n.network.mu.Unlock()

	n.maintenanceKey = sync.OnceValue(func() *maintenanceCertificate {
		certificate, err := n.issueMaintenanceCertificate()

		return &maintenanceCertificate{tls: certificate, err: err}
	})
}

func (n *Node) issueMaintenanceCertificate() (tls.Certificate, error) {
	throwaway, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}

	pair, err := leaf{
		commonName: "maintenance-service.talos.dev",
		names:      slices.Concat([]string{n.dhcpAddress.String(), localhost.String(), "::1", "localhost", n.bootHostname}, texts(n.extraAddresses), n.aliases),
		usages:     serverUsage,
		lifetime:   serverCertificateLifetime,
	}.sign(&x509.Certificate{Subject: pkix.Name{Organization: []string{"maintenance"}}}, throwaway)
	if err != nil {
		return tls.Certificate{}, err
	}

	return tls.X509KeyPair(pair.crt, pair.key)
}
