package talostest

import (
	"testing"
	"time"
)

const (
	// DefaultVersion is the Talos version that a node runs unless told otherwise.
	DefaultVersion = "v1.13.9"
	// DefaultRebootTime is how long a rebooting node is down unless told otherwise.
	DefaultRebootTime = 200 * time.Millisecond
)

// NodeOptions describes a node. The zero value is a blank machine in maintenance mode.
type NodeOptions struct {
	// Address is the loopback IP address by which the node and its peers know it.
	// The default is a 127.x.y.z that no other node on this host has.
	Address string
	// Listen is the loopback host:port of the Talos API; port 0 picks one.
	// The default is Address:50000, or 127.0.0.1:0 on a host that has no 127/8.
	Listen string
	// Aliases are further names and addresses that the node's certificate
	// holds and that control planes route to it.
	Aliases []string
	// Hostname is what DHCP would hand out. A hostname in the config wins.
	Hostname string
	// Version is the Talos version, such as "v1.12.6".
	Version string
	// Schematic is the Image Factory schematic ID of the image that the node runs.
	Schematic string
	// Config is the user data that an installed node boots from. Empty is maintenance mode.
	Config string
	// RebootTime is how long the node is down in a reboot. Each of its other
	// steps (stopping, installing, starting a service) takes a third of that, a second at most.
	RebootTime time.Duration
}

// NetworkOption configures a Network.
type NetworkOption func(*networkOptions)

type networkOptions struct {
	test                     testing.TB
	logf                     func(format string, args ...any)
	onEvent                  func(Event)
	kubernetesListen         string
	realEtcd, realKubernetes bool
}

// KubernetesListen puts the Kubernetes endpoint on the given loopback host:port instead of a free one.
func KubernetesListen(hostPort string) NetworkOption {
	return func(o *networkOptions) { o.kubernetesListen = hostPort }
}

// Logf receives trouble that no API call reports, such as a listener that cannot be reopened.
// NewNetwork sends it to the test's log.
func Logf(logf func(format string, args ...any)) NetworkOption {
	return func(o *networkOptions) { o.logf = logf }
}

// EventKind says what happened to a node.
type EventKind string

// The kinds of Event. Dry runs and refused calls are not events.
const (
	EventUp        EventKind = "up"
	EventDown      EventKind = "down"
	EventApply     EventKind = "apply"
	EventBootstrap EventKind = "bootstrap"
	EventReset     EventKind = "reset"
)

// Event is something that happened to the node with the given address and endpoint.
type Event struct {
	Address, Endpoint string
	Kind              EventKind
}

// OnEvent reports events in the order in which they happen. The simulation
// stands still during the call, so observe must not call the network or a node.
func OnEvent(observe func(Event)) NetworkOption {
	return func(o *networkOptions) { o.onEvent = observe }
}

func (n *Node) report(kind EventKind) {
	if observe := n.network.options.onEvent; observe != nil {
		observe(Event{Address: n.Address(), Endpoint: n.endpoint, Kind: kind})
	}
}
