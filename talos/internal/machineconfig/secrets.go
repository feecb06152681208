package machineconfig

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/siderolabs/crypto/x509"
	"github.com/siderolabs/talos/pkg/machinery/config/generate/secrets"

	"terraform-provider-talos/talos/internal/machineconfig/yamltree"
)

// Secrets are a cluster's CAs, keys and tokens. They never change, and are safe for concurrent use.
type Secrets struct {
	bundle *secrets.Bundle // has every section; a missing secret is empty
	phase  Phase
	// others has, for each CA that is being rotated, the one that does not issue: first the new one, then the old.
	others authorityPairs
}

// secret indexes secretPlaces, in the order of a secrets.yaml.
type secret int

const (
	clusterID secret = iota
	clusterSecret
	bootstrapToken
	aescbcKey
	secretboxKey
	trustdToken
	etcdCrt
	etcdKey
	kubernetesCrt
	kubernetesKey
	aggregatorCrt
	aggregatorKey
	serviceAccountKey
	machineCrt
	machineKey
	secretCount
)

// secretPlace says where a secret stands in a secrets.yaml and in a control plane config.
type secretPlace struct {
	inBundle, inConfig string
	vital              string // its name, if a running cluster does not survive its loss
}

var secretPlaces = [secretCount]secretPlace{
	clusterID:         {"cluster.id", "cluster.id", ""},
	clusterSecret:     {"cluster.secret", "cluster.secret", ""},
	bootstrapToken:    {"secrets.bootstraptoken", "cluster.token", ""},
	aescbcKey:         {"secrets.aescbcencryptionsecret", "cluster.aescbcEncryptionSecret", "AES-CBC encryption key"},
	secretboxKey:      {"secrets.secretboxencryptionsecret", "cluster.secretboxEncryptionSecret", "secretbox encryption key"},
	trustdToken:       {"trustdinfo.token", "machine.token", ""},
	etcdCrt:           {"certs.etcd.crt", "cluster.etcd.ca.crt", "etcd CA"},
	etcdKey:           {"certs.etcd.key", "cluster.etcd.ca.key", "etcd CA"},
	kubernetesCrt:     {"certs.k8s.crt", "cluster.ca.crt", "Kubernetes CA"},
	kubernetesKey:     {"certs.k8s.key", "cluster.ca.key", "Kubernetes CA"},
	aggregatorCrt:     {"certs.k8saggregator.crt", "cluster.aggregatorCA.crt", "aggregator CA"},
	aggregatorKey:     {"certs.k8saggregator.key", "cluster.aggregatorCA.key", "aggregator CA"},
	serviceAccountKey: {"certs.k8sserviceaccount.key", "cluster.serviceAccount.key", "service account key"},
	machineCrt:        {"certs.os.crt", "machine.ca.crt", "Talos CA"},
	machineKey:        {"certs.os.key", "machine.ca.key", "Talos CA"},
}

func (s secret) isPEM() bool           { return s >= etcdCrt }
func (s secret) isEncryptionKey() bool { return s == aescbcKey || s == secretboxKey }

func keys(dotted string) []string { return strings.Split(dotted, ".") }

// NewSecrets makes the secrets of a new cluster, as talosctl gen secrets does.
func NewSecrets(format Format) (*Secrets, error) {
	b, err := secrets.NewBundle(secrets.NewFixedClock(time.Now()), format.contract())
	if err != nil {
		return nil, fmt.Errorf("generating secrets: %w", err)
	}
	return &Secrets{bundle: b}, nil
}

// secretsOf makes Secrets of a value for each: PEM for certificates and keys, "" for one that is missing.
func secretsOf(value func(secret) string) *Secrets {
	pair := func(crt secret) *x509.PEMEncodedCertificateAndKey {
		return &x509.PEMEncodedCertificateAndKey{Crt: []byte(value(crt)), Key: []byte(value(crt + 1))}
	}
	return &Secrets{bundle: &secrets.Bundle{
		Cluster:    &secrets.Cluster{ID: value(clusterID), Secret: value(clusterSecret)},
		TrustdInfo: &secrets.TrustdInfo{Token: value(trustdToken)},
		Secrets: &secrets.Secrets{
			BootstrapToken:            value(bootstrapToken),
			AESCBCEncryptionSecret:    value(aescbcKey),
			SecretboxEncryptionSecret: value(secretboxKey),
		},
		Certs: &secrets.Certs{
			Etcd: pair(etcdCrt), K8s: pair(kubernetesCrt), K8sAggregator: pair(aggregatorCrt), OS: pair(machineCrt),
			K8sServiceAccount: &x509.PEMEncodedKey{Key: []byte(value(serviceAccountKey))},
		},
	}}
}

// value is the inverse of secretsOf.
func (s *Secrets) value(which secret) string {
	b := s.bundle
	if which.isPEM() {
		return string([secretCount][]byte{
			etcdCrt: b.Certs.Etcd.Crt, etcdKey: b.Certs.Etcd.Key,
			kubernetesCrt: b.Certs.K8s.Crt, kubernetesKey: b.Certs.K8s.Key,
			aggregatorCrt: b.Certs.K8sAggregator.Crt, aggregatorKey: b.Certs.K8sAggregator.Key,
			serviceAccountKey: b.Certs.K8sServiceAccount.Key,
			machineCrt:        b.Certs.OS.Crt, machineKey: b.Certs.OS.Key,
		}[which])
	}
	return [secretCount]string{
		clusterID: b.Cluster.ID, clusterSecret: b.Cluster.Secret,
		bootstrapToken: b.Secrets.BootstrapToken, trustdToken: b.TrustdInfo.Token,
		aescbcKey: b.Secrets.AESCBCEncryptionSecret, secretboxKey: b.Secrets.SecretboxEncryptionSecret,
	}[which]
}

// placeholder is of the last format that has no RSA key, which is slow to make.
var placeholder = sync.OnceValues(func() (*Secrets, error) { return NewSecrets(Format{1, 6}) })

// PlaceholderSecrets returns throwaway secrets, to validate arguments at plan before the real ones exist.
func PlaceholderSecrets(format Format) (*Secrets, error) {
	shared, err := placeholder()
	if err != nil {
		return nil, err
	}
	if format.contract().SecretboxEncryptionSupported() {
		return shared, nil
	}
	s := secretsOf(shared.value)
	s.bundle.Secrets.AESCBCEncryptionSecret, s.bundle.Secrets.SecretboxEncryptionSecret = shared.value(secretboxKey), ""
	return s, nil
}

// YAML returns the secrets as talosctl gen secrets writes them. A rotation adds a section, which talosctl ignores.
func (s *Secrets) YAML() string {
	root := yamltree.NewMap()
	for which := range secretCount {
		value := s.value(which)
		if value == "" {
			continue
		}
		if which.isPEM() {
			value = base64.StdEncoding.EncodeToString([]byte(value))
		}
		root = root.Set(yamltree.NewString(value), keys(secretPlaces[which].inBundle)...)
	}
	return yamltree.Write([]*yamltree.Node{s.withRotationSection(root)}, nil)
}

// String keeps the secrets out of anything that formats them by mistake.
func (s *Secrets) String() string { return "(secrets)" }

// Loses names the CAs, service account key and encryption keys that next would swap or drop.
// A step of a rotation is no loss.
func (s *Secrets) Loses(next *Secrets) []string {
	if s.phase != NoPhase && len(s.Trust().Skips(next.Trust())) == 0 {
		next = next.WithCAsOf(s)
	}
	var lost []string
	for which := range secretCount {
		name := secretPlaces[which].vital
		if name == "" || s.value(which) == "" || sameSecret(s.value(which), next.value(which)) {
			continue
		}
		if len(lost) == 0 || lost[len(lost)-1] != name {
			lost = append(lost, name)
		}
	}
	return lost
}

// sameSecret sees through differences in how a PEM block is wrapped.
func sameSecret(a, b string) bool {
	if a == b {
		return true
	}
	blockA, _ := pem.Decode([]byte(a))
	blockB, _ := pem.Decode([]byte(b))
	return blockA != nil && blockB != nil && bytes.Equal(blockA.Bytes, blockB.Bytes)
}

// Digest returns a short digest of data that cannot be checked against a guess without these secrets.
// It changes with the Talos CA.
func (s *Secrets) Digest(data []byte) string { return keyedDigest(s.bundle.Certs.OS.Key, data) }

// LastingDigest is a Digest that no rotation changes.
func (s *Secrets) LastingDigest(data []byte) string {
	return keyedDigest(s.bundle.Certs.Etcd.Key, data)
}

func keyedDigest(key, data []byte) string {
	mac := hmac.New(sha256.New, key)
	mac.Write(data)
	return hex.EncodeToString(mac.Sum(nil)[:8])
}
