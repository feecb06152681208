package machineconfig

import (
	"regexp"
	"strings"
)

// places are ends of patterns, as position spells them: "routes[].gateway" is that field in every kind of link.
type places map[string]bool

func placesOf(list string) places {
	set := places{}
	for _, place := range strings.Fields(list) {
		set[place] = true
	}
	return set
}

func (p places) has(pattern string) bool {
	for more := true; more; _, pattern, more = strings.Cut(pattern, ".") {
		if p[pattern] {
			return true
		}
	}
	return false
}

// namePlaces hold names, paths, addresses and choices. A plan shows them.
var namePlaces = placesOf(`
	image certSANs clusterDNS validSubnets subnet clusterName dnsDomain podSubnets serviceSubnets endpoint endpoints
	sysctls.* sysfs.* nodeLabels.* nodeTaints.* files[].path files[].op configFiles[].mountPath
	extraMounts[].destination extraMounts[].type extraMounts[].source extraMounts[].options
	extraVolumes[].hostPath extraVolumes[].mountPath virtiofs.tag
	disks[].device partitions[].mountpoint diskSelector.name diskSelector.model diskSelector.serial diskSelector.modalias
	diskSelector.uuid diskSelector.wwid diskSelector.type busPath
	cipher state.provider state.options ephemeral.provider ephemeral.options encryption.options
	hostname hostnames nameservers searchDomains searchDomains.domains extraHostEntries[].ip extraHostEntries[].aliases
	interfaces links link parent iifName oifName bridgePort.master hardwareAddr permanentAddr pciID driver targetDriver
	addresses cidr vip.ip routes[].network routes[].gateway routes[].source duidv6 allowedIPs excludeAdvertisedNetworks
	bond.arpIPTarget bond.mode bond.xmitHashPolicy bond.lacpRate bond.adActorSystem bond.arpValidate bond.arpAllTargets
	bond.primary bond.primaryReselect bond.failOverMac bond.adSelect
	servers ptp.devices WatchdogTimerConfig.device destinations[].format nodeAddressSortAlgorithm
	allowedRoles allowedKubernetesNamespaces seccompProfiles[].name inlineManifests[].name
	authorizationConfig[].type authorizationConfig[].name keyless.issuer keyless.subject keyless.subjectRegex
	params.* labels.* taints.* certExtraSANs tlsServerName nameservers[].protocol backendType KubeProxyConfig.mode KubeAuthorizerConfig.type
	vrf advertise bgpInstance peer.name volumeGroup LVMLogicalVolumeConfig.type RAIDArrayConfig.level RAIDArrayConfig.metadata
	workingDir userVolume.name userVolume.destination userVolume.options tmpfs.size tmpfs.destination tmpfs.options
	hostPath.source hostPath.destination hostPath.options security.profile capabilities.add capabilities.drop network.mode
	limits.cpu limits.memory dependsOn.paths dependsOn.networks dependsOn.containers`)

// settingPlaces hold flags and free-form settings. A plan shows those that are no free text.
var settingPlaces = placesOf(`
	extraArgs.* extraConfig.* baseRuntimeSpecOverrides.*
	admissionControl[].configuration.* auditPolicy.* authorizationConfig[].webhook.* scheduler.config.*
	resources.requests.* resources.limits.*
	overrides.* backendExtraConfig.* KubeletConfig.config.* KubeProxyConfig.config.* KubeSchedulerConfig.config.*
	KubeAdmissionControlConfig.configuration.* KubeAuditPolicyConfig.configuration.* KubeAuthorizerConfig.webhook.*`)

// parameterPlaces are lists of settings that are written name=value.
var parameterPlaces = placesOf(`extraKernelArgs modules[].parameters flannel.extraArgs KernelModuleConfig.parameters KubeFlannelCNIConfig.extraArgs`)

// textPlaces hold text that Talos passes on, where ${…} may be a shell's or Talos's own.
var textPlaces = placesOf(`
	content contents env.* variables.* environment pods[].* udev.rules nodeAnnotations.* extraKernelArgs
	credentialProviderConfig.* baseRuntimeSpecOverrides.* subjectRegex
	manifest pod.* UdevRulesConfig.rules annotations.* overrides.* entrypoint args KubeCredentialProviderConfig.configuration.*`)

// credentialPlaces hold what the user chose as a password, which may be any text.
var credentialPlaces = placesOf(`username password passphrase identityToken extraManifestHeaders.* headers.*`)

// namedSettings take a name or a choice, although they are flags or free-form. They are listed as settingName spells them.
var namedSettings = placesOf(`
	apiversion kind type name
	cloudprovider runtimeconfig enableadmissionplugins disableadmissionplugins authorizationmode controllers
	apiaudiences serviceaccountissuer oidcissuerurl oidcusernameclaim oidcusernameprefix oidcgroupsclaim oidcgroupsprefix
	auditlogpath authenticationconfig tlsminversion tlsciphersuites kubeletpreferredaddresstypes
	proxymode ipvsscheduler loglevel metrics autocompactionmode iface
	nodelabels registerwithtaints providerid clusterdomain resolvconf cgroupdriver swapbehavior allowedunsafesysctls
	cpumanagerpolicy memorymanagerpolicy topologymanagerpolicy topologymanagerscope enforcenodeallocatable
	defaults exemptions level verbs omitstages resources namespaces users usergroups nonresourceurls
	schedulername defaultingtype topologykey whenunsatisfiable
	failurepolicy subjectaccessreviewversion matchconditionsubjectaccessreviewversion
	console mitigations iommu inteliommu amdiommu intelpstate amdpstate pcieaspm cpufreqdefaultgovernor security lsm
	selinux initonalloc initonfree pti quiet nomodeset noapic nosmt talosplatform`)

func settingName(key string) string {
	return strings.ToLower(strings.NewReplacer("-", "", "_", "", ".", "").Replace(key))
}

// secretNamePattern finds its short words only on their own, in any of the usual ways to join words.
var secretNamePattern = regexp.MustCompile(`(?i:passw|passphrase|secret|token|credential|apikey|header)|` +
	`((^|[^A-Za-z])(?i:pin|pass|pwd|key|psk|env)|Pin|Pass|Pwd|Key|PSK|Env)($|[^a-z])`)

// namesSecret reports whether a key that the user chose, such as a sysctl or a flag, suggests a secret.
func namesSecret(key string) bool { return secretNamePattern.MatchString(key) }
