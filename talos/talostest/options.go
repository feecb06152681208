package talostest

import (
	"cmp"
	"fmt"
	"testing"
	"time"
)

const (
	// DefaultVersion is the Talos version that a node runs unless told otherwise.
	DefaultVersion = "v1.13.9"
	// DefaultRebootTime is how long a rebooting node is down unless told otherwise.
	DefaultRebootTime = 200 * time.Millisecond
	// PlatformContainer is the Platform of a node in a container. It has no disks, UUID or permanent MAC address,
	// shares its boot ID with the network's other containers, and refuses reboots, upgrades and wipes.
	PlatformContainer = "container"
)

// NodeOptions describes a node. The zero value is a blank machine in maintenance mode.
type NodeOptions struct {
	// Address is the loopback IP address by which the node and its peers know it.
	// The default is a 127.x.y.z that no other node on this host has.
	Address string
	// Listen is the loopback host:port of the Talos API; port 0 picks one.
	// The default is Address:50000, or 127.0.0.1:0 on a host that has no 127/8.
	// One on another host than Address is NAT: the node knows nothing of that host.
	Listen string
	// ExtraAddresses are further loopback addresses of the node, such as those of ReserveAddress.
	// It listens on them too, unless Listen is set.
	ExtraAddresses []string
	// KubeletAddress and EtcdAddress are what the kubelet registers and etcd advertises.
	// Each is Address or one of ExtraAddresses. The default is Address.
	KubeletAddress, EtcdAddress string
	// FollowsConfig makes Address a DHCP lease. The node moves to the static address that its config
	// gives eth0, and back when the config goes. A config that leaves it no loopback address cuts it off.
	// It excludes Listen, and a member of a real etcd cannot move.
	FollowsConfig bool
	// Aliases are further names and addresses that the node's certificate
	// holds and that control planes route to it.
	Aliases []string
	// Hostname is what DHCP would hand out. A hostname in the config wins.
	// With neither, a generated config gives the node a name that changes with every wipe.
	Hostname string
	// Version is the Talos version, such as "v1.12.6".
	Version string
	// Schematic is the Image Factory schematic ID of the image that the node runs.
	Schematic string
	// Extensions are the names of the system extensions that it has with that schematic.
	Extensions []string
	// Config is the user data that an installed node boots from. Empty is maintenance mode.
	Config string
	// RebootTime is how long the node is down in a reboot. Each of its other
	// steps (stopping, installing, starting a service) takes a third of that, a second at most.
	RebootTime time.Duration

	// UUID and MAC are the machine's SMBIOS UUID and the permanent address of its eth0, such as "02:00:00:00:00:01".
	// They outlast a wipe. By default no other machine has them.
	UUID, MAC string
	// Platform is a name such as "hcloud", or PlatformContainer. The default is "metal".
	Platform string
	// SecureBoot is what the node's SecurityState reports.
	SecureBoot bool
	// GRUB makes the node boot by GRUB. An installer then changes its platform
	// only if the config sets machine.install.grubUseUKICmdline.
	GRUB bool
	// ExtraDisks are block devices beside /dev/sda, /dev/sdb and /dev/sr0, such as "/dev/nvme0n1".
	ExtraDisks []string
	// Installed puts Talos on the disk of a node without Config, as a cloud image does.
	Installed bool
	// BootsInstaller makes a first install boot the release, schematic and platform of
	// machine.install.image. Without it, the node keeps its own.
	BootsInstaller bool

	// SnapshotPadding adds that many MiB of free pages to each snapshot of a modelled etcd, without holding them in memory.
	SnapshotPadding int

	// InstallDelay is how long the stage is "booting" between a first config and the install. The default is none.
	InstallDelay time.Duration
	// InstallTime is how long the installer runs, also in an upgrade. The default is one step.
	InstallTime time.Duration
	// ReaderRoleTime is how long after a first config a node of Talos 1.13 or later grants every
	// client the reader role alone, although it has its new certificate. The default is none.
	ReaderRoleTime time.Duration
	// DataDelay is how long a control plane that joins etcd has a member, but no data yet. The default is one step.
	DataDelay time.Duration
	// JoinTime is how long a control plane that joins etcd is a learner. The default is one step.
	JoinTime time.Duration
	// PodDelay is how long a static pod or the kubelet runs on after the config has changed it.
	// The default is one step.
	PodDelay time.Duration
	// CrashTime is how long a kube-apiserver in a crash loop shows as Ready. The default is RebootTime.
	CrashTime time.Duration
}

// delays are the durations of NodeOptions, with their defaults filled in.
type delays struct {
	rebootTime, pause                         time.Duration
	installDelay, installTime, readerRoleTime time.Duration
	dataDelay, joinTime, podDelay, crashTime  time.Duration
}

func (o NodeOptions) delays() (delays, error) {
	if o.RebootTime < 0 {
		return delays{}, fmt.Errorf("the reboot time %s is negative", o.RebootTime)
	}

	if least := min(o.InstallDelay, o.InstallTime, o.ReaderRoleTime, o.DataDelay, o.JoinTime, o.PodDelay, o.CrashTime); least < 0 {
		return delays{}, fmt.Errorf("the duration %s is negative", least)
	}

	rebootTime := cmp.Or(o.RebootTime, DefaultRebootTime)
	pause := min(rebootTime/3, time.Second)

	return delays{
		rebootTime: rebootTime, pause: pause,
		installDelay: o.InstallDelay, installTime: cmp.Or(o.InstallTime, pause), readerRoleTime: o.ReaderRoleTime,
		dataDelay: cmp.Or(o.DataDelay, pause), joinTime: cmp.Or(o.JoinTime, pause),
		podDelay: cmp.Or(o.PodDelay, pause), crashTime: cmp.Or(o.CrashTime, rebootTime),
	}, nil
}

// NetworkOption configures a Network.
type NetworkOption func(*networkOptions)

type networkOptions struct {
	test                     testing.TB
	logf                     func(format string, args ...any)
	onEvent                  func(Event)
	kubernetesListen         string
	factory                  *Factory
	vipDelay                 time.Duration
	realEtcd, realKubernetes bool
}

// KubernetesListen puts the Kubernetes endpoint on the given loopback host:port instead of a free one.
func KubernetesListen(hostPort string) NetworkOption {
	return func(o *networkOptions) { o.kubernetesListen = hostPort }
}

// SlowVIP makes the Kubernetes endpoint a virtual IP. One control plane holds it, and another takes it
// only after the delay: when the holder's API server stops, and after a bootstrap or a recovery.
func SlowVIP(delay time.Duration) NetworkOption {
	return func(o *networkOptions) { o.vipDelay = delay }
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
		observe(Event{Address: n.Address(), Endpoint: n.Endpoint(), Kind: kind})
	}
}
