package talostest

import (
	"errors"
	"io"
	"slices"
	"strings"
	"unique"

	"github.com/blang/semver/v4"
	taloscrypto "github.com/siderolabs/crypto/x509"
	"github.com/siderolabs/talos/pkg/machinery/config"
	documents "github.com/siderolabs/talos/pkg/machinery/config/config"
	"github.com/siderolabs/talos/pkg/machinery/config/configloader"
	"github.com/siderolabs/talos/pkg/machinery/config/container"
	"github.com/siderolabs/talos/pkg/machinery/config/encoder"
	"github.com/siderolabs/talos/pkg/machinery/config/machine"
	"github.com/siderolabs/talos/pkg/machinery/config/types/v1alpha1"
	"github.com/siderolabs/talos/pkg/machinery/nethelpers"
	"github.com/siderolabs/talos/pkg/machinery/textdiff"
	"gopkg.in/yaml.v3"
)

// authority identifies a CA by its certificate, and is cheap to compare.
type authority = unique.Handle[string]

// machineConfig is a parsed config. It never changes.
type machineConfig struct {
	text     string
	provider config.Provider
	carried  string // the documents that machinery does not know

	// documents are those of Talos 1.14's kinds. Their settings are also copied into provider.
	documents []*newDocument
	conflicts []error

	// What follows is set for a config that a node can boot from.
	complete                     bool
	controlPlane, initNode       bool
	machineCA, etcdCA, clusterCA authority
	machineCAs, clusterCAs       authorities
	hostname, domain             string
	stableHostname               bool
	kubeletImage                 string
	kubeletVersion               *semver.Version
	podImages                    podImages
	withoutCNI                   bool
	podSpecs                     [3]digest
	kubeletSpec                  digest
	link                         linkSettings
}

// tolerance is what parseConfig lets through that machinery would refuse.
type tolerance int

const (
	nothingUnknown tolerance = iota
	newKinds                 // those of Talos 1.14
	unknownKinds
	anyUnknown
)

func parseConfig(text string, tolerated tolerance) (*machineConfig, error) {
	cfg := &machineConfig{text: text}

	var err error

	cfg.provider, err = configloader.NewFromBytes([]byte(text))
	if err != nil && tolerated != nothingUnknown {
		err = cfg.loadEachDocument(tolerated, err)
	}

	if err != nil {
		return nil, err
	}

	if raw := cfg.provider.RawV1Alpha1(); raw != nil && raw.MachineConfig != nil && hasEndpoint(raw.ClusterConfig) {
		cfg.summarise()
	}

	return cfg, nil
}

func hasEndpoint(cluster *v1alpha1.ClusterConfig) bool {
	return cluster != nil && cluster.ControlPlane != nil && cluster.ControlPlane.Endpoint != nil && cluster.ControlPlane.Endpoint.URL != nil
}

// parseUserData is for configs that skip the API's validation. Its errors hold no values, which the parser's may.
func parseUserData(text string) (*machineConfig, error) {
	cfg, err := parseConfig(text, anyUnknown)

	switch {
	case err != nil:
		return nil, errors.New("the text is not a Talos machine config; check it with talosctl validate")
	case !cfg.complete && cfg.provider.RawV1Alpha1() != nil:
		return nil, errors.New("the config needs a machine section, and cluster.controlPlane.endpoint or a KubeClusterConfig")
	default:
		return cfg, nil
	}
}

// loadEachDocument gives refusal, which is machinery's of the whole text, for text that is no YAML.
func (c *machineConfig) loadEachDocument(tolerated tolerance, refusal error) error {
	var (
		known   []documents.Document
		hostDNS bool
	)

	for decoder := yaml.NewDecoder(strings.NewReader(c.text)); ; {
		var content map[string]yaml.Node

		if err := decoder.Decode(&content); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return refusal
		}

		if len(content) == 0 {
			continue
		}

		text, err := yaml.Marshal(content)
		if err != nil {
			return err
		}

		kind, hasKind := content["kind"]

		loadable, err := withoutNewKeys(kind.Value, text)
		if err != nil {
			return err
		}

		hostDNS = hostDNS || kind.Value == "ResolverConfig" && len(content["hostDNS"].Content) > 0

		switch loaded, err := configloader.NewFromBytes(loadable); {
		case err == nil:
			known = append(known, loaded.Documents()...)
		case slices.Contains(kindsOf114, kind.Value):
			document := &newDocument{text: string(text)}
			if err = yaml.Unmarshal(text, document); err != nil {
				return err
			}

			c.documents, c.carried = append(c.documents, document), c.carried+"---\n"+document.text
		case tolerated == newKinds:
			return err
		case hasKind && (tolerated == anyUnknown || strings.HasSuffix(err.Error(), "not registered")):
			c.carried += "---\n" + string(text)
		case tolerated == anyUnknown:
			var document v1alpha1.Config

			if yaml.Unmarshal(text, &document) != nil || document.MachineConfig == nil {
				return err
			}

			known = append(known, &document)
		default:
			return err
		}
	}

	if len(known) == 0 && c.carried == "" {
		return configloader.ErrNoConfig
	}

	var err error

	for _, document := range known {
		if raw, ok := document.(*v1alpha1.Config); ok {
			c.conflicts = conflictsOf(raw, c.documents, hostDNS)

			for _, d := range c.documents {
				err = errors.Join(err, d.copyTo(raw))
			}
		}
	}

	if err != nil {
		return err
	}

	c.provider, err = container.NewReadonly([]byte(c.text), known...)

	return err
}

func (c *machineConfig) summarise() {
	node, cluster := c.provider.Machine(), c.provider.Cluster()

	c.complete = true
	c.controlPlane, c.initNode = node.Type().IsControlPlane(), node.Type() == machine.TypeInit
	c.machineCA = authorityOf(node.Security().IssuingCA())
	c.etcdCA = authorityOf(cluster.Etcd().CA())
	c.clusterCA = authorityOf(cluster.IssuingCA())
	c.machineCAs = authoritiesOf(c.machineCA, node.Security().AcceptedCAs())
	c.clusterCAs = authoritiesOf(c.clusterCA, cluster.AcceptedCAs())
	c.kubeletImage = node.Kubelet().Image()
	c.kubeletVersion = imageVersion(c.kubeletImage)
	c.podImages = podImages{cluster.APIServer().Image(), cluster.ControllerManager().Image(), cluster.Scheduler().Image()}
	c.withoutCNI = cluster.Network().CNI().Name() == "none" || c.document("KubeNetworkConfig") != nil && c.document("KubeFlannelCNIConfig") == nil
	c.podSpecs, c.kubeletSpec = c.digestPods(), c.digestKubelet()
	c.link = linkSettingsOf(c.provider)

	if hostname := c.provider.NetworkHostnameConfig(); hostname != nil {
		c.hostname, c.domain, _ = strings.Cut(hostname.Hostname(), ".")
		c.stableHostname = hostname.AutoHostname() == nethelpers.AutoHostnameKindStable
	}
}

func authorityOf(ca *taloscrypto.PEMEncodedCertificateAndKey) authority {
	if ca == nil {
		return unique.Make("")
	}

	return unique.Make(string(ca.Crt))
}

// String returns the config as it was sent, or "" for none.
func (c *machineConfig) String() string {
	if c == nil {
		return ""
	}

	return c.text
}

// diffConfigs shows values, secrets among them, as a real node's diff does.
func diffConfigs(before, after *machineConfig) (string, error) {
	var texts [2]string

	for i, cfg := range []*machineConfig{before, after} {
		if cfg == nil {
			continue
		}

		encoded, err := cfg.provider.EncodeString(encoder.WithComments(encoder.CommentsDisabled))
		if err != nil {
			return "", err
		}

		texts[i] = encoded + cfg.carried
	}

	return textdiff.Diff(texts[0], texts[1])
}
