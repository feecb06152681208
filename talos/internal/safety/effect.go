package safety

import (
	"regexp"
	"slices"
	"strings"

	"github.com/siderolabs/gen/xslices"
)

// Each list names what is known to be safe. A path that is in none may take down the whole node.
var (
	// harmless paths restart nothing, and cannot cut a node off.
	harmless = paths(`debug`, `machine\.(nodeLabels|nodeAnnotations|install)`,
		`cluster\.(coreDNS|proxy|inlineManifests|extraManifests|extraManifestHeaders|adminKubeconfig|network\.cni\.(flannel|urls))`,
		`KubeNodeConfig\.(labels|annotations)`, `Kube(CoreDNS|Proxy|FlannelCNI|InlineManifest|ExternalManifest)Config`, `UnattendedInstallConfig`)
	// staticPods are the settings of a control plane's pods, which a worker ignores.
	staticPods = paths(`cluster\.(apiServer|controllerManager|scheduler)`,
		`Kube(APIServer|ControllerManager|Scheduler|AdmissionControl|AuditPolicy|Authentication|Authorizer)Config`)
	// kubernetesOnly paths leave etcd and the network alone, as staticPods do.
	kubernetesOnly = paths(`machine\.(kubelet|nodeTaints|controlPlane|features\.kubePrism)`,
		`cluster\.(controlPlane|clusterName|ca|acceptedCAs|externalCloudProvider|allowSchedulingOnControlPlanes)`,
		`Kube(let|CredentialProvider|Node|Cluster|Prism|APIServerCA)Config`)
	// machineOnly paths restart neither the kubelet nor a static pod.
	machineOnly = paths(`machine\.(sysctls|sysfs|time|logging|kernel|registries|certSANs|ca|acceptedCAs|nodeTaints)`,
		`machine\.network\.(nameservers|searchDomains|extraHostEntries)`,
		`(NetworkRule|NetworkDefaultAction|Resolver|StaticHost|TimeSync|Registry\w+|KmsgLog|EventSink|WatchdogTimer)Config`)
)

func paths(prefixes ...string) *regexp.Regexp {
	return regexp.MustCompile(`^(` + strings.Join(prefixes, "|") + `)\b`)
}

// Effect is what an operation does to a node. The zero value is harmless.
type Effect struct {
	// Paths are what it changes, without what is harmless. An upgrade or a reboot has a name of its own here.
	Paths           []string
	Reboots, Leaves bool
}

// ConfigEffect is that of a config which changes these paths.
func ConfigEffect(changed []string, controlPlane, reboots bool) Effect {
	if reboots {
		return Effect{Paths: changed, Reboots: true}
	}
	return Effect{Paths: xslices.Filter(changed, func(path string) bool {
		return !harmless.MatchString(path) && (controlPlane || !staticPods.MatchString(path))
	})}
}

// Disrupts reports whether the node, or a part of it, may not come back.
func (e Effect) Disrupts() bool { return e.Reboots || e.Leaves || len(e.Paths) > 0 }

// RisksMachine reports whether it may cut the node off, and so cost etcd a vote.
func (e Effect) RisksMachine() bool {
	return e.Reboots || e.Leaves || slices.ContainsFunc(e.Paths, func(path string) bool {
		return !staticPods.MatchString(path) && !kubernetesOnly.MatchString(path)
	})
}

// RestartsKubernetes reports whether the kubelet or a static pod may restart without a reboot, which they do with a delay.
func (e Effect) RestartsKubernetes() bool {
	return !e.Reboots && slices.ContainsFunc(e.Paths, func(path string) bool { return !machineOnly.MatchString(path) })
}
