package machineconfig

import (
	"cmp"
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

// StaticAddresses are the IP addresses that the config gives its links.
func (c *Config) StaticAddresses() []string {
	links := slices.Clone(c.main().Get("machine", "network", "interfaces").Elements())
	for _, link := range slices.Clone(links) {
		links = append(links, link.Get("vlans").Elements()...)
	}
	for _, d := range c.docs {
		links = append(links, d.root)
	}
	var addresses []string
	for _, link := range links {
		for _, entry := range slices.Concat(link.Get("addresses").Elements(), []*yamltree.Node{link.Get("cidr")}) {
			host, _, _ := strings.Cut(cmp.Or(entry.TextAt("address"), entry.TextAt()), "/")
			if address, err := netip.ParseAddr(host); err == nil {
				addresses = append(addresses, address.String())
			}
		}
	}
	return addresses
}
