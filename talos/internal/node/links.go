package node

import (
	"context"
	"errors"
	"net/netip"
	"slices"

	"terraform-provider-talos/talos/internal/machineconfig/netif"
)

var (
	addressStatuses = resourceType{"network", "AddressStatuses.net.talos.dev"}
	addressSources  = resourceType{"network-config", "AddressSpecs.net.talos.dev"}
	operatorSources = resourceType{"network-config", "OperatorSpecs.net.talos.dev"}
)

// Attachment is where a node has one of its addresses.
type Attachment struct {
	Address netip.Addr
	Link    netif.Link
	// Others are its other physical links.
	Others []netif.Link
}

// Attachment finds the first of the addresses that rests on the node's config, or on its defaults. It gives nil if the node
// has none of them, or has it from its platform or its kernel arguments. It works in maintenance mode.
func (c *Client) Attachment(ctx context.Context, addresses []string) (*Attachment, error) {
	type source struct {
		Address         netip.Prefix
		Layer, Operator string
		Link            string `yaml:"linkName"`
	}

	held, heldErr := listSpecs[source](ctx, c, addressStatuses)
	i := slices.IndexFunc(held, func(s identified[source]) bool { return slices.Contains(addresses, s.spec.Address.Addr().String()) })
	if i < 0 {
		return nil, heldErr
	}

	own := held[i].spec
	static, staticErr := listSpecs[source](ctx, c, addressSources)
	leases, leasesErr := listSpecs[source](ctx, c, operatorSources)
	// Maintenance mode does not show these. Bare metal has a platform that runs no DHCP.
	if leasesErr != nil {
		if platform, _ := c.Platform(ctx); platform.Name == metal {
			leasesErr = nil
		}
	}
	if slices.ContainsFunc(slices.Concat(static, leases), func(s identified[source]) bool {
		gives := s.spec.Address.Addr() == own.Address.Addr() || s.spec.Operator == "dhcp4" && s.spec.Link == own.Link
		return gives && (s.spec.Layer == "platform" || s.spec.Layer == "cmdline")
	}) {
		return nil, nil //nolint:nilnil // No config can take it away.
	}

	links, err := listSpecs[struct {
		Type, Kind, Alias, Driver string
		AltNames                  []string `yaml:"altNames"`
		HardwareAddr              string   `yaml:"hardwareAddr"`
		PermanentAddr             string   `yaml:"permanentAddr"`
		BusPath                   string   `yaml:"busPath"`
	}](ctx, c, linkStatuses)

	found := &Attachment{Address: own.Address.Addr(), Link: netif.Link{Names: []string{own.Link}}}
	for _, status := range links {
		s := status.spec
		link := netif.Link{
			Names:        slices.DeleteFunc(append([]string{status.id, s.Alias}, s.AltNames...), func(name string) bool { return name == "" }),
			HardwareAddr: s.HardwareAddr, PermanentAddr: s.PermanentAddr, Driver: s.Driver, BusPath: s.BusPath, Physical: s.Type == "ether" && s.Kind == "",
		}
		if status.id == own.Link {
			found.Link = link
		} else if link.Physical {
			found.Others = append(found.Others, link)
		}
	}
	return found, errors.Join(err, Ignore(staticErr, Unsupported), Ignore(leasesErr, Unsupported))
}
