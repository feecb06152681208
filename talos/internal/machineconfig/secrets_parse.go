package machineconfig

import (
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/siderolabs/crypto/x509"

	"terraform-provider-talos/talos/internal/machineconfig/yamltree"
)

const secretsAdvice = "give the text of a secrets.yaml from talosctl gen secrets, or of a control plane config"

// ParseSecrets reads a secrets.yaml or a control plane config, or the file after an @. It refuses a worker's config or an
// incomplete one, naming what is missing.
func ParseSecrets(text string) (*Secrets, error) {
	found, err := findSecrets(text)
	if err != nil {
		return nil, err
	}
	if found.foreignKeys {
		return nil, errors.New("its KubeEtcdEncryptionConfig has a key other than secretbox's key2 and aescbc's key1, so a generated config could not " +
			"read the cluster's Secrets; give a secrets.yaml as with_secrets, and that document as a patch")
	}
	for which := range secretCount {
		if cause := yamltree.Unfilled(found.text(which)); cause != "" {
			return nil, fmt.Errorf("%s holds %s", found.path(which), cause)
		}
	}
	if err := found.requireAll(); err != nil {
		return nil, err
	}
	return found.read()
}

// RecoverSecrets is ParseSecrets for a config that is too old to have every secret. It needs only the Talos CA.
// Generate refuses a result that is incomplete.
func RecoverSecrets(text string) (*Secrets, error) {
	found, err := findSecrets(text)
	if err != nil {
		return nil, err
	}
	if found.text(machineCrt) == "" || found.text(machineKey) == "" {
		return nil, found.requireAll()
	}
	return found.read()
}

// secretsDocument is a secrets.yaml, or a config's v1alpha1 document, folded.
type secretsDocument struct {
	root     *yamltree.Node
	isConfig bool
	// foreignKeys is set if the config has encryption keys that root cannot hold.
	foreignKeys bool
}

func findSecrets(text string) (secretsDocument, error) {
	text, path, err := Dereference(text)
	if err != nil {
		return secretsDocument{}, errors.New(Patch{path: path}.inFile(err.Error()))
	}
	roots, err := readInput(text, "")
	if err != nil {
		return secretsDocument{}, fmt.Errorf("the text %w", err)
	}
	for _, root := range roots {
		// talosctl get machineconfig wraps the config in a resource, as text or as a map.
		if spec := root.Get("spec"); spec != nil && root.Get("metadata") != nil {
			if spec.Kind == yamltree.String {
				return findSecrets(spec.Text)
			}
			root = spec
		}
		switch {
		case root.Get("kind") != nil:
		case root.Get("machine") != nil:
			docs := documents{{id: mainID, root: root}}
			for _, other := range roots {
				docs = append(docs, document{id: identify(other), root: other})
			}
			return secretsDocument{docs.folded(), true, docs.hasForeignKeys()}, nil
		case root.Get("certs") != nil || root.Get("secrets") != nil || root.Get("trustdinfo") != nil || root.Get("cluster") != nil:
			return secretsDocument{root: root}, nil
		case root.Get("contexts") != nil:
			return secretsDocument{}, errors.New("this is a talosconfig or a kubeconfig, which holds none of the cluster's secrets; " + secretsAdvice)
		case root.IsScalar():
			return secretsDocument{}, errors.New("this is plain text, perhaps a path that needs @ or file(); " + secretsAdvice)
		}
	}
	return secretsDocument{}, errors.New("no secrets found; " + secretsAdvice)
}

func (d secretsDocument) path(which secret) string {
	if d.isConfig {
		return secretPlaces[which].inConfig
	}
	return secretPlaces[which].inBundle
}

func (d secretsDocument) text(which secret) string { return d.root.TextAt(keys(d.path(which))...) }

func (d secretsDocument) requireAll() error {
	missing := missingSecrets(d.text, d.path)
	switch {
	case missing == "":
		return nil
	case roleOf(d.root) == Worker:
		return fmt.Errorf("this is a worker's config, which is missing %s; %s", missing, secretsAdvice)
	}
	return fmt.Errorf("the secrets are incomplete: missing %s; %s", missing, secretsAdvice)
}

// missingSecrets lists the paths of the secrets that have no value. Either encryption key will do.
func missingSecrets(value, path func(secret) string) string {
	var missing []string
	for which := range secretCount {
		if !which.isEncryptionKey() && value(which) == "" {
			missing = append(missing, path(which))
		}
	}
	if value(aescbcKey) == "" && value(secretboxKey) == "" {
		missing = append(missing, path(secretboxKey)+" or "+path(aescbcKey))
	}
	return strings.Join(missing, ", ")
}

func (d secretsDocument) read() (*Secrets, error) {
	var values [secretCount]string
	for which := range secretCount {
		value := d.text(which)
		if value == x509.Redacted {
			return nil, fmt.Errorf("%s is redacted; %s, with its secrets", d.path(which), secretsAdvice)
		}
		if which.isPEM() {
			decoded, err := base64.StdEncoding.DecodeString(value)
			if err != nil {
				return nil, fmt.Errorf("%s is not base64; it must be base64 of PEM text", d.path(which))
			}
			value = string(decoded)
		}
		values[which] = value
	}

	for _, crt := range []secret{etcdCrt, kubernetesCrt, aggregatorCrt, machineCrt} {
		if values[crt] != "" && values[crt+1] != "" {
			if _, err := tls.X509KeyPair([]byte(values[crt]), []byte(values[crt+1])); err != nil {
				return nil, fmt.Errorf("%s and %s are not a PEM certificate and its key", d.path(crt), d.path(crt+1))
			}
		}
	}
	if key := values[serviceAccountKey]; key != "" {
		if _, err := (&x509.PEMEncodedKey{Key: []byte(key)}).GetKey(); err != nil {
			return nil, fmt.Errorf("%s is not a PEM private key", d.path(serviceAccountKey))
		}
	}
	if token := values[bootstrapToken]; token != "" && strings.Count(token, ".") != 1 {
		return nil, fmt.Errorf("%s is not a bootstrap token, which is an ID and a secret with a dot between them", d.path(bootstrapToken))
	}
	return d.readRotationSection(secretsOf(func(which secret) string { return values[which] }))
}
