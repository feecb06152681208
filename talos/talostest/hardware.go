package talostest

import (
	"context"
	"crypto/rand"
	"net"
	"net/netip"
	"path"
	"slices"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/siderolabs/talos/pkg/machinery/api/storage"
	"github.com/siderolabs/talos/pkg/machinery/nethelpers"
	"github.com/siderolabs/talos/pkg/machinery/resources/block"
	"github.com/siderolabs/talos/pkg/machinery/resources/hardware"
	"github.com/siderolabs/talos/pkg/machinery/resources/network"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	"google.golang.org/protobuf/types/known/emptypb"
)

const (
	linkName  = "eth0"
	firstDisk = "/dev/sda"
)

// disksOf gives a machine two disks, a boot medium and its ExtraDisks.
func disksOf(opts NodeOptions) []block.DiskSpec {
	if opts.Platform == PlatformContainer {
		return nil
	}

	disks := []block.DiskSpec{
		{
			DevPath: firstDisk, Size: 40e9, PrettySize: "40 GB", Model: "Simulated SSD", Serial: "SIM-SSD", Transport: "sata",
			Symlinks: []string{"/dev/disk/by-id/ata-SIM-SSD"},
		},
		{
			DevPath: "/dev/sdb", Size: 500e9, PrettySize: "500 GB", Model: "Simulated HDD", Serial: "SIM-HDD", Transport: "sata", Rotational: true,
			Symlinks: []string{"/dev/disk/by-id/ata-SIM-HDD"},
		},
		{DevPath: "/dev/sr0", Size: 300e6, PrettySize: "300 MB", Model: "Simulated CD-ROM", Transport: "ata", Readonly: true, CDROM: true},
	}

	for _, device := range opts.ExtraDisks {
		disks = append(disks, block.DiskSpec{DevPath: device, Size: 100e9, PrettySize: "100 GB", Model: "Simulated disk", Transport: "virtio"})
	}

	return disks
}

// writableDisk returns the device that a path or a link names, or "".
func (n *Node) writableDisk(name string) string {
	for _, disk := range n.disks {
		if !disk.Readonly && (disk.DevPath == name || slices.Contains(disk.Symlinks, name)) {
			return disk.DevPath
		}
	}

	return ""
}

func (n *Node) diskResources() (resources []resource.Resource) {
	for _, disk := range n.disks {
		disk.IOSize, disk.SectorSize, disk.SubSystem = 512, 512, "/sys/class/block"

		r := block.NewDisk(block.NamespaceName, path.Base(disk.DevPath))
		*r.TypedSpec() = disk
		resources = append(resources, r)
	}

	return resources
}

func (n *Node) systemDiskResources() []resource.Resource {
	if !n.installed || n.release.inContainer() {
		return nil
	}

	r := block.NewSystemDisk(block.NamespaceName, block.SystemDiskID)
	*r.TypedSpec() = block.SystemDiskSpec{DiskID: path.Base(n.systemDisk), DevPath: n.systemDisk}

	return []resource.Resource{r}
}

type storageService struct {
	storage.UnimplementedStorageServiceServer
}

func (storageService) Disks(ctx context.Context, _ *emptypb.Empty) (*storage.DisksResponse, error) {
	n, list := callOf(ctx).node, &storage.Disks{}
	installed, systemDisk := n.Installed(), read(n.network, func() string { return n.systemDisk })

	for _, disk := range n.disks {
		kind := storage.Disk_SSD

		if disk.CDROM {
			kind = storage.Disk_CD
		} else if disk.Rotational {
			kind = storage.Disk_HDD
		}

		list.Disks = append(list.Disks, &storage.Disk{
			DeviceName: disk.DevPath, Size: disk.Size, Model: disk.Model, Serial: disk.Serial,
			Type: kind, Readonly: disk.Readonly, SystemDisk: installed && disk.DevPath == systemDisk,
		})
	}

	return &storage.DisksResponse{Messages: []*storage.Disks{list}}, nil
}

// UUID is the machine's SMBIOS UUID.
func (n *Node) UUID() string { return n.uuid }

// MAC is the permanent address of the machine's eth0.
func (n *Node) MAC() string { return n.mac.String() }

func newMAC() string {
	mac := net.HardwareAddr{0x02, 0, 0, 0, 0, 0}

	_, _ = rand.Read(mac[1:]) // never fails

	return mac.String()
}

func (n *Node) systemResources() []resource.Resource {
	if n.release.inContainer() {
		return nil
	}

	r := hardware.NewSystemInformation(hardware.SystemInformationID)
	*r.TypedSpec() = hardware.SystemInformationSpec{Manufacturer: "talostest", ProductName: "Simulated node", UUID: n.uuid}

	return []resource.Resource{r}
}

func (n *Node) linkResources() []resource.Resource {
	loopback := network.NewLinkStatus(network.NamespaceName, "lo")
	*loopback.TypedSpec() = network.LinkStatusSpec{
		Index: 1, Type: nethelpers.LinkLoopbck, MTU: 65536, HardwareAddr: make(nethelpers.HardwareAddr, 6), LinkState: true,
	}

	mac := nethelpers.HardwareAddr(n.mac)

	ethernet := network.NewLinkStatus(network.NamespaceName, linkName)
	*ethernet.TypedSpec() = network.LinkStatusSpec{
		Index: 2, Type: nethelpers.LinkEther, MTU: 1500, HardwareAddr: mac, PermanentAddr: mac, LinkState: true,
		OperationalState: nethelpers.OperStateUp, Driver: "virtio_net", BusPath: "0000:00:03.0", SpeedMegabits: 1000,
	}

	if n.release.inContainer() {
		link := ethernet.TypedSpec()
		link.Kind, link.Driver, link.BusPath, link.PermanentAddr = "veth", "veth", "", nil
	}

	return []resource.Resource{loopback, ethernet}
}

func prefixOf(address netip.Addr) netip.Prefix { return netip.PrefixFrom(address, address.BitLen()) }

func (n *Node) addressResources() (resources []resource.Resource) {
	for _, address := range n.addresses() {
		family := nethelpers.FamilyInet4
		if address.Is6() {
			family = nethelpers.FamilyInet6
		}

		r := network.NewAddressStatus(network.NamespaceName, network.AddressID(linkName, prefixOf(address)))
		*r.TypedSpec() = network.AddressStatusSpec{Address: prefixOf(address), LinkIndex: 2, LinkName: linkName, Family: family}
		resources = append(resources, r)
	}

	return resources
}

// addressSourceResources show the addresses that no config takes away as the platform's.
func (n *Node) addressSourceResources() (resources []resource.Resource) {
	for _, address := range n.addresses() {
		if !n.followsConfig || address != n.address {
			r := network.NewAddressSpec(network.ConfigNamespaceName, network.LayeredID(network.ConfigPlatform, network.AddressID(linkName, prefixOf(address))))
			*r.TypedSpec() = network.AddressSpecSpec{Address: prefixOf(address), LinkName: linkName, ConfigLayer: network.ConfigPlatform}
			resources = append(resources, r)
		}
	}

	return resources
}

func (n *Node) nodeAddressResources() (resources []resource.Resource) {
	for _, id := range []string{network.NodeAddressDefaultID, network.NodeAddressCurrentID, network.NodeAddressRoutedID} {
		r := network.NewNodeAddress(network.NamespaceName, id)

		for _, address := range n.addresses() {
			if id != network.NodeAddressDefaultID || address == n.address {
				r.TypedSpec().Addresses = append(r.TypedSpec().Addresses, prefixOf(address))
			}
		}

		resources = append(resources, r)
	}

	return resources
}

func (n *Node) hostnameResources() []resource.Resource {
	r := network.NewHostnameStatus(network.NamespaceName, network.HostnameID)
	r.TypedSpec().Hostname = n.hostname()

	if n.configured() {
		r.TypedSpec().Domainname = n.active.domain
	}

	return []resource.Resource{r}
}

func (n *Node) platformResources() []resource.Resource {
	r := runtime.NewPlatformMetadataSpec(runtime.NamespaceName, runtime.PlatformMetadataID)
	r.TypedSpec().Platform = n.release.platform

	return []resource.Resource{r}
}

// bootedWithUKI reports whether the kernel command line, and so the platform, is the installer image's.
func (n *Node) bootedWithUKI() bool {
	return !n.release.inContainer() && (n.secureBoot || !n.grub && n.release.since(10))
}

func (n *Node) securityResources() []resource.Resource {
	r := runtime.NewSecurityStateSpec(runtime.NamespaceName)
	*r.TypedSpec() = runtime.SecurityStateSpec{SecureBoot: n.secureBoot, BootedWithUKI: n.release.since(10) && n.bootedWithUKI()}

	return []resource.Resource{r}
}
