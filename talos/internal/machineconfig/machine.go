package machineconfig

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"strings"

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

// links are the v1alpha1 interfaces with their VLANs, and every document, since many kinds are links.
func (c *Config) links() []*yamltree.Node {
	interfaces := c.main().Get("machine", "network", "interfaces").Elements()
	links := slices.Clone(interfaces)
	for _, link := range interfaces {
		links = append(links, link.Get("vlans").Elements()...)
	}
	for _, d := range c.docs {
		links = append(links, d.root)
	}
	return links
}

// StaticAddresses are the IP addresses that the config gives its links.
func (c *Config) StaticAddresses() (addresses []string) {
	for _, link := range c.links() {
		addresses = appendIP(addresses, link.TextAt("cidr"))
		for _, entry := range link.Get("addresses").Elements() {
			addresses = appendIP(addresses, cmp.Or(entry.TextAt("address"), entry.TextAt()))
		}
	}
	return addresses
}

// VirtualIPs are the shared addresses that a control plane takes only once etcd has elected it.
func (c *Config) VirtualIPs() (addresses []string) {
	for _, link := range c.links() {
		addresses = appendIP(addresses, link.TextAt("vip", "ip"))
		if strings.HasSuffix(link.TextAt("kind"), "VIPConfig") {
			addresses = appendIP(addresses, link.TextAt("name"))
		}
	}
	return addresses
}

func appendIP(addresses []string, prefix string) []string {
	host, _, _ := strings.Cut(prefix, "/")
	if address, err := netip.ParseAddr(host); err == nil {
		return append(addresses, address.String())
	}
	return addresses
}
