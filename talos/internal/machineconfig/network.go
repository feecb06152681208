package machineconfig

import (
	"cmp"
	"net/netip"
	"path"
	"slices"
	"strings"

	"terraform-provider-talos/talos/internal/machineconfig/netif"
	"terraform-provider-talos/talos/internal/machineconfig/yamltree"
)

// links are the v1alpha1 interfaces with their VLANs, and every document, since many kinds are links.
func (docs documents) links() []*yamltree.Node {
	interfaces := docs.root(mainID).Get("machine", "network", "interfaces").Elements()
	links := slices.Clone(interfaces)
	for _, link := range interfaces {
		links = append(links, link.Get("vlans").Elements()...)
	}
	for _, d := range docs {
		links = append(links, d.root)
	}
	return links
}

type staticAddress struct {
	prefix netip.Prefix
	value  *yamltree.Node
	// local is set on a link that leads nowhere, where many machines may have one address.
	local bool
}

func (docs documents) staticAddresses() (all []staticAddress) {
	for _, link := range docs.links() {
		local := cmp.Or(link.TextAt("interface"), link.TextAt("name")) == "lo" || link.TextAt("dummy") == "true" ||
			link.TextAt("kind") == "DummyLinkConfig" || link.TextAt("kind") == "BridgeConfig" && link.Get("links").Len() == 0

		for _, value := range append([]*yamltree.Node{link.Get("cidr")}, link.Get("addresses").Elements()...) {
			text := cmp.Or(value.TextAt("address"), value.TextAt())
			if address, err := netip.ParseAddr(text); err == nil {
				text = netip.PrefixFrom(address, address.BitLen()).String()
			}
			if prefix, err := netip.ParsePrefix(text); err == nil {
				all = append(all, staticAddress{prefix, value, local || prefix.Addr().IsLinkLocalUnicast()})
			}
		}
	}
	return all
}

// StaticAddresses are the IP addresses that the config gives its links.
func (c *Config) StaticAddresses() (addresses []string) {
	for _, own := range c.docs.staticAddresses() {
		addresses = append(addresses, own.prefix.Addr().String())
	}
	return addresses
}

// ExclusiveAddresses are those that no other machine may have. One with no subnet may be a floating one, unless the
// node is reached at it.
func (c *Config) ExclusiveAddresses(reachedAt string) (addresses []string) {
	for _, own := range c.docs.staticAddresses() {
		if address := own.prefix.Addr().String(); !own.local && (!own.prefix.IsSingleIP() || address == reachedAt) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// VirtualIPs are the shared addresses that a control plane takes only once etcd has elected it.
func (c *Config) VirtualIPs() (addresses []string) {
	for _, link := range c.docs.links() {
		text := link.TextAt("vip", "ip")
		if strings.HasSuffix(link.TextAt("kind"), "VIPConfig") {
			text = link.TextAt("name")
		}
		if address, err := netip.ParseAddr(text); err == nil {
			addresses = append(addresses, address.String())
		}
	}
	return addresses
}

// linkKinds end the default DHCP on every link, with their first document.
var linkKinds = placesOf("LinkConfig BondConfig BridgeConfig VLANConfig VRFConfig VethConfig DummyLinkConfig WireguardConfig DHCPv4Config DHCPv6Config")

// MayLease reports whether a DHCP client may run for the link, or for a bond or a bridge that takes its lease over.
// Others are the machine's other physical links.
func (c *Config) MayLease(link netif.Link, others []netif.Link) bool {
	isOther := func(picks func(netif.Link) bool) bool { return !picks(link) && slices.ContainsFunc(others, picks) }
	byDefault := link.Physical

	for _, device := range c.docs.root(mainID).Get("machine", "network", "interfaces").Elements() {
		picks := func(l netif.Link) bool { return isPickedBy(l, device) }
		leases := func(n *yamltree.Node) bool {
			return n.TextAt("dhcp") == "true" && n.TextAt("dhcpOptions", "ipv4") != "false"
		}
		if leases(device) && !isOther(picks) || !link.Physical && slices.ContainsFunc(device.Get("vlans").Elements(), leases) {
			return true
		}
		byDefault = byDefault && !picks(link)
	}

	for _, d := range c.docs {
		if d.id.kind == "DHCPv4Config" && !isOther(func(l netif.Link) bool { return slices.Contains(l.Names, d.id.name) }) {
			return true
		}
		byDefault = byDefault && !linkKinds[d.id.kind]
	}
	return byDefault
}

// isPickedBy reports whether a v1alpha1 interface names the link, or makes it a part of its bond or bridge.
func isPickedBy(l netif.Link, device *yamltree.Node) bool {
	names := slices.Concat([]*yamltree.Node{device.Get("interface")}, device.Get("bond", "interfaces").Elements(), device.Get("bridge", "interfaces").Elements())
	selectors := append([]*yamltree.Node{device.Get("deviceSelector")}, device.Get("bond", "deviceSelectors").Elements()...)

	return slices.ContainsFunc(names, func(name *yamltree.Node) bool { return slices.Contains(l.Names, name.TextAt()) }) ||
		slices.ContainsFunc(selectors, func(selector *yamltree.Node) bool { return linkMatches(l, selector) })
}

func linkMatches(l netif.Link, selector *yamltree.Node) bool {
	values := map[string]string{"hardwareAddr": l.HardwareAddr, "permanentAddr": l.PermanentAddr, "driver": l.Driver, "busPath": l.BusPath}
	values["physical"] = yamltree.NewBool(l.Physical).Text

	return selector.Len() > 0 && !slices.ContainsFunc(selector.Entries, func(e yamltree.Entry) bool {
		matched, _ := path.Match(strings.ToLower(e.Value.Text), strings.ToLower(values[e.Key]))
		return !matched
	})
}

// SetsLinks reports whether a path of ChangedPaths can change which addresses a node has.
func SetsLinks(path string) bool {
	kind, _, _ := strings.Cut(strings.ReplaceAll(path, "/", "."), ".")
	return strings.HasPrefix(path, "machine.network.interfaces") || linkKinds[kind]
}
