package talos114

// Move is a value that a document holds in place of a v1alpha1 field.
type Move struct {
	// Key is "" for a field that the document says in another shape, or has no need of.
	Kind, Key, Field string
	Form             Form
}

// Form is how a document spells a field's value.
type Form int

// The forms.
const (
	Same    Form = iota
	PEM          // as plain text, where the field has base64
	Negated      // as enabled, where the field has disabled
)

// Moves are in the order of each document's keys.
var Moves = []Move{
	{"CRIBaseRuntimeSpecConfig", "overrides", "machine.baseRuntimeSpecOverrides", Same},
	{"DiscoveryIdentityConfig", "clusterID", "cluster.id", Same},
	{"DiscoveryIdentityConfig", "clusterSecret", "cluster.secret", Same},
	{"DiscoveryServiceConfig", "", "cluster.discovery", Same},
	{"ImageCacheConfig", "local.enabled", "machine.features.imageCache.localEnabled", Same},
	{"KubeAPIServerCAConfig", "issuingCA.cert", "cluster.ca.crt", PEM},
	{"KubeAPIServerCAConfig", "issuingCA.key", "cluster.ca.key", PEM},
	{"KubeAPIServerCAConfig", "", "cluster.acceptedCAs", Same},
	{"KubeAPIServerConfig", "image", "cluster.apiServer.image", Same},
	{"KubeAPIServerConfig", "extraArgs", "cluster.apiServer.extraArgs", Same},
	{"KubeAPIServerConfig", "env", "cluster.apiServer.env", Same},
	{"KubeAPIServerConfig", "resources", "cluster.apiServer.resources", Same},
	{"KubeAPIServerConfig", "apiPort", "cluster.controlPlane.localAPIServerPort", Same},
	{"KubeAPIServerConfig", "certExtraSANs", "cluster.apiServer.certSANs", Same},
	{"KubeAPIServerConfig", "", "cluster.apiServer.disablePodSecurityPolicy", Same},
	{"KubeAdmissionControlConfig", "", "cluster.apiServer.admissionControl", Same},
	{"KubeAggregatorCAConfig", "issuingCA.cert", "cluster.aggregatorCA.crt", PEM},
	{"KubeAggregatorCAConfig", "issuingCA.key", "cluster.aggregatorCA.key", PEM},
	{"KubeAuditPolicyConfig", "configuration", "cluster.apiServer.auditPolicy", Same},
	{"KubeAuthorizerConfig", "", "cluster.apiServer.authorizationConfig", Same},
	{"KubeClusterConfig", "clusterName", "cluster.clusterName", Same},
	{"KubeClusterConfig", "endpoint", "cluster.controlPlane.endpoint", Same},
	{"KubeControllerManagerConfig", "enabled", "machine.controlPlane.controllerManager.disabled", Negated},
	{"KubeControllerManagerConfig", "image", "cluster.controllerManager.image", Same},
	{"KubeControllerManagerConfig", "extraArgs", "cluster.controllerManager.extraArgs", Same},
	{"KubeControllerManagerConfig", "env", "cluster.controllerManager.env", Same},
	{"KubeControllerManagerConfig", "resources", "cluster.controllerManager.resources", Same},
	{"KubeCoreDNSConfig", "enabled", "cluster.coreDNS.disabled", Negated},
	{"KubeCoreDNSConfig", "image", "cluster.coreDNS.image", Same},
	{"KubeCredentialProviderConfig", "configuration", "machine.kubelet.credentialProviderConfig", Same},
	{"KubeEtcdEncryptionConfig", "", "cluster.secretboxEncryptionSecret", Same},
	{"KubeEtcdEncryptionConfig", "", "cluster.aescbcEncryptionSecret", Same},
	{"KubeFlannelCNIConfig", "", "cluster.network.cni.name", Same},
	{"KubeFlannelCNIConfig", "", "cluster.network.cni.urls", Same},
	{"KubeFlannelCNIConfig", "extraArgs", "cluster.network.cni.flannel.extraArgs", Same},
	{"KubeFlannelCNIConfig", "kubeNetworkPoliciesEnabled", "cluster.network.cni.flannel.kubeNetworkPoliciesEnabled", Same},
	{"KubeNetworkConfig", "dnsDomain", "cluster.network.dnsDomain", Same},
	{"KubeNetworkConfig", "podSubnets", "cluster.network.podSubnets", Same},
	{"KubeNetworkConfig", "serviceSubnets", "cluster.network.serviceSubnets", Same},
	{"KubeNodeConfig", "skipNodeRegistration", "machine.kubelet.skipNodeRegistration", Same},
	{"KubeNodeConfig", "registerWithFQDN", "machine.kubelet.registerWithFQDN", Same},
	{"KubeNodeConfig", "nodeIP", "machine.kubelet.nodeIP", Same},
	{"KubeNodeConfig", "labels", "machine.nodeLabels", Same},
	{"KubeNodeConfig", "annotations", "machine.nodeAnnotations", Same},
	{"KubeNodeConfig", "taints", "machine.nodeTaints", Same},
	{"KubeNodeConfig", "", "cluster.allowSchedulingOnControlPlanes", Same},
	{"KubeNodeConfig", "", "cluster.allowSchedulingOnMasters", Same},
	{"KubePrismConfig", "", "machine.features.kubePrism.enabled", Same},
	{"KubePrismConfig", "port", "machine.features.kubePrism.port", Same},
	{"KubeProxyConfig", "enabled", "cluster.proxy.disabled", Negated},
	{"KubeProxyConfig", "image", "cluster.proxy.image", Same},
	{"KubeProxyConfig", "mode", "cluster.proxy.mode", Same},
	{"KubeProxyConfig", "extraArgs", "cluster.proxy.extraArgs", Same},
	{"KubeSchedulerConfig", "enabled", "machine.controlPlane.scheduler.disabled", Negated},
	{"KubeSchedulerConfig", "image", "cluster.scheduler.image", Same},
	{"KubeSchedulerConfig", "config", "cluster.scheduler.config", Same},
	{"KubeSchedulerConfig", "extraArgs", "cluster.scheduler.extraArgs", Same},
	{"KubeSchedulerConfig", "env", "cluster.scheduler.env", Same},
	{"KubeSchedulerConfig", "resources", "cluster.scheduler.resources", Same},
	{"KubeServiceAccountConfig", "issuer.privateKey", "cluster.serviceAccount.key", PEM},
	{"KubeTalosAPIAccessConfig", "", "machine.features.kubernetesTalosAPIAccess.enabled", Same},
	{"KubeTalosAPIAccessConfig", "allowedRoles", "machine.features.kubernetesTalosAPIAccess.allowedRoles", Same},
	{"KubeTalosAPIAccessConfig", "allowedKubernetesNamespaces", "machine.features.kubernetesTalosAPIAccess.allowedKubernetesNamespaces", Same},
	{"KubeletConfig", "image", "machine.kubelet.image", Same},
	{"KubeletConfig", "config", "machine.kubelet.extraConfig", Same},
	{"KubeletConfig", "extraArgs", "machine.kubelet.extraArgs", Same},
	{"KubeletConfig", "clusterDNS", "machine.kubelet.clusterDNS", Same},
	{"KubeletConfig", "defaultRuntimeSeccompProfileEnabled", "machine.kubelet.defaultRuntimeSeccompProfileEnabled", Same},
	{"KubeletConfig", "", "machine.kubelet.disableManifestsDirectory", Same},
	{"ResolverConfig", "hostDNS", "machine.features.hostDNS", Same},
	{"UnattendedInstallConfig", "installer.image", "machine.install.image", Same},
	{"UnattendedInstallConfig", "provisioning.wipe", "machine.install.wipe", Same},
	{"UnattendedInstallConfig", "", "machine.install.disk", Same},
	{"UnattendedInstallConfig", "", "machine.install.bootloader", Same},
	{"UnattendedInstallConfig", "", "machine.install.grubUseUKICmdline", Same},
}
