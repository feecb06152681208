package node

import (
	"context"
	"net/netip"
	"slices"
	"strings"
)

var (
	nodeAddresses    = resourceType{"network", "NodeAddresses.net.talos.dev"}
	hostnameStatuses = resourceType{"network", "HostnameStatuses.net.talos.dev"}
	affiliates       = resourceType{"cluster", "Affiliates.cluster.talos.dev"}
	kubeletAddresses = resourceType{"k8s", "NodeIPs.kubernetes.talos.dev"}
	clusterEndpoints = resourceType{"controlplane", "Endpoints.kubernetes.talos.dev"}
)

type addressList struct{ Addresses []string }

func isIP(host string) bool {
	_, err := netip.ParseAddr(host)

	return err == nil
}

// Addresses gives the IP addresses that the node has now. It works in maintenance mode.
func (c *Client) Addresses(ctx context.Context) ([]string, error) {
	return c.addresses(ctx, "current")
}

// KubeletAddress gives the IP address that the node registers in Kubernetes.
func (c *Client) KubeletAddress(ctx context.Context) (string, error) {
	spec, err := getSpec[addressList](ctx, c, kubeletAddresses, "kubelet")
	if len(spec.Addresses) > 0 {
		return spec.Addresses[0], nil
	}

	if err == nil || Is(err, NotFound) {
		err = Pending(c.target, "without an address for its kubelet")
	}

	return "", err
}

func (c *Client) addresses(ctx context.Context, id string) ([]string, error) {
	spec, err := getSpec[addressList](ctx, c, nodeAddresses, id)

	for i, prefix := range spec.Addresses {
		spec.Addresses[i], _, _ = strings.Cut(prefix, "/")
	}

	return spec.Addresses, err
}

// Hostname gives the node's hostname, without its domain. It works in maintenance mode.
func (c *Client) Hostname(ctx context.Context) (string, error) {
	spec, err := getSpec[struct{ Hostname string }](ctx, c, hostnameStatuses, "hostname")

	return spec.Hostname, err
}

// Peer is a machine of the node's cluster, which may be the node itself.
type Peer struct {
	NodeID       string
	Hostname     string
	Addresses    []Address
	ControlPlane bool
}

// Peers gives the machines that the node knows through cluster discovery, and the control planes that it knows through
// Kubernetes. With discovery off and no API server in reach there are none.
func (c *Client) Peers(ctx context.Context) ([]Peer, error) {
	// Discovery's members are keyed by name, so there a dead machine can hide its successor.
	members, err := listSpecs[struct {
		NodeID      string `yaml:"nodeId"`
		Hostname    string
		Nodename    string
		Addresses   []string
		MachineType string `yaml:"machineType"`
	}](ctx, c, affiliates)
	if err != nil && !Is(err, Unsupported) {
		return nil, err
	}

	var (
		peers []Peer
		known []string
	)

	for _, member := range members {
		if addresses := parseAll(member.spec.Addresses); len(addresses) > 0 && member.spec.Nodename != "" {
			known = append(known, member.spec.Addresses...)
			peers = append(peers, Peer{
				NodeID: member.spec.NodeID, Hostname: member.spec.Hostname, Addresses: addresses, ControlPlane: member.spec.MachineType != "worker",
			})
		}
	}

	servers, err := getSpec[addressList](ctx, c, clusterEndpoints, "kube-apiserver")
	if err != nil && !Is(err, NotFound, Unsupported) {
		return nil, err
	}

	for _, address := range parseAll(servers.Addresses) {
		if !slices.Contains(known, address.Host) {
			peers = append(peers, Peer{Addresses: []Address{address}, ControlPlane: true})
		}
	}

	return peers, nil
}

// parseAll gives the distinct addresses among hosts.
func parseAll(hosts []string) []Address {
	var addresses []Address

	for _, host := range hosts {
		if address, err := ParseAddress(host); err == nil && !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}

	return addresses
}
