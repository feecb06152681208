package machineconfig

import (
	"cmp"
	"errors"

	"terraform-provider-talos/talos/internal/machineconfig/yamltree"
)

// Install is where and what a config installs. Disk is "" if a selector picks it.
type Install struct{ Disk, Image string }

// Install reads machine.install.
func (c *Config) Install() Install {
	section := c.main().Get("machine", "install")
	if section.Get("diskSelector") != nil {
		return Install{Image: section.TextAt("image")}
	}
	return Install{Disk: section.TextAt("disk"), Image: section.TextAt("image")}
}

// WithInstallImage returns this config's text with that installer.
func (c *Config) WithInstallImage(image string) (string, error) {
	switch install := c.docs.root(installID); {
	case c.Install().Image == image:
		return c.text, nil
	case install != nil:
		return c.docs.with(installID, install.Set(yamltree.NewString(image), "installer", "image")).write(false, false)
	case c.main() == nil:
		return "", errors.New("needs a config with a v1alpha1 document")
	default:
		return c.docs.setMain(yamltree.NewString(image), "machine", "install", "image").write(false, false)
	}
}

// Kubernetes gives the URL of the cluster's API, and its CA's certificate as PEM.
func (c *Config) Kubernetes() (endpoint, ca string) {
	return c.main().TextAt("cluster", "controlPlane", "endpoint"), c.secret(kubernetesCrt)
}

// Discovers reports whether cluster discovery is on.
func (c *Config) Discovers() bool {
	return c.main().TextAt("cluster", "discovery", "enabled") == "true"
}

// Hostname is the one that the config sets, or "".
func (c *Config) Hostname() string {
	hostname := c.main().TextAt("machine", "network", "hostname")
	for _, d := range c.docs {
		if d.id.kind == "HostnameConfig" {
			hostname = cmp.Or(d.root.TextAt("hostname"), hostname)
		}
	}
	return hostname
}
