package talostest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/blang/semver/v4"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/siderolabs/talos/pkg/machinery/resources/block"
)

// Node is one simulated machine.
type Node struct {
	delays
	addressing

	network      *Network
	aliases      []string
	bootHostname string // the one that it has without a config
	namedByDHCP  bool
	uuid         string
	mac          net.HardwareAddr
	disks        []block.DiskSpec
	// bootMedium is what the node runs while nothing is installed.
	bootMedium release

	secureBoot, grub, bootsInstaller bool
	snapshotPadding                  int
	extensions                       map[string][]string // by schematic

	// applying is held for the length of an ApplyConfiguration call.
	applying sync.Mutex
	// apiServerSlot is held while a kube-apiserver has the node's port.
	apiServerSlot chan struct{}

	// The network's lock guards the rest. First, what is on the disk.
	installed        bool
	systemDisk       string
	nextRelease      release
	fallbackRelease  *release
	saved            *machineConfig
	staged           bool
	identity         string
	member           *etcdMember
	apiServerVersion *semver.Version
	servedKubernetes bool
	kubeletIssuer    authority // of the kubelet's client certificate; zero while it has none

	release      release
	active       *machineConfig
	boot         *boot              // nil while the node is down
	cancelReturn context.CancelFunc // set while a reboot keeps it down
	heldDown     bool               // NeverReturns is keeping it down
	replaced     bool               // another machine has its address, so it never boots again
	inService    bool               // has finished a boot since its last wipe
	registration registration

	maintenanceKey func() *maintenanceCertificate
	faults         map[Fault]bool
	badConfigs     badConfigs
	isolated       bool
	onCall         func(method string)
	calls          map[string]int
	reboots        int
	wipedDisks     []string
}

// Start starts a node. It has booted by the time Start returns, but a
// configured worker listens only once a control plane of its cluster is up.
func (nw *Network) Start(opts NodeOptions) (*Node, error) {
	n, err := newNode(nw, opts)
	if err != nil {
		return nil, err
	}

	listener, err := n.takeAddress(opts)
	if err != nil {
		return nil, err
	}

	n.bootHostname = cmp.Or(opts.Hostname, "talos-"+strings.NewReplacer(".", "-", ":", "").Replace(n.Address()))
	n.namedByDHCP = opts.Hostname != ""
	n.RotateFingerprint()

	nw.update(func() {
		addresses := n.addresses()
		taken := slices.IndexFunc(addresses, func(address netip.Addr) bool { return nw.byAddress[address] != nil })

		switch {
		case nw.ctx.Err() != nil:
			err = errClosed
		case taken >= 0:
			err = fmt.Errorf("the network already has a node at %s", addresses[taken])
		default:
			nw.nodes = append(nw.nodes, n)

			for _, address := range addresses {
				nw.byAddress[address] = n
			}

			n.powerUp(atOnce)
			n.boot.spareListener = listener
		}
	})

	if err != nil {
		n.releaseAddress()

		return nil, errors.Join(err, listener.Close())
	}

	return n, nil
}

func newNode(nw *Network, opts NodeOptions) (*Node, error) {
	version, err := parseTalosVersion(cmp.Or(opts.Version, DefaultVersion))
	if err != nil {
		return nil, err
	}

	delays, err := opts.delays()
	if err != nil {
		return nil, err
	}

	mac, err := net.ParseMAC(cmp.Or(opts.MAC, newMAC()))
	if err != nil {
		return nil, err
	}

	medium := release{version: version, schematic: opts.Schematic, platform: cmp.Or(opts.Platform, constants.PlatformMetal)}

	n := &Node{
		network:         nw,
		aliases:         slices.Clone(opts.Aliases),
		uuid:            cmp.Or(opts.UUID, newUUID()),
		mac:             mac,
		delays:          delays,
		disks:           disksOf(opts),
		bootMedium:      medium,
		nextRelease:     medium,
		secureBoot:      opts.SecureBoot,
		grub:            opts.GRUB,
		snapshotPadding: opts.SnapshotPadding,
		extensions:      map[string][]string{opts.Schematic: opts.Extensions},
		bootsInstaller:  opts.BootsInstaller,
		installed:       opts.Installed || medium.inContainer(),
		systemDisk:      firstDisk,
		faults:          map[Fault]bool{},
		calls:           map[string]int{},
		apiServerSlot:   make(chan struct{}, 1),
	}

	if opts.Config != "" {
		n.saved, err = parseUserData(opts.Config)
		if err != nil {
			return nil, fmt.Errorf("user data: %w", err)
		}

		n.installed = true
	}

	return n, nil
}

// Hostname is the node's hostname, which also names it in etcd and Kubernetes.
// A wiped node reports the last one that it had there.
func (n *Node) Hostname() string {
	return read(n.network, func() string {
		if !n.configured() && n.registration.name != "" {
			return n.registration.name
		}

		return n.hostname()
	})
}

func (n *Node) hostname() string {
	switch {
	case !n.configured():
		return n.bootHostname
	case n.active.hostname != "":
		return n.active.hostname
	case n.active.stableHostname && !n.namedByDHCP && n.identity != "":
		// Like Talos's, it follows from the node ID, which a wipe changes.
		return strings.ToLower("talos-" + n.identity[:3] + "-" + n.identity[3:6])
	default:
		return n.bootHostname
	}
}

func (n *Node) configured() bool { return n.active != nil && n.active.complete }

func (n *Node) controlPlane() bool { return n.configured() && n.active.controlPlane }

// Config is the active config as it was sent, or "". A node that is down reports the last one it ran.
func (n *Node) Config() string {
	return read(n.network, func() string { return n.active.String() })
}

// StagedConfig is the config that was staged for the next boot, or "".
func (n *Node) StagedConfig() string {
	return read(n.network, func() string {
		if !n.staged {
			return ""
		}

		return n.saved.String()
	})
}

// InMaintenance reports whether the node is up and has no config.
func (n *Node) InMaintenance() bool {
	return read(n.network, func() bool { return n.boot != nil && !n.configured() })
}

// Up reports whether the node's Talos API is listening.
func (n *Node) Up() bool {
	return read(n.network, func() bool { return n.boot != nil && n.boot.session != nil })
}

// Version is the Talos version that the node runs, such as "v1.13.9".
func (n *Node) Version() string { return read(n.network, func() string { return n.release.tag() }) }

// Schematic is the Image Factory schematic ID that the node runs, or "".
func (n *Node) Schematic() string {
	return read(n.network, func() string { return n.release.schematic })
}

// Platform is the platform that the node runs as, such as "metal".
func (n *Node) Platform() string { return read(n.network, func() string { return n.release.platform }) }

// PowerOff cuts the power: connections break and the node stays down.
func (n *Node) PowerOff() { n.network.update(func() { n.powerDown(abruptly) }) }

// PowerOn boots a node that is down. Its API answers at once; etcd follows a moment later.
func (n *Node) PowerOn() {
	n.network.update(func() {
		if n.boot == nil {
			n.powerUp(atOnce)
		}
	})
}

// Replace powers the machine off for good, and starts another at its address and endpoint. It fails as Add does.
func (n *Node) Replace(opts NodeOptions) *Node {
	n.network.update(func() {
		n.powerDown(abruptly)
		n.replaced = true

		maps.DeleteFunc(n.network.byAddress, func(_ netip.Addr, holder *Node) bool { return holder == n })
	})

	opts.Address = n.Address()
	if !n.listensOnAll {
		opts.Listen = n.Endpoint()
	}

	return n.network.Add(opts)
}

// Wipe erases the config and etcd's data, and boots into maintenance mode.
// Like a reset that is not graceful, it leaves a stale etcd member behind.
func (n *Node) Wipe() {
	n.network.update(func() {
		n.powerDown(abruptly)
		n.wipeState()
		n.wipeEphemeral()
		n.powerUp(atOnce)
	})
}

// SetConfig saves and activates a config without validation or a reboot, as a
// hand edit or late user data would. Keys and kinds that machinery does not know are kept.
func (n *Node) SetConfig(text string) error {
	cfg, err := parseUserData(text)
	if err != nil {
		return fmt.Errorf("node %s: %w", n.Address(), err)
	}

	n.network.update(func() {
		n.installed, n.saved, n.staged = true, cfg, false

		if n.boot == nil {
			return
		}

		if n.configured() {
			n.boot.persisted = cfg
		}

		n.boot.cancelRevert()
		n.boot.servicesUp = cfg.complete
		n.activate(cfg)
	})

	return nil
}

// Bootstrap does what the Bootstrap call does, uncounted. It returns once the
// control planes that can join have done so, and Kubernetes answers.
func (n *Node) Bootstrap() error {
	nw := n.network

	// A node that is down for a reboot may be so for long, and is not waited for.
	quiet := func() bool {
		return nw.steps == countFunc(nw.nodes, func(peer *Node) bool { return peer.cancelReturn != nil })
	}

	err := nw.settle(func() bool { return quiet() && n.cancelReturn == nil })
	if err != nil {
		return err
	}

	nw.update(func() {
		if n.boot == nil {
			err = fmt.Errorf("node %s is down", n.address)
		} else {
			err = n.bootstrap(&machine.BootstrapRequest{})
		}
	})

	if err != nil {
		return err
	}

	if err = nw.settle(quiet); err != nil {
		return err
	}

	return read(nw, func() error {
		if n.boot != nil && n.boot.etcd.failure != nil {
			return fmt.Errorf("etcd failed on %s: %w", n.address, n.boot.etcd.failure)
		}

		return nil
	})
}

func (n *Node) activate(cfg *machineConfig) {
	n.active = cfg
	n.isolated = n.badConfigs.unreachable.holds(cfg) || n.lost
}
