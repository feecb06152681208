package machineconfig

import (
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"terraform-provider-talos/talos/internal/imageref"
	"terraform-provider-talos/talos/internal/machineconfig/schema"
	"terraform-provider-talos/talos/internal/machineconfig/yamltree"
	"terraform-provider-talos/talos/internal/version"
)

// findInKubernetes finds what Talos passes on unread, and Kubernetes or containerd then fails on.
func (m *mistakes) findInKubernetes(docs documents) {
	m.checkImages(docs)
	m.checkEndpoint(docs)
	m.checkKubeletSettings(docs.at("machine.kubelet.extraConfig"))
	m.checkNodeLabels(docs)

	if roleOf(docs.root(mainID)) == ControlPlane {
		m.checkSkew(docs)
		m.checkAPIServer(docs)
	}
}

func (m *mistakes) checkImages(docs documents) {
	check := func(at schema.Path, image *yamltree.Node) (faulty bool) {
		_, err := imageref.Parse(image.TextAt())
		if faulty = isSet(image) && err != nil; faulty {
			m.add(at, err.Error(), image)
		}
		return faulty
	}

	if check(docs.at("machine.install.image")) {
		m.last().argument = "install_image"
	}
	for section := range strings.FieldsSeq("machine.kubelet cluster.apiServer cluster.controllerManager cluster.scheduler cluster.proxy cluster.coreDNS cluster.etcd") {
		check(docs.at(section + ".image"))
	}
	for _, d := range docs {
		if d.id.kind == "ContainerConfig" {
			check(d.id.path().Key("image"), d.root.Get("image"))
		}
	}
}

// checkEndpoint refuses a name that only the cluster's own DNS knows, which a node cannot ask before it has joined.
func (m *mistakes) checkEndpoint(docs documents) {
	at, endpoint := docs.at("cluster.controlPlane.endpoint")
	parsed, err := url.Parse(endpoint.TextAt())
	if err != nil {
		return
	}

	_, domain := docs.at("cluster.network.dnsDomain")
	host := strings.TrimSuffix(strings.ToLower(parsed.Hostname()), ".")
	if host != "kubernetes.default" && !strings.HasSuffix(strings.TrimSuffix(host, "."+domain.TextAt()), ".svc") {
		return
	}

	mapped := false
	for _, d := range docs {
		for _, entries := range []*yamltree.Node{d.root.Get("machine", "network", "extraHostEntries"), d.root.Get("hostnames")} {
			entries.Walk(func(n *yamltree.Node) { mapped = mapped || strings.EqualFold(n.Text, host) })
		}
	}
	if !mapped {
		m.add(at, "is a name inside the cluster, which nodes cannot resolve; use the address of a load balancer, a VIP or a control plane", endpoint)
		m.last().argument = "cluster_endpoint"
	}
}

// checkSkew holds the components that Kubernetes does not let get ahead of the API server.
func (m *mistakes) checkSkew(docs documents) {
	_, server := docs.at("cluster.apiServer.image")
	serves := version.Parse(imageVersion(server.TextAt()))

	for _, section := range []string{"cluster.controllerManager", "cluster.scheduler"} {
		at, image := docs.at(section + ".image")
		if runs := version.Parse(imageVersion(image.TextAt())); version.Known(serves) && runs.Major == serves.Major && runs.Minor > serves.Minor {
			m.add(at, fmt.Sprintf("is Kubernetes %d.%d, and must not be ahead of the API server's %d.%d; "+
				"raise or remove the patch that pins one of the two images", runs.Major, runs.Minor, serves.Major, serves.Minor), image, server)
			m.last().argument, m.last().doubtful = "kubernetes_version", isPatched(image) // To pin it ahead is a choice.
		}
	}
}

func (m *mistakes) checkAPIServer(docs documents) {
	cluster, server := docs.root(mainID).Get("cluster"), docs.root(kindID("KubeAPIServerConfig", ""))
	for _, section := range []string{"apiServer", "controllerManager", "scheduler"} {
		for i, volume := range cluster.Get(section, "extraVolumes").Elements() {
			if volume.TextAt("hostPath") == "" || volume.TextAt("mountPath") == "" {
				m.add(schema.Path("cluster."+section+".extraVolumes").Index(i), "needs a hostPath and a mountPath, or the component never starts", volume)
			}
		}
	}

	if server != nil && !slices.ContainsFunc(docs, func(d document) bool { return d.id.kind == "KubeAuthorizerConfig" }) &&
		server.Get("extraArgs", "authorization-mode") == nil {
		m.doubt("KubeAPIServerConfig", "has no KubeAuthorizerConfig beside it, and Talos adds none; add one each for Node and RBAC", server)
	}
	if authentication := docs.root(kindID("KubeAuthenticationConfig", "")); authentication != nil && server == nil &&
		cluster.Get("apiServer", "extraArgs", "authentication-config") == nil {
		m.doubt("KubeAuthenticationConfig", "has no effect while patches set cluster.apiServer; patch KubeAPIServerConfig in its place", authentication)
	}
}

// ownLabels are those in Kubernetes's own domains that a kubelet may give its Node, beside all under node. and kubelet.
var ownLabels = placesOf(`kubernetes.io/hostname kubernetes.io/arch kubernetes.io/os topology.kubernetes.io/region topology.kubernetes.io/zone
	beta.kubernetes.io/instance-type beta.kubernetes.io/arch beta.kubernetes.io/os
	failure-domain.beta.kubernetes.io/region failure-domain.beta.kubernetes.io/zone`)

func isReservedLabel(key string) bool {
	domain, _, qualified := strings.Cut(key, "/")
	within := func(parent string) bool { return strings.HasSuffix("."+domain, "."+parent) }
	return qualified && (within("kubernetes.io") || within("k8s.io")) && !within("node.kubernetes.io") && !within("kubelet.kubernetes.io") && !ownLabels[key]
}

// checkNodeLabels follows the NodeRestriction admission plugin. A worker changes its Node as its kubelet, in one update.
func (m *mistakes) checkNodeLabels(docs documents) {
	at, flags := docs.at("machine.kubelet.extraArgs")
	for pair := range strings.SplitSeq(flags.TextAt("node-labels"), ",") {
		if key, _, _ := strings.Cut(strings.TrimSpace(pair), "="); isReservedLabel(key) {
			m.add(at.Key("node-labels"), "has a label that a kubelet may not set, so it never starts; set that one with kubectl label", flags.Get("node-labels"))
		}
	}
	if roleOf(docs.root(mainID)) != Worker {
		return
	}

	const consequence = ", and the API server then refuses the worker's other labels, annotations and taints too; "
	at, labels := docs.at("machine.nodeLabels")
	for _, e := range labels.Fields() {
		if isReservedLabel(e.Key) {
			m.doubt(at.Key(e.Key), "is a label that a worker may not give itself"+consequence+"set it with kubectl label, or use another prefix", e.Value)
		}
	}

	_, settings := docs.at("machine.kubelet.extraConfig")
	if at, taints := docs.at("machine.nodeTaints"); taints.Len() > 0 && settings.Get("registerWithTaints") == nil && flags.Get("register-with-taints") == nil {
		m.doubt(at, "a worker may not change its own taints"+consequence+"use the kubelet's registerWithTaints, or kubectl taint", taints)
	}
}

// kubeletTypes has the common keys of the kubelet's config. Its own Go type would bring megabytes of libraries.
var kubeletTypes = []struct {
	keys places
	want string
	fits func(*yamltree.Node) bool
}{
	{placesOf(`maxPods podsPerCore podPidsLimit maxOpenFiles maxParallelImagePulls imageGCHighThresholdPercent imageGCLowThresholdPercent
		containerLogMaxFiles containerLogMaxWorkers evictionMaxPodGracePeriod kubeAPIQPS kubeAPIBurst registryPullQPS registryBurst
		eventRecordQPS eventBurst readOnlyPort healthzPort oomScoreAdj nodeLeaseDurationSeconds nodeStatusMaxImages`), "a whole number, without quotes", isWhole},
	{placesOf(`serializeImagePulls serverTLSBootstrap rotateCertificates failSwapOn failCgroupV1 cpuCFSQuota seccompDefault registerNode
		protectKernelDefaults enableSystemLogQuery enableSystemLogHandler enableDebuggingHandlers singleProcessOOMKill`), "true or false, without quotes", isBool},
	{placesOf(`shutdownGracePeriod shutdownGracePeriodCriticalPods imageMinimumGCAge imageMaximumGCAge nodeStatusUpdateFrequency
		nodeStatusReportFrequency runtimeRequestTimeout streamingConnectionIdleTimeout evictionPressureTransitionPeriod syncFrequency
		cpuCFSQuotaPeriod cpuManagerReconcilePeriod volumeStatsAggPeriod`), "a duration, such as 30s or 168h", isDuration},
	{placesOf(`containerLogMaxSize cpuManagerPolicy memoryManagerPolicy topologyManagerPolicy reservedSystemCPUs providerID`), "text, in quotes", isText},
	{placesOf(`systemReserved kubeReserved evictionHard evictionSoft evictionSoftGracePeriod evictionMinimumReclaim cpuManagerPolicyOptions`),
		"a map whose values are text, so quote numbers", each(yamltree.Map, isText)},
	{placesOf("featureGates"), "a map of true or false, without quotes", each(yamltree.Map, isBool)},
	{placesOf("allowedUnsafeSysctls enforceNodeAllocatable tlsCipherSuites clusterDNS"), "a list of texts", each(yamltree.List, isText)},
	{placesOf("registerWithTaints"), "a list of maps with a key and an effect", each(yamltree.List, func(n *yamltree.Node) bool { return n.Is(yamltree.Map) })},
}

func isText(n *yamltree.Node) bool { return n.Is(yamltree.String) }
func isBool(n *yamltree.Node) bool { return n.Is(yamltree.Bool) }

func isWhole(n *yamltree.Node) bool {
	number, _ := strconv.ParseFloat(n.Text, 64)
	return n.Is(yamltree.Int) || n.Is(yamltree.Float) && number == float64(int64(number))
}

func isDuration(n *yamltree.Node) bool {
	_, err := time.ParseDuration(n.Text)
	return isText(n) && err == nil
}

func each(kind yamltree.Kind, fits func(*yamltree.Node) bool) func(*yamltree.Node) bool {
	misfits := func(n *yamltree.Node) bool { return n.Kind != yamltree.Null && !fits(n) }
	return func(n *yamltree.Node) bool {
		return n.Is(kind) && !slices.ContainsFunc(n.Items, misfits) && !slices.ContainsFunc(n.Entries, func(e yamltree.Entry) bool { return misfits(e.Value) })
	}
}

// checkKubeletSettings takes an unknown key by its form alone, since each Kubernetes release adds some.
func (m *mistakes) checkKubeletSettings(at schema.Path, settings *yamltree.Node) {
	for _, e := range settings.Fields() {
		if strings.ContainsAny(e.Key, "-_") || strings.IndexFunc(e.Key, unicode.IsUpper) == 0 {
			m.add(at.Key(e.Key), "must be written like maxPods, or the kubelet never starts; a flag such as max-pods goes in extraArgs", e.Value)
		}
		for _, known := range kubeletTypes {
			if known.keys[e.Key] && e.Value.Kind != yamltree.Null && !known.fits(e.Value) {
				m.add(at.Key(e.Key), "must be "+known.want+", or the kubelet never starts", e.Value)
			}
		}
	}
}

// findInNetwork finds the addresses that Talos does not validate, and skips as it boots.
func (m *mistakes) findInNetwork(docs documents) {
	checkIP := func(at schema.Path, n *yamltree.Node) {
		if _, err := netip.ParseAddr(n.TextAt()); isSet(n) && err != nil {
			m.add(at, "must be one IP address, without a prefix length or a port", n)
		}
	}

	network := docs.root(mainID).Get("machine", "network")
	for i, server := range network.Get("nameservers").Elements() {
		checkIP(schema.Path("machine.network.nameservers").Index(i), server)
	}
	for i, link := range network.Get("interfaces").Elements() {
		for j, vlan := range link.Get("vlans").Elements() {
			at := schema.Path("machine.network.interfaces").Index(i).Key("vlans").Index(j)
			checkIP(at.Key("vip").Key("ip"), vlan.Get("vip", "ip"))

			for k, route := range vlan.Get("routes").Elements() {
				at := at.Key("routes").Index(k)
				checkIP(at.Key("gateway"), route.Get("gateway"))
				checkIP(at.Key("source"), route.Get("source"))
				if _, err := netip.ParsePrefix(route.TextAt("network")); route.TextAt("network") != "" && err != nil {
					m.add(at.Key("network"), "must be a subnet, or Talos skips the route; a default route is 0.0.0.0/0", route)
				}
			}
		}
	}

	for _, key := range []string{"podSubnets", "serviceSubnets"} {
		at, subnets := docs.at("cluster.network." + key)
		for i, subnet := range subnets.Elements() {
			prefix, err := netip.ParsePrefix(subnet.Text)
			if err != nil {
				m.add(at.Index(i), "must be one subnet, such as 10.244.0.0/16, or the kubelet never starts", subnet)
			}
			for _, own := range docs.staticAddresses() {
				if !own.local && prefix.Contains(own.prefix.Addr()) {
					m.doubt(at.Index(i), "this subnet holds a static address of the node, which Talos then uses for neither etcd nor the kubelet; "+
						"choose pod and service subnets outside the nodes' networks", subnet, own.value)
				}
			}
		}
	}
}
