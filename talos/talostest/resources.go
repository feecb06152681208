package talostest

import (
	"fmt"
	"strconv"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/resource/meta"
	configapi "github.com/siderolabs/talos/pkg/machinery/api/resource/config"
	"github.com/siderolabs/talos/pkg/machinery/extensions"
	"github.com/siderolabs/talos/pkg/machinery/resources/block"
	"github.com/siderolabs/talos/pkg/machinery/resources/cluster"
	"github.com/siderolabs/talos/pkg/machinery/resources/config"
	"github.com/siderolabs/talos/pkg/machinery/resources/etcd"
	"github.com/siderolabs/talos/pkg/machinery/resources/hardware"
	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"
	"github.com/siderolabs/talos/pkg/machinery/resources/network"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	"github.com/siderolabs/talos/pkg/machinery/resources/secrets"
	"github.com/siderolabs/talos/pkg/machinery/resources/v1alpha1"
	"google.golang.org/protobuf/proto"
)

var namespaces = []resource.Namespace{
	meta.NamespaceName, runtime.NamespaceName, config.NamespaceName, cluster.NamespaceName, etcd.NamespaceName,
	hardware.NamespaceName, k8s.NamespaceName, k8s.ControlPlaneNamespaceName, network.NamespaceName, network.ConfigNamespaceName,
	secrets.NamespaceName,
}

// resourceKind is a type of resource that nodes have from Talos 1.since on.
type resourceKind struct {
	prototype meta.ResourceWithRD
	since     uint64
	build     func(*Node) []resource.Resource
}

var resourceKinds = []resourceKind{
	{&config.MachineConfig{}, 0, (*Node).configResources},
	{&config.MachineType{}, 0, (*Node).machineTypeResources},
	{&runtime.MachineStatus{}, 0, (*Node).statusResources},
	{&runtime.Version{}, 10, (*Node).versionResources},
	{&runtime.ExtensionStatus{}, 0, (*Node).extensionResources},
	{&runtime.PlatformMetadata{}, 3, (*Node).platformResources},
	{&runtime.SecurityState{}, 5, (*Node).securityResources},
	{&v1alpha1.Service{}, 0, (*Node).serviceResources},
	{&cluster.Identity{}, 0, (*Node).identityResources},
	{&cluster.Affiliate{}, 0, (*Node).affiliateResources},
	{&cluster.Member{}, 0, (*Node).memberResources},
	{&etcd.Member{}, 3, (*Node).etcdMemberResources},
	{&block.Disk{}, 8, (*Node).diskResources},
	{&block.SystemDisk{}, 8, (*Node).systemDiskResources},
	{&block.VolumeStatus{}, 14, (*Node).volumeResources},
	{&unattendedStatus{}, 14, (*Node).unattendedResources},
	{&hardware.SystemInformation{}, 0, (*Node).systemResources},
	{&network.LinkStatus{}, 0, (*Node).linkResources},
	{&network.AddressStatus{}, 0, (*Node).addressResources},
	{&network.AddressSpec{}, 0, (*Node).addressSourceResources},
	{&network.NodeAddress{}, 0, (*Node).nodeAddressResources},
	{&network.HostnameStatus{}, 0, (*Node).hostnameResources},
	{&secrets.API{}, 7, (*Node).apiCertificateResources},
	{&k8s.Nodename{}, 0, (*Node).nodenameResources},
	{&k8s.NodeIP{}, 0, (*Node).nodeIPResources},
	{&k8s.KubeletSpec{}, 0, (*Node).kubeletSpecResources},
	{&k8s.StaticPodStatus{}, 0, (*Node).staticPodResources},
	{&k8s.Manifest{}, 0, (*Node).manifestResources},
}

func kindOf(resourceType resource.Type) resourceKind {
	for _, kind := range resourceKinds {
		if kind.prototype.ResourceDefinition().Type == resourceType {
			return kind
		}
	}

	return resourceKind{}
}

// configResource is a MachineConfig that holds text, so that it can carry what machinery cannot parse.
type configResource struct {
	metadata resource.Metadata
	text     configText
}

type configText string

func (r *configResource) Metadata() *resource.Metadata { return &r.metadata }
func (r *configResource) Spec() any                    { return r.text }
func (r *configResource) DeepCopy() resource.Resource  { return new(*r) }

func (t configText) MarshalProto() ([]byte, error) {
	return proto.Marshal(&configapi.MachineConfigSpec{YamlMarshalled: []byte(t)})
}

func (n *Node) configResources() (resources []resource.Resource) {
	add := func(id resource.ID, cfg *machineConfig) {
		if cfg == nil {
			return
		}

		metadata := resource.NewMetadata(config.NamespaceName, config.MachineConfigType, id, resource.VersionUndefined)
		metadata.Annotations().Set("talos.dev/yaml-spec", "1")
		resources = append(resources, &configResource{metadata: metadata, text: configText(cfg.text)})
	}

	add(config.ActiveID, n.active)

	if n.release.since(10) {
		add(config.PersistentID, n.boot.persisted)
	}

	return resources
}

func (n *Node) machineTypeResources() []resource.Resource {
	if !n.configured() {
		return nil
	}

	r := config.NewMachineType()
	r.SetMachineType(n.active.provider.Machine().Type())

	return []resource.Resource{r}
}

func (n *Node) statusResources() []resource.Resource {
	r := runtime.NewMachineStatus()
	*r.TypedSpec() = n.machineStatus()

	return []resource.Resource{r}
}

func (n *Node) versionResources() []resource.Resource {
	r := runtime.NewVersion()
	*r.TypedSpec() = runtime.VersionSpec{Name: "Talos", Version: n.release.tag()}

	return []resource.Resource{r}
}

func (n *Node) extensionResources() []resource.Resource {
	if n.release.schematic == "" {
		return nil
	}

	r := runtime.NewExtensionStatus(runtime.NamespaceName, "0")
	r.TypedSpec().Image = "0.sqsh"
	r.TypedSpec().Metadata = extensions.Metadata{Name: "schematic", Version: n.release.schematic, Author: "Image Factory"}
	resources := []resource.Resource{r}

	for i, name := range n.extensions[n.release.schematic] {
		r := runtime.NewExtensionStatus(runtime.NamespaceName, strconv.Itoa(i+1))
		r.TypedSpec().Metadata = extensions.Metadata{Name: name, Version: "v1.0.0"}
		resources = append(resources, r)
	}

	return resources
}

func (n *Node) serviceResources() (resources []resource.Resource) {
	for _, s := range n.services() {
		if s.state == serviceRunning {
			r := v1alpha1.NewService(s.id)
			*r.TypedSpec() = v1alpha1.ServiceSpec{Running: true, Healthy: s.healthy}
			resources = append(resources, r)
		}
	}

	return resources
}

// identityResources needs the STATE partition, which takes both an install and a config.
func (n *Node) identityResources() []resource.Resource {
	if !n.configured() || !n.installed {
		return nil
	}

	r := cluster.NewIdentity(cluster.NamespaceName, cluster.LocalIdentity)
	r.TypedSpec().NodeID = n.identity

	return []resource.Resource{r}
}

func (n *Node) etcdMemberResources() []resource.Resource {
	if !n.etcdHealthy() {
		return nil
	}

	r := etcd.NewMember(etcd.NamespaceName, etcd.LocalMemberID)
	r.TypedSpec().MemberID = fmt.Sprintf("%016x", n.member.id)

	return []resource.Resource{r}
}
