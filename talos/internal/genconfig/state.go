// Package genconfig computes the configs and credentials of a talos_gen_config from its prior state and its inputs.
// It uses neither Terraform nor the network.
package genconfig

import (
	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/machineconfig"
)

// Options are the flags of `talosctl gen config` that shape the configs of both roles. A change to one regenerates both.
type Options struct {
	ClusterName          attr.String `attr:"cluster_name"`
	ClusterEndpoint      attr.String `attr:"cluster_endpoint"`
	KubernetesVersion    attr.String `attr:"kubernetes_version"`
	InstallDisk          attr.String `attr:"install_disk"`
	InstallImage         attr.String `attr:"install_image"`
	AdditionalSANs       attr.List   `attr:"additional_sans"`
	DNSDomain            attr.String `attr:"dns_domain"`
	RegistryMirrors      attr.Map    `attr:"registry_mirrors"`
	WithClusterDiscovery attr.Bool   `attr:"with_cluster_discovery"`
	WithKubeSpan         attr.Bool   `attr:"with_kubespan"`
	WithDocs             attr.Bool   `attr:"with_docs"`
	WithExamples         attr.Bool   `attr:"with_examples"`
	Patches              attr.List   `attr:"config_patch"`
	AllowUnknownKinds    attr.List   `attr:"allow_unknown_kinds"`
}

func (o Options) forGenerator(format machineconfig.Format) machineconfig.Options {
	return machineconfig.Options{
		ClusterName: o.ClusterName.Value, ClusterEndpoint: o.ClusterEndpoint.Value, Format: format,
		KubernetesVersion: o.KubernetesVersion.Value, InstallDisk: o.InstallDisk.Value, InstallImage: o.InstallImage.Value,
		AdditionalSANs: attr.NonEmpty(o.AdditionalSANs), DNSDomain: o.DNSDomain.Value, RegistryMirrors: o.RegistryMirrors.Value,
		ClusterDiscovery: o.WithClusterDiscovery.Value, KubeSpan: o.WithKubeSpan.Value,
		Docs: o.WithDocs.Value, Examples: o.WithExamples.Value,
	}
}

func (o Options) forPatches(previous string) machineconfig.PatchOptions {
	return machineconfig.PatchOptions{
		AllowUnknownKinds: attr.NonEmpty(o.AllowUnknownKinds), Previous: previous, Docs: o.WithDocs.Value, Examples: o.WithExamples.Value,
	}
}

// Inputs are the arguments that the resource and its ephemeral form share.
type Inputs struct {
	Options

	TalosVersion        attr.String `attr:"talos_version"`
	WithSecrets         attr.String `attr:"with_secrets"`
	ControlPlanePatches attr.List   `attr:"config_patch_control_plane"`
	WorkerPatches       attr.List   `attr:"config_patch_worker"`
	CrtTTL              attr.String `attr:"crt_ttl"`

	RotateCA attr.Of[[]RotateCA] `attr:"rotate_ca"`
}

// Outputs are the results that they share.
type Outputs struct {
	PEMs

	ControlPlaneConfig attr.String `attr:"control_plane_config"`
	WorkerConfig       attr.String `attr:"worker_config"`
	TalosConfig        attr.String `attr:"talos_config"`
}

// State is a configuration, plan or state of the resource, without its node blocks.
type State struct {
	Inputs
	Outputs

	Persist     attr.Bool   `attr:"persist"`
	RenewBefore attr.String `attr:"renew_before"`

	Secrets          attr.String `attr:"secrets"`
	NodeConfigs      attr.Map    `attr:"node_configs"`
	Summary          attr.Map    `attr:"summary"`
	Applied          attr.Map    `attr:"applied"`
	ConfigFormat     attr.String `attr:"config_format"`
	ManifestsVersion attr.String `attr:"manifests_version"`
	PatchFiles       attr.Map    `attr:"patch_files"`
	Inherited        attr.List   `attr:"inherited"`
}

// Defaults gives the arguments that have a fixed default. Those that follow Talos are chosen by Plan.
func Defaults() State {
	return State{
		Inputs: Inputs{Options: Options{
			InstallDisk: attr.New("/dev/sda"), DNSDomain: attr.New("cluster.local"), WithClusterDiscovery: attr.New(true),
			WithKubeSpan: attr.New(false), WithDocs: attr.New(false), WithExamples: attr.New(false),
		}},
		Persist: attr.New(true),
	}
}

// generatorOptions reads a plan or state, whose config_format this provider wrote.
func (s *State) generatorOptions() (machineconfig.Options, error) {
	format, err := machineconfig.ParseFormat(s.ConfigFormat.Value)

	return s.forGenerator(format), err
}

// roles are in the order in which their configs are made.
var roles = []machineconfig.Role{machineconfig.ControlPlane, machineconfig.Worker}

// roleAttributes are those of one role, with their names for messages.
type roleAttributes struct {
	patches                 attr.List
	config                  *attr.String
	patchesName, configName string
}

func (s *State) of(role machineconfig.Role) roleAttributes {
	if role == machineconfig.Worker {
		return roleAttributes{s.WorkerPatches, &s.WorkerConfig, "config_patch_worker", "worker_config"}
	}

	return roleAttributes{s.ControlPlanePatches, &s.ControlPlaneConfig, "config_patch_control_plane", "control_plane_config"}
}

// Node is the part of a node block that shapes configs.
type Node struct {
	Address  attr.String `attr:"address"`
	Endpoint attr.String `attr:"endpoint"`
	Role     attr.String `attr:"role"`
	Patches  attr.List   `attr:"config_patch"`
	Image    attr.String `attr:"image"`
}

func (n Node) role() machineconfig.Role { return machineconfig.Role(n.Role.Value) }

// Cluster is a State with its nodes.
type Cluster struct {
	*State

	Nodes attr.Of[[]Node]
}

// nodesUnknown reports whether not even the number of nodes is known.
func (c Cluster) nodesUnknown() bool { return !c.Nodes.IsKnown() && len(c.Nodes.Value) == 0 }
