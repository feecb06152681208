package talos114

// Rule is what a node demands of a config that has a document of some kind.
type Rule struct {
	// Clashes are the v1alpha1 fields that must not be set beside it.
	Clashes []string
	// ClashesOnlyWith is the key without which it clashes with nothing.
	ClashesOnlyWith string
	// Brings are the kinds that must replace their fields too, although those lie outside Clashes.
	Brings []string
	// Required are the keys that it needs, unless it has enabled: false.
	Required []string
	// ControlPlaneOnly is set if a worker refuses it.
	ControlPlaneOnly bool
}

// Rules are by kind. A kind that is not here has none.
var Rules = map[string]Rule{
	"CRIBaseRuntimeSpecConfig": {Clashes: []string{"machine.baseRuntimeSpecOverrides"}},
	"DiscoveryIdentityConfig":  {Clashes: []string{"cluster.id", "cluster.secret"}, Required: []string{"clusterID", "clusterSecret"}},
	"DiscoveryServiceConfig":   {Clashes: []string{"cluster.discovery"}, Required: []string{"endpoint"}},
	"ImageCacheConfig":         {Clashes: []string{"machine.features.imageCache"}},
	"KubeAPIServerCAConfig":    {Clashes: []string{"cluster.ca"}},
	"KubeAPIServerConfig": {
		Clashes: []string{"cluster.apiServer", "cluster.controlPlane.localAPIServerPort"}, Required: []string{"image"},
		Brings: []string{"KubeAuthorizerConfig", "KubeAuthenticationConfig"}, ControlPlaneOnly: true,
	},
	"KubeAdmissionControlConfig": {Clashes: []string{"cluster.apiServer.admissionControl"}, ControlPlaneOnly: true},
	"KubeAggregatorCAConfig":     {Clashes: []string{"cluster.aggregatorCA"}, Required: []string{"issuingCA"}, ControlPlaneOnly: true},
	"KubeAuditPolicyConfig":      {Clashes: []string{"cluster.apiServer.auditPolicy"}, ControlPlaneOnly: true},
	"KubeAuthenticationConfig":   {Brings: []string{"KubeAPIServerConfig"}, ControlPlaneOnly: true},
	"KubeAuthorizerConfig": {
		Clashes: []string{"cluster.apiServer.admissionControl"}, Required: []string{"type"}, ControlPlaneOnly: true,
	},
	// A cluster.controlPlane with an endpoint clashes, and one without is invalid. cluster.serviceAccount takes its issuer from it.
	"KubeClusterConfig": {
		Clashes: []string{"cluster.clusterName", "cluster.controlPlane"}, Required: []string{"clusterName", "endpoint"},
		Brings: []string{"KubeServiceAccountConfig"},
	},
	"KubeControllerManagerConfig": {
		Clashes: []string{"cluster.controllerManager", "machine.controlPlane.controllerManager"}, Required: []string{"image"}, ControlPlaneOnly: true,
	},
	"KubeCoreDNSConfig":            {Clashes: []string{"cluster.coreDNS"}, ControlPlaneOnly: true},
	"KubeCredentialProviderConfig": {Clashes: []string{"machine.kubelet"}},
	"KubeEtcdEncryptionConfig": {
		Clashes: []string{"cluster.aescbcEncryptionSecret", "cluster.secretboxEncryptionSecret"}, Required: []string{"config"},
		ControlPlaneOnly: true,
	},
	"KubeExternalManifestConfig": {Required: []string{"url"}},
	"KubeFlannelCNIConfig":       {Clashes: []string{"cluster.network"}, Required: []string{"backendType"}, ControlPlaneOnly: true},
	"KubeNetworkConfig":          {Clashes: []string{"cluster.network"}, Brings: []string{"KubeFlannelCNIConfig"}},
	"KubeNodeConfig": {
		Clashes: []string{
			"machine.nodeLabels", "machine.nodeAnnotations", "machine.nodeTaints",
			"machine.kubelet.nodeIP", "machine.kubelet.registerWithFQDN", "machine.kubelet.skipNodeRegistration",
			"cluster.allowSchedulingOnControlPlanes", "cluster.allowSchedulingOnMasters",
		},
	},
	"KubePrismConfig": {Clashes: []string{"machine.features.kubePrism"}, Required: []string{"port"}},
	"KubeProxyConfig": {Clashes: []string{"cluster.proxy"}, Required: []string{"image"}, ControlPlaneOnly: true},
	"KubeSchedulerConfig": {
		Clashes: []string{"cluster.scheduler", "machine.controlPlane.scheduler"}, Required: []string{"image"}, ControlPlaneOnly: true,
	},
	"KubeServiceAccountConfig": {
		Clashes: []string{"cluster.serviceAccount"}, Required: []string{"issuer.privateKey", "issuer.issuerURL"}, ControlPlaneOnly: true,
	},
	"KubeStaticPodConfig":      {Required: []string{"pod"}},
	"KubeTalosAPIAccessConfig": {Clashes: []string{"machine.features.kubernetesTalosAPIAccess"}, ControlPlaneOnly: true},
	"KubeletConfig":            {Clashes: []string{"machine.kubelet"}, Required: []string{"image"}},
	"ResolverConfig":           {Clashes: []string{"machine.features.hostDNS"}, ClashesOnlyWith: "hostDNS"},
	"UnattendedInstallConfig":  {Clashes: []string{"machine.install"}, Required: []string{"provisioning.diskSelector.match"}},
}
