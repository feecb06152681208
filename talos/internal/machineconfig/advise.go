package machineconfig

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/constants"

	"terraform-provider-talos/talos/internal/machineconfig/talos114"
)

// Choices are what the user wrote for the versions, which Options do not tell.
type Choices struct {
	TalosVersion string
	// DefaultKubernetes and DefaultInstaller say that kubernetes_version and install_image are unset.
	DefaultKubernetes, DefaultInstaller bool
}

// Advise warns of what Talos accepts and users regret. It judges the configs that were made of o, so patches count.
func (o Options) Advise(chosen Choices, configs []*Config) []Problem {
	var warnings problems
	if isTwoPartVersion(o.KubernetesVersion) {
		numbers, _ := splitTag(o.KubernetesVersion)
		warnings.add("kubernetes_version", "has only two parts, and no Kubernetes image has such a tag; add the patch level, as in %q", numbers+".0")
	}
	if release, _ := parseRelease(chosen.TalosVersion); release.after(NewestFormat) {
		warnings.add("talos_version", "is newer than this provider, which generates the %s format instead; "+
			"later Talos releases run it, and take their own documents as patches; those from after v1.14 need allow_unknown_kinds", NewestFormat)
	}
	fitsFormat := map[Format]bool{}
	for _, c := range configs {
		if fault := c.portFault(); fault != "" {
			warnings.add("cluster_endpoint", "%s", fault)
		}
		if disk := c.Install().Disk; disk != "" && !strings.Contains(disk, "/") {
			warnings.add("install_disk", "machine.install.disk is no path, so an install fails; write one such as /dev/sda")
		}
		o.adviseOfDefaults(chosen, c, &warnings)

		argument := "config_patch"
		if c.Install().Image == o.InstallImage {
			argument = "install_image"
			if warning := talos114.InstallerWarning(o.InstallImage); warning != "" {
				warnings.add(argument, "%s", warning)
			}
		}
		warnings = append(warnings, slices.DeleteFunc(c.Advise(argument), func(p Problem) bool { return slices.Contains(warnings, p) })...)

		installs, known := c.installerRelease()
		if _, judged := fitsFormat[installs]; !known || judged || len(c.KindsAfter(installs)) > 0 {
			continue
		}
		fitsFormat[installs] = o.generatesAlike(installs)
		if !fitsFormat[installs] {
			warnings.add(argument, "the installer is Talos %s, which may refuse a config in the newer %s format; "+
				"set talos_version = %[1]q, or use a newer installer", installs, o.Format)
		}
	}
	return warnings
}

// adviseOfDefaults warns of a default that does not suit talos_version, if it is still in the config.
func (o Options) adviseOfDefaults(chosen Choices, c *Config, warnings *problems) {
	release, err := parseRelease(chosen.TalosVersion)
	installs, known := c.installerRelease()
	keepsInstaller := chosen.DefaultInstaller && c.Install().Image == o.InstallImage
	if chosen.TalosVersion == "" || err != nil || known && !keepsInstaller {
		return // An installer that the user chose says more of the nodes than talos_version does.
	}
	_, kubelet := c.KubernetesVersions()
	if chosen.DefaultKubernetes && kubelet == strings.TrimPrefix(o.KubernetesVersion, "v") && !supportsKubernetes(release, kubelet) {
		warnings.add("kubernetes_version", "is unset, and Talos %s (talos_version) does not support the default, %s; "+
			"set a version that the nodes' Talos supports", release, o.KubernetesVersion)
	}
	if known && installs != release {
		warnings.add("install_image", "is unset, and the default installs Talos %s although talos_version is %s; "+
			"set it to the installer of the release that the nodes should run", installs, release)
	}
}

// generatesAlike reports whether o's format is not newer than the release, or gives the same config as its format.
func (o Options) generatesAlike(release Format) bool {
	s, err := PlaceholderSecrets(release)
	if err != nil || !o.Format.after(release) {
		return true
	}
	newer, newerErr := generateDocuments(o, s, ControlPlane)
	o.Format = release
	older, olderErr := generateDocuments(o, s, ControlPlane)
	return newerErr != nil || olderErr != nil || newer.equal(older)
}

// Advise warns of what the config's own installer would refuse.
func (c *Config) Advise(argument string) []Problem {
	var warnings problems
	installs, known := c.installerRelease()
	if !known {
		return nil
	}
	apiServer, kubelet := c.KubernetesVersions()
	for _, version := range []string{apiServer, kubelet} {
		if !supportsKubernetes(installs, version) {
			warnings.add(argument, "the installer is Talos %s, which does not support Kubernetes %s; "+
				"set kubernetes_version or the installer so that they fit", installs, version)
		}
	}
	for _, fault := range c.FaultsOn(installs) {
		if !slices.ContainsFunc(c.docs.mistakes(), func(m mistake) bool { return m.message == fault }) {
			warnings.add(argument, "with the installer's Talos %s, %s", installs, fault)
		}
	}
	if kinds := c.KindsAfter(installs); len(kinds) > 0 {
		warnings.add(argument, "the installer is Talos %s, which does not know %s; "+
			"use a newer installer, or leave out what is newer and set talos_version = %[1]q", installs, strings.Join(kinds, ", "))
	}
	return warnings
}

// installerRelease is unknown for an image whose tag is no Talos version.
func (c *Config) installerRelease() (release Format, known bool) {
	version := imageVersion(c.Install().Image)
	release, err := parseRelease(version)
	return release, version != "" && err == nil && release.Major == 1
}

// newKinds are the kinds that each minor release of Talos 1 brought, up to NewestFormat.
var newKinds = map[int]places{
	5:  placesOf("EventSinkConfig KmsgLogConfig SideroLinkConfig"),
	6:  placesOf("NetworkDefaultActionConfig NetworkRuleConfig"),
	7:  placesOf("ExtensionServiceConfig WatchdogTimerConfig"),
	8:  placesOf("KubeSpanEndpointsConfig TrustedRootsConfig VolumeConfig"),
	10: placesOf("EthernetConfig PCIDriverRebindConfig UserVolumeConfig"),
	11: placesOf("ExistingVolumeConfig RawVolumeConfig SwapVolumeConfig ZswapConfig"),
	12: placesOf(`BondConfig BridgeConfig DHCPv4Config DHCPv6Config DummyLinkConfig HCloudVIPConfig HostnameConfig Layer2VIPConfig
		LinkAliasConfig LinkConfig OOMConfig RegistryAuthConfig RegistryMirrorConfig RegistryTLSConfig ResolverConfig StaticHostConfig
		TimeSyncConfig VLANConfig WireguardConfig`),
	13: placesOf(`BlackholeRouteConfig EnvironmentConfig ExternalVolumeConfig ImageVerificationConfig KubeSpanConfig RoutingRuleConfig
		TCPProbeConfig VRFConfig`),
}

// KindsAfter lists the config's kinds that the release does not know.
func (c *Config) KindsAfter(release Format) (kinds []string) {
	if !release.after(NewestFormat) {
		kinds = c.NewKinds()
	}
	for _, d := range c.docs {
		for minor, brought := range newKinds {
			if minor > release.Minor && brought[d.id.kind] {
				kinds = append(kinds, d.id.kind)
			}
		}
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}

// portFault says why the cluster's endpoint is unlikely to reach an API server, or returns "".
func (c *Config) portFault() string {
	endpoint, _ := c.Kubernetes()
	parsed, err := url.Parse(endpoint)
	listens := c.main().TextAt("cluster", "controlPlane", "localAPIServerPort")
	switch {
	case err != nil || c.Role() != ControlPlane:
	case parsed.Port() == "" && listens != "443":
		return fmt.Sprintf("has no port, which means 443, but the API servers listen on %[1]s; "+
			"add :%[1]s, or :443 if a load balancer listens there", cmp.Or(listens, strconv.Itoa(constants.DefaultControlPlanePort)))
	case parsed.Port() == strconv.Itoa(constants.ApidPort):
		return "has the port of the Talos API, but is the address of Kubernetes, which is usually on port 6443"
	}
	return ""
}
