package machineconfig

import (
	"slices"
	"strings"

	"terraform-provider-talos/talos/internal/machineconfig/yamltree"
)

// Options returns the arguments, Format included, that come nearest to generating this control plane config.
// Among formats that come equally near, it prefers DefaultFormat, then the newest.
func (c *Config) Options() Options {
	main := c.main()
	apiServer, kubelet := c.KubernetesVersions()
	if apiServer == "" {
		apiServer = kubelet
	}
	o := Options{
		ClusterName:       main.TextAt("cluster", "clusterName"),
		ClusterEndpoint:   main.TextAt("cluster", "controlPlane", "endpoint"),
		KubernetesVersion: apiServer,
		InstallDisk:       main.TextAt("machine", "install", "disk"),
		InstallImage:      main.TextAt("machine", "install", "image"),
		DNSDomain:         main.TextAt("cluster", "network", "dnsDomain"),
		RegistryMirrors:   c.simpleMirrors(),
		ClusterDiscovery:  c.Discovers(),
		KubeSpan:          main.TextAt("machine", "network", "kubespan", "enabled") == "true" || c.docs.root(kubeSpanID).TextAt("enabled") == "true",
	}
	// The argument reaches both lists; a name in only one of them came from a patch.
	for _, san := range main.Get("machine", "certSANs").Elements() {
		if slices.ContainsFunc(main.Get("cluster", "apiServer", "certSANs").Elements(), func(n *yamltree.Node) bool { return n.Text == san.Text }) {
			o.AdditionalSANs = append(o.AdditionalSANs, san.Text)
		}
	}
	o.Format = c.nearestFormat(o)
	return o
}

// simpleMirrors are the mirrors that registry_mirrors can express: one endpoint and nothing else.
func (c *Config) simpleMirrors() map[string]string {
	var mirrors map[string]string
	add := func(host, endpoint string) {
		if mirrors == nil {
			mirrors = map[string]string{}
		}
		mirrors[host] = endpoint
	}
	for _, e := range c.main().Get("machine", "registries", "mirrors").Fields() {
		if endpoints := e.Value.Get("endpoints").Elements(); e.Value.Len() == 1 && len(endpoints) == 1 {
			add(e.Key, endpoints[0].Text)
		}
	}
	for _, d := range c.docs {
		if endpoint := generatedMirror(d); endpoint != nil {
			add(d.id.name, endpoint.Text)
		}
	}
	return mirrors
}

func (c *Config) nearestFormat(o Options) Format {
	// The layout of talosctl 1.14 lacks most fields, which would make the oldest format seem nearest.
	if c.docs.root(kindID("KubeClusterConfig", "")) != nil {
		return NewestFormat
	}
	s := secretsOf(c.secret)
	candidates := []Format{DefaultFormat}
	for minor := NewestFormat.Minor; minor >= 0; minor-- {
		candidates = append(candidates, Format{1, minor})
	}
	nearest, fewest := DefaultFormat, -1
	for _, o.Format = range candidates {
		generated, err := generateDocuments(o, s, ControlPlane)
		if err != nil {
			continue
		}
		if changes := len(c.meaning().changedPaths(generated.meaning())); fewest < 0 || changes < fewest {
			nearest, fewest = o.Format, changes
		}
	}
	return nearest
}

// LegacyFormat is the format that tensor5/talos really generated this control plane config in. That provider
// ignored a talos_version newer than itself, and edits to it, so the config's own marks count for more.
func (c *Config) LegacyFormat(talosVersion string) Format {
	v11, v12 := Format{1, 1}, Format{1, 2}
	asked, err := parseRelease(talosVersion)
	if err != nil {
		asked = DefaultFormat
	}
	main := c.main()
	stableHostname := main.Get("machine", "features", "stableHostname") != nil
	marks := 0
	for _, found := range []bool{
		stableHostname,
		main.Get("machine", "kubelet", "defaultRuntimeSeccompProfileEnabled") != nil,
		main.Get("machine", "registries", "mirrors", "k8s.gcr.io", "endpoints").Len() > 1,
	} {
		if found {
			marks++
		}
	}
	podSecurity := slices.ContainsFunc(main.Get("cluster", "apiServer", "admissionControl").Elements(), func(n *yamltree.Node) bool {
		return strings.HasSuffix(n.TextAt("configuration", "apiVersion"), "/v1alpha1") && n.TextAt("name") == "PodSecurity"
	})
	switch {
	case marks > 1, stableHostname && asked.after(v11):
		return v12
	case podSecurity, !v11.after(asked):
		return v11
	}
	return asked
}
