package machineconfig

import (
	"fmt"
	"slices"
	"strings"

	"github.com/blang/semver/v4"

	"terraform-provider-talos/talos/internal/machineconfig/yamltree"
	"terraform-provider-talos/talos/internal/version"
)

// removal is what a minor release of Kubernetes no longer starts with. The components share their feature gates.
type removal struct {
	minor uint64
	flags map[Component]string
	gates string
}

// removals up to 1.34 are those that the released binaries refuse. Later gates are from each release's list of them,
// and later flags from Kubernetes's pull requests.
var removals = []removal{
	{30, map[Component]string{Kubelet: "azure-container-registry-config"}, `APISelfSubjectReview CSIMigrationAzureFile
		ExpandedDNSConfig ExperimentalHostUserNamespaceDefaulting IPTablesOwnershipCleanup KubeletPodResources
		KubeletPodResourcesGetAllocatable LegacyServiceAccountTokenTracking MinimizeIPTablesRestore ProxyTerminatingEndpoints
		RemoveSelfLink SecurityContextDeny`},
	{31, map[Component]string{
		APIServer: "cloud-provider-gce-l7lb-src-cidrs",
		ControllerManager: `horizontal-pod-autoscaler-downscale-delay horizontal-pod-autoscaler-upscale-delay
			volume-host-allow-local-loopback volume-host-cidr-denylist`,
		Kubelet: "iptables-drop-bit iptables-masquerade-bit keep-terminated-pod-volumes",
	}, `APIPriorityAndFairness CSIMigrationRBD CSINodeExpandSecret ConsistentHTTPGetHandlers CustomResourceValidationExpressions
		DefaultHostNetworkHostPortsInPodTemplates InTreePluginAWSUnregister InTreePluginAzureDiskUnregister
		InTreePluginAzureFileUnregister InTreePluginGCEUnregister InTreePluginOpenStackUnregister InTreePluginRBDUnregister
		InTreePluginvSphereUnregister JobReadyPods ReadWriteOncePod ServiceNodePortStaticSubrange SkipReadOnlyValidationGCE`},
	{32, nil, `CloudDualStackNodeIPs DRAControlPlaneController HPAContainerMetrics KMSv2 KMSv2KDF LegacyServiceAccountTokenCleanUp
		MinDomainsInPodTopologySpread NewVolumeManagerReconstruction NodeOutOfServiceVolumeDetach PodHostIPs ServerSideApply
		ServerSideFieldValidation StableLoadBalancerNodeSet ValidatingAdmissionPolicy ZeroLimitedNominalConcurrencyShares`},
	{33, map[Component]string{APIServer: "cloud-config cloud-provider"}, `APIListChunking AdmissionWebhookMatchConditions
		AggregatedDiscoveryEndpoint AppArmor AppArmorFields CPUManager DisableCloudProviders DisableKubeletCloudCredentialProviders
		EfficientWatchResumption JobPodFailurePolicy KubeProxyDrainingTerminatingNodes PDBUnhealthyPodEvictionPolicy
		PersistentVolumeLastPhaseTransitionTime RemainingItemCount VolumeCapacityPriority WatchBookmark`},
	{34, map[Component]string{Kubelet: "cloud-config register-schedulable"}, `DevicePluginCDIDevices ElasticIndexedJob
		LegacySidecarContainers PodDisruptionConditions StatefulSetStartOrdinal`},
	{35, map[Component]string{Kubelet: "pod-infra-container-image"}, `AllowServiceLBStatusOnNonLB ComponentSLIs
		CronJobsScheduledAnnotation LoadBalancerIPMode PodIndexLabel ProbeHostPodSecurityStandards SizeMemoryBackedVolumes
		StatefulSetAutoDeletePVC StrictCostEnforcementForVAP StrictCostEnforcementForWebhooks UserNamespacesPodSecurityStandards`},
	{36, nil, `CSIMigrationPortworx HonorPVReclaimPolicy InPlacePodVerticalScalingAllocatedStatus InTreePluginPortworxUnregister
		MemoryManager ServiceTrafficDistribution StructuredAuthorizationConfiguration TopologyAwareHints WatchFromStorageWithoutResourceVersion`},
	{37, map[Component]string{Kubelet: `application-metrics-count-limit boot-id-file container-hints containerd containerd-namespace
		enable-load-reader event-storage-age-limit event-storage-event-limit global-housekeeping-interval log-cadvisor-usage
		machine-id-file storage-driver-buffer-duration storage-driver-db storage-driver-host storage-driver-password
		storage-driver-secure storage-driver-table storage-driver-user`}, `APIServerTracing AnonymousAuthConfigurableEndpoints AnyVolumeDataSource
		AuthorizeNodeWithSelectors AuthorizeWithSelectors BtreeWatchCache ConsistentListFromCache GangScheduling JobBackoffLimitPerIndex
		JobPodReplacementPolicy JobSuccessPolicy LogarithmicScaleDown OrderedNamespaceDeletion PodLifecycleSleepAction
		PodLifecycleSleepActionAllowZero PreventStaticPodAPIReferences RelaxedDNSSearchValidation ResilientWatchCacheInitialization
		RetryGenerateName SchedulerQueueingHints SidecarContainers StreamingCollectionEncodingToJSON StreamingCollectionEncodingToProtobuf
		StructuredAuthenticationConfiguration WorkloadAwarePreemption`},
}

// RemovedArguments describes the flags and feature gates in the config that its own Kubernetes version has removed.
// It quotes only names of its own table.
func (c *Config) RemovedArguments() (problems []string) {
	for _, settings := range c.components() {
		running := version.Parse(imageVersion(settings.root.TextAt("image")))
		arguments := settings.root.Get("extraArgs")
		gates := featureGates(arguments.Get("feature-gates"))
		for _, removed := range removals {
			if running.LT(semver.Version{Major: 1, Minor: removed.minor}) {
				break
			}
			add := func(kind, name, key string) {
				problems = append(problems, fmt.Sprintf("%s.%s has the %s %s, which Kubernetes 1.%d removed", settings.path, key, kind, name, removed.minor))
			}
			for flag := range strings.FieldsSeq(removed.flags[settings.component]) {
				if arguments.Get(flag) != nil {
					add("flag", flag, "extraArgs")
				}
			}
			for gate := range strings.FieldsSeq(removed.gates) {
				if slices.Contains(gates, gate) {
					add("feature gate", gate, "extraArgs")
				}
				for _, key := range []string{"extraConfig", "config"} {
					if settings.component == Kubelet && settings.root.Get(key, "featureGates", gate) != nil {
						add("feature gate", gate, key)
					}
				}
			}
		}
	}
	return problems
}

// featureGates gives the names in a flag such as "A=true,B=false", which may be given as a list of several.
func featureGates(flag *yamltree.Node) (names []string) {
	for _, value := range append([]*yamltree.Node{flag}, flag.Elements()...) {
		for setting := range strings.SplitSeq(value.TextAt(), ",") {
			name, _, _ := strings.Cut(setting, "=")
			names = append(names, strings.TrimSpace(name))
		}
	}
	return names
}
