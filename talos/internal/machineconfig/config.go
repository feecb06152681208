package machineconfig

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"k8s.io/utils/lru"

	"terraform-provider-talos/talos/internal/machineconfig/schema"
	"terraform-provider-talos/talos/internal/machineconfig/yamltree"
)

// Config is a parsed machine config, for reading. It is safe for concurrent use.
type Config struct {
	text     string
	docs     documents
	findings []schema.Finding // what this machinery does not understand in it

	meaning func() *meaning
	main    func() *yamltree.Node // the v1alpha1 document, folded
}

// Parse reads a config. It tolerates unknown keys and kinds.
func Parse(text string) (*Config, error) {
	config, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("the config %w", err)
	}
	return config, nil
}

// recent has the configs that were parsed last. A plan meets each text many times: in state, on the node, and as the base of patches.
var recent = lru.New(64)

func parse(text string) (*Config, error) {
	if config, found := recent.Get(text); found {
		return config.(*Config), nil //nolint:forcetypeassert // Added below.
	}
	config, err := parseAnew(text)
	if err == nil {
		recent.Add(text, config)
	}
	return config, err
}

func parseAnew(text string) (*Config, error) {
	roots, err := readInput(text, "")
	if err != nil {
		return nil, err
	}
	var conformer schema.Conformer
	var docs documents
	seen := map[documentID]bool{}
	for _, root := range roots {
		if !slices.ContainsFunc([]string{"kind", "version", "machine", "cluster"}, func(key string) bool { return root.Get(key) != nil }) {
			return nil, errors.New("is not a Talos machine config; give its text, such as a control_plane_config, and read a path with file()")
		}
		d := readDocument(root, &conformer)
		if seen[d.id] {
			if d.id == mainID {
				return nil, errors.New("has two v1alpha1 documents; give one of them as a patch")
			}
			return nil, fmt.Errorf("has two %s documents; give one of them as a patch", d.id.path())
		}
		seen[d.id] = true
		docs = append(docs, d)
	}
	if len(docs) == 0 {
		return nil, errors.New("is empty")
	}
	docs = docs.tidy()
	return &Config{text, docs, conformer.Findings, sync.OnceValue(docs.meaning), sync.OnceValue(docs.folded)}, nil
}

// Role is the machine's role, with init counted as ControlPlane. It is "" for a config that has no machine.type.
func (c *Config) Role() Role { return roleOf(c.main()) }

func roleOf(main *yamltree.Node) Role {
	switch main.TextAt("machine", "type") {
	case "controlplane", "init":
		return ControlPlane
	case "worker", "join":
		return Worker
	}
	return ""
}

// MachineCA is the Talos CA's certificate as PEM, or "".
func (c *Config) MachineCA() string { return c.secret(machineCrt) }

// KubernetesVersions returns the versions in the images' tags, such as "1.36.3", or "" where there is none.
func (c *Config) KubernetesVersions() (apiServer, kubelet string) {
	return imageVersion(c.main().TextAt("cluster", "apiServer", "image")), imageVersion(c.main().TextAt("machine", "kubelet", "image"))
}

// WithKubeletImageOf returns this config's text with other's kubelet image.
func (c *Config) WithKubeletImageOf(other *Config) (string, error) {
	path := keys("machine.kubelet.image")
	if c.main().TextAt(path...) == other.main().TextAt(path...) {
		return c.text, nil
	}
	if c.main() == nil {
		return "", errors.New("the config has no v1alpha1 document to hold a kubelet image")
	}
	image := other.main().Get(path...)
	if kubelet := c.docs.root(kubeletID); kubelet != nil {
		return c.docs.with(kubeletID, kubelet.Set(image, "image")).write(false, false)
	}
	return c.docs.setMain(image, path...).tidy().write(false, false)
}
