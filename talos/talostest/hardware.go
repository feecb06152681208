package talostest

import (
	"context"
	"net/netip"
	"path"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/siderolabs/talos/pkg/machinery/api/storage"
	"github.com/siderolabs/talos/pkg/machinery/nethelpers"
	"github.com/siderolabs/talos/pkg/machinery/resources/block"
	"github.com/siderolabs/talos/pkg/machinery/resources/hardware"
	"github.com/siderolabs/talos/pkg/machinery/resources/network"
	"google.golang.org/protobuf/types/known/emptypb"
)

const linkName = "eth0"

// disks are every node's block devices: the system disk, a data disk and the boot medium.
var disks = []block.DiskSpec{
	{DevPath: "/dev/sda", Size: 40e9, PrettySize: "40 GB", Model: "Simulated SSD", Serial: "SIM-SSD", Transport: "sata"},
	{DevPath: "/dev/sdb", Size: 500e9, PrettySize: "500 GB", Model: "Simulated HDD", Serial: "SIM-HDD", Transport: "sata", Rotational: true},
	{DevPath: "/dev/sr0", Size: 300e6, PrettySize: "300 MB", Model: "Simulated CD-ROM", Transport: "ata", Readonly: true, CDROM: true},
}

func (*Node) diskResources() (resources []resource.Resource) {
	for _, disk := range disks {
		disk.IOSize, disk.SectorSize, disk.SubSystem = 512, 512, "/sys/class/block"

		r := block.NewDisk(block.NamespaceName, path.Base(disk.DevPath))
		*r.TypedSpec() = disk
		resources = append(resources, r)
	}

	return resources
}

func (n *Node) systemDiskResources() []resource.Resource {
	if !n.installed {
		return nil
	}

	r := block.NewSystemDisk(block.NamespaceName, block.SystemDiskID)
	*r.TypedSpec() = block.SystemDiskSpec{DiskID: path.Base(disks[0].DevPath), DevPath: disks[0].DevPath}

	return []resource.Resource{r}
}

type storageService struct {
	storage.UnimplementedStorageServiceServer
}

func (storageService) Disks(ctx context.Context, _ *emptypb.Empty) (*storage.DisksResponse, error) {
	installed, list := callOf(ctx).node.Installed(), &storage.Disks{}

	for i, disk := range disks {
		kind := storage.Disk_SSD

		if disk.CDROM {
			kind = storage.Disk_CD
		} else if disk.Rotational {
			kind = storage.Disk_HDD
		}

		list.Disks = append(list.Disks, &storage.Disk{
			DeviceName: disk.DevPath, Size: disk.Size, Model: disk.Model, Serial: disk.Serial,
			Type: kind, Readonly: disk.Readonly, SystemDisk: installed && i == 0,
		})
	}

	return &storage.DisksResponse{Messages: []*storage.Disks{list}}, nil
}

func (n *Node) systemResources() []resource.Resource {
	r := hardware.NewSystemInformation(hardware.SystemInformationID)
	*r.TypedSpec() = hardware.SystemInformationSpec{Manufacturer: "talostest", ProductName: "Simulated node", UUID: n.uuid}

	return []resource.Resource{r}
}

func (n *Node) linkResources() []resource.Resource {
	loopback := network.NewLinkStatus(network.NamespaceName, "lo")
	*loopback.TypedSpec() = network.LinkStatusSpec{
		Index: 1, Type: nethelpers.LinkLoopbck, MTU: 65536, HardwareAddr: make(nethelpers.HardwareAddr, 6), LinkState: true,
	}

	address := n.address.As16()
	mac := append(nethelpers.HardwareAddr{0x02, 0x00}, address[12:]...)

	ethernet := network.NewLinkStatus(network.NamespaceName, linkName)
	*ethernet.TypedSpec() = network.LinkStatusSpec{
		Index: 2, Type: nethelpers.LinkEther, MTU: 1500, HardwareAddr: mac, PermanentAddr: mac, LinkState: true,
		OperationalState: nethelpers.OperStateUp, Driver: "virtio_net", BusPath: "0000:00:03.0", SpeedMegabits: 1000,
	}

	return []resource.Resource{loopback, ethernet}
}

func (n *Node) prefix() netip.Prefix { return netip.PrefixFrom(n.address, n.address.BitLen()) }

func (n *Node) addressResources() []resource.Resource {
	family := nethelpers.FamilyInet4
	if n.address.Is6() {
		family = nethelpers.FamilyInet6
	}

	r := network.NewAddressStatus(network.NamespaceName, network.AddressID(linkName, n.prefix()))
	*r.TypedSpec() = network.AddressStatusSpec{Address: n.prefix(), LinkIndex: 2, LinkName: linkName, Family: family}

	return []resource.Resource{r}
}

func (n *Node) nodeAddressResources() (resources []resource.Resource) {
	for _, id := range []string{network.NodeAddressDefaultID, network.NodeAddressCurrentID, network.NodeAddressRoutedID} {
		r := network.NewNodeAddress(network.NamespaceName, id)
		r.TypedSpec().Addresses = []netip.Prefix{n.prefix()}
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
