package machineconfig

import (
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/siderolabs/net"
	machineapi "github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/compatibility"
)

// Options are the arguments of talosctl gen config.
type Options struct {
	ClusterName, ClusterEndpoint, KubernetesVersion, InstallDisk, InstallImage, DNSDomain string

	Format          Format
	AdditionalSANs  []string
	RegistryMirrors map[string]string

	ClusterDiscovery, KubeSpan, Docs, Examples bool
}

func lazyPattern(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

var (
	versionPattern = lazyPattern(`^v?(\d+\.\d+)(\.\d+)?(-[\w.-]+)?(@sha256:[0-9a-f]+)?$`)
	domainPattern  = lazyPattern(`^\w[\w-]*(\.\w[\w-]*)*\.?$`)
)

// Check refuses arguments that cannot give a working config.
func (o Options) Check() error {
	var errs problems
	if o.ClusterName == "" {
		errs.add("cluster_name", "must not be empty")
	}
	if fault := endpointFault(o.ClusterEndpoint); fault != "" {
		errs.add("cluster_endpoint", "%s; write it like https://k8s.example.com:6443 or https://[2001:db8::1]:6443", fault)
	}
	if o.KubernetesVersion != "" && !versionPattern().MatchString(o.KubernetesVersion) {
		errs.add("kubernetes_version", "is not a Kubernetes version; write one such as %q", DefaultKubernetesVersion)
	}
	if o.DNSDomain != "" && !isDomain(o.DNSDomain) {
		errs.add("dns_domain", "is not a valid DNS name; write one such as cluster.local")
	}
	for _, host := range slices.Sorted(maps.Keys(o.RegistryMirrors)) {
		mirror, err := url.Parse(o.RegistryMirrors[host])
		if host == "" || strings.ContainsAny(host, " \t\n@=") || strings.Contains(host, "://") {
			errs.add("registry_mirrors", "each key must be a registry's host, such as docker.io, or *")
		} else if err != nil || mirror.Host == "" || mirror.Scheme != "http" && mirror.Scheme != "https" {
			errs.add("registry_mirrors", "the mirror of %s must be a URL that starts with https:// or http://", host)
		}
	}
	if o.KubeSpan && !o.ClusterDiscovery {
		errs.add("with_kubespan", "KubeSpan finds its peers by cluster discovery; set with_cluster_discovery = true, or with_kubespan = false")
	}
	return errs.err()
}

func isDomain(name string) bool {
	const longestName, longestLabel = 253, 63
	return len(name) <= longestName && domainPattern().MatchString(name) &&
		!slices.ContainsFunc(strings.Split(name, "."), func(label string) bool { return len(label) > longestLabel })
}

func endpointFault(endpoint string) string {
	if !strings.HasPrefix(strings.ToLower(endpoint), "https://") {
		return "must start with https://"
	}
	host, _, _ := strings.Cut(endpoint[len("https://"):], "/")
	if _, err := netip.ParseAddr(host); strings.Contains(host, "::") && !strings.HasPrefix(host, "[") || err == nil && strings.Contains(host, ":") {
		return "needs brackets around an IPv6 address"
	}
	parsed, err := url.Parse(endpoint)
	switch {
	case err != nil:
		return "is not a URL"
	case parsed.Hostname() == "":
		return "has no host"
	case net.ValidateEndpointURI(endpoint) != nil:
		return "has an invalid host or port"
	}
	return ""
}

// Advise warns of what Talos accepts and users regret. The booleans say that the user left kubernetes_version
// and install_image unset.
func (o Options) Advise(talosVersion string, defaultKubernetes, defaultInstaller bool) []Problem {
	var warnings problems
	if parts := versionPattern().FindStringSubmatch(o.KubernetesVersion); parts != nil && parts[2] == "" {
		warnings.add("kubernetes_version", "has only two parts, and no Kubernetes image has such a tag; add the patch level, as in %q", parts[1]+".0")
	}
	release, err := parseRelease(talosVersion)
	if talosVersion == "" || err != nil {
		return warnings
	}
	if release.after(NewestFormat) {
		warnings.add("talos_version", "is newer than this provider, which generates the %s format instead; "+
			"later Talos releases run it, and allow_unknown_kinds lets their new documents through", NewestFormat)
	}
	if defaultKubernetes && !supportsKubernetes(release, o.KubernetesVersion) {
		warnings.add("kubernetes_version", "is unset, and Talos %s (talos_version) does not support the default, %s; "+
			"set a version that the nodes' Talos supports", release, o.KubernetesVersion)
	}
	if installs, err := parseRelease(imageVersion(o.InstallImage)); defaultInstaller && err == nil && imageVersion(o.InstallImage) != "" && installs != release {
		warnings.add("install_image", "is unset, and the default installs Talos %s although talos_version is %s; "+
			"set it to the installer of the release that the nodes should run", installs, release)
	}
	return warnings
}

// supportsKubernetes asks machinery's table, which covers Talos v1.2 to NewestFormat.
func supportsKubernetes(release Format, version string) bool {
	kubernetes, err := compatibility.ParseKubernetesVersion(strings.TrimPrefix(version, "v"))
	if err != nil || release.after(NewestFormat) {
		return true
	}
	if !release.after(Format{1, 1}) {
		return strings.TrimPrefix(version, "v") < "1.25"
	}
	talos, err := compatibility.ParseTalosVersion(&machineapi.VersionInfo{Tag: fmt.Sprintf("%s.0", release)})
	return err != nil || kubernetes.SupportedWith(talos) == nil
}

// imageVersion is the version in an image's tag, such as "1.36.3", or "".
func imageVersion(image string) string {
	name, _, _ := strings.Cut(image, "@")
	parts := versionPattern().FindStringSubmatch(name[strings.LastIndex(name, ":")+1:])
	if parts == nil || parts[2] == "" {
		return ""
	}
	if suffix := parts[3]; strings.HasPrefix(suffix, "-alpha") || strings.HasPrefix(suffix, "-beta") || strings.HasPrefix(suffix, "-rc") {
		return parts[1] + parts[2] + strings.TrimSuffix(strings.TrimSuffix(suffix, "-fat"), "-slim")
	}
	return parts[1] + parts[2] // any other suffix names a variant of the image
}
