package machineconfig

import (
	stdx509 "crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/siderolabs/crypto/x509"
)

// authority is one of the two CAs that Talos can rotate.
type authority int

const (
	talosCA authority = iota
	kubernetesCA
	authorityCount
)

// crt is the authority's certificate. Its key is the secret after that.
func (a authority) crt() secret { return [...]secret{machineCrt, kubernetesCrt}[a] }

func (a authority) String() string { return secretPlaces[a.crt()].vital }

// Trust is the Talos and Kubernetes CAs that a node believes. It holds no key.
type Trust struct {
	cas [authorityCount][]string // as PEM, the issuing one first
}

// Trust is what a node that runs the config believes.
func (c *Config) Trust() (t Trust) {
	for a := range authorityCount {
		t.cas[a] = append([]string{c.secret(a.crt())}, c.acceptedCAs(a.crt())...)
	}
	return t
}

// Trust is what a node believes whose config is made from these secrets.
func (s *Secrets) Trust() (t Trust) {
	for a := range authorityCount {
		t.cas[a] = []string{s.value(a.crt())}
		for _, ca := range s.accepted(a) {
			t.cas[a] = append(t.cas[a], string(ca.Crt))
		}
	}
	return t
}

func (s *Secrets) accepted(a authority) []*x509.PEMEncodedCertificate {
	if s.others[a] == nil || s.phase == PhaseDrop {
		return nil
	}
	return []*x509.PEMEncodedCertificate{{Crt: s.others[a].Crt}}
}

// Skips names the CAs of which next is more than one phase away. While a change goes from node to node, each side
// must accept the other's issuer.
func (t Trust) Skips(next Trust) (names []string) {
	for a := range authorityCount {
		has, wants := t.cas[a], next.cas[a]
		if has[0] != "" && wants[0] != "" && (!containsCA(has, wants[0]) || !containsCA(wants, has[0])) {
			names = append(names, a.String())
		}
	}
	return names
}

// TalosCAs is the PEM that a client of the Talos API should trust, the issuing CA first.
func (t Trust) TalosCAs() string {
	var bundle string
	for _, ca := range t.cas[talosCA] {
		if bundle != "" && !strings.HasSuffix(bundle, "\n") {
			bundle += "\n"
		}
		bundle += ca
	}
	return bundle
}

// EachTalosCA gives TalosCAs one by one, and in one spelling.
func (t Trust) EachTalosCA() []string { return splitPEM(t.TalosCAs()) }

// KubernetesCAs are PEM, the issuing one first.
func (t Trust) KubernetesCAs() []string { return t.cas[kubernetesCA] }

// IssueKubernetesAdmin makes a new key, and a certificate for it with which Kubernetes can be asked for a while.
func (s *Secrets) IssueKubernetesAdmin(now time.Time) (ClientCertificate, error) {
	ca, err := x509.NewCertificateAuthorityFromCertificateAndKey(s.bundle.Certs.K8s)
	if err != nil {
		return ClientCertificate{}, fmt.Errorf("reading the Kubernetes CA: %w", err)
	}
	pair, err := x509.NewKeyPair(ca, x509.CommonName("admin"), x509.Organization("system:masters"),
		x509.NotBefore(now.Add(-newCABackdating)), x509.NotAfter(now.Add(time.Hour)), x509.ExtKeyUsage([]stdx509.ExtKeyUsage{stdx509.ExtKeyUsageClientAuth}))
	if err != nil {
		return ClientCertificate{}, fmt.Errorf("issuing a client certificate from the Kubernetes CA: %w", err)
	}
	return ClientCertificate{CA: strings.Join(s.Trust().KubernetesCAs(), "\n"), Crt: string(pair.CrtPEM), Key: string(pair.KeyPEM)}, nil
}

// KubernetesIssuer is the PEM of the CA that issues. It is "" for a worker whose KubeAPIServerCAConfig only lists CAs.
func (c *Config) KubernetesIssuer() string {
	if c.Role() == Worker && c.docs.root(apiServerCAID) != nil {
		return ""
	}
	return c.secret(kubernetesCrt)
}

// SameKubernetesIssuer compares the two configs' KubernetesIssuer.
func (c *Config) SameKubernetesIssuer(other *Config) bool {
	return sameSecret(c.KubernetesIssuer(), other.KubernetesIssuer())
}

// WithOnlyKubernetesCAOf returns a worker's config with other's KubernetesIssuer as its one Kubernetes CA.
func (c *Config) WithOnlyKubernetesCAOf(other *Config) (string, error) {
	main := c.docs.root(mainID).Set(other.main().Get("cluster", "ca"), "cluster", "ca").Set(nil, "cluster", "acceptedCAs")
	return c.docs.with(mainID, main).with(apiServerCAID, nil).tidy().write(false, false)
}

// BootstrapToken is the one with which the node's kubelet joins.
func (c *Config) BootstrapToken() string { return c.secret(bootstrapToken) }

// SameTalosCAs reports whether both issue from one Talos CA and accept the same others.
func (t Trust) SameTalosCAs(other Trust) bool {
	return slices.EqualFunc(t.cas[talosCA], other.cas[talosCA], sameSecret)
}

// SameIssuers reports whether both issue from the same Talos CA and the same Kubernetes CA.
func (t Trust) SameIssuers(other Trust) bool {
	return slices.EqualFunc(t.cas[:], other.cas[:], func(a, b []string) bool { return sameSecret(a[0], b[0]) })
}

// Signs reports whether a worker that asks this control plane for its certificate ends up with the Talos CAs that it
// is to have instead of before: a worker's own config only says which control planes it believes.
func (t Trust) Signs(before, worker Trust) bool {
	has, had, wants := t.cas[talosCA], before.cas[talosCA], worker.cas[talosCA]
	differs := func(ca string) bool {
		return containsCA(had, ca) != containsCA(wants, ca) && containsCA(has, ca) != containsCA(wants, ca)
	}
	return sameSecret(has[0], wants[0]) && !slices.ContainsFunc(slices.Concat(had, wants), differs)
}

// IsServed reports whether a worker whose config has gone from the former Talos CAs to these has followed with its API.
// Both are PEM, and served has the issuing CA last.
func (t Trust) IsServed(served, former string) bool {
	var signer, before Trust
	signer.cas[talosCA], before.cas[talosCA] = splitPEM(served), splitPEM(former)
	slices.Reverse(signer.cas[talosCA])
	return len(signer.cas[talosCA]) > 0 && signer.Signs(before, t)
}

func splitPEM(bundle string) (blocks []string) {
	for block, rest := pem.Decode([]byte(bundle)); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, string(pem.EncodeToMemory(block)))
	}
	return blocks
}

func containsCA(cas []string, crt string) bool {
	return slices.ContainsFunc(cas, func(ca string) bool { return sameSecret(ca, crt) })
}
