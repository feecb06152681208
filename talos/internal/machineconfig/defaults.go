package machineconfig

import (
	"terraform-provider-talos/talos/internal/machineconfig/yamltree"
)

var (
	hostnameID = kindID("HostnameConfig", "")
	kubeSpanID = kindID("KubeSpanConfig", "")
)

// giveWay removes the generated defaults that a patch's setting would clash with or be hidden by.
//
// A value counts as a default if no patch set it and it is just what generation writes, so this also works on a
// config that was generated earlier. Clashes between the user's own settings are left for validation.
func giveWay(docs documents) documents {
	if docs.root(mainID) == nil {
		return docs
	}
	for _, rule := range []func(documents) documents{yieldHostname, yieldKubeSpan, yieldMirrors, yieldSwitches} {
		docs = rule(docs)
	}
	return docs
}

// isDefault reports whether n is a value that no patch set, and is spelled text.
func isDefault(n *yamltree.Node, text string) bool {
	return n.IsScalar() && n.Source == "" && n.Text == text
}

// isPatched reports whether a patch set anything in n.
func isPatched(n *yamltree.Node) (patched bool) {
	n.Walk(func(n *yamltree.Node) { patched = patched || n.Source != "" })
	return patched
}

func (docs documents) setMain(value *yamltree.Node, path ...string) documents {
	return docs.with(mainID, docs.root(mainID).Set(value, path...))
}

func yieldHostname(docs documents) documents {
	main, document := docs.root(mainID), docs.root(hostnameID)
	static, stable := main.Get("machine", "network", "hostname"), main.Get("machine", "features", "stableHostname")
	if isDefault(document.Get("auto"), "stable") {
		if document.TextAt("hostname") != "" && isPatched(document) {
			docs = docs.with(hostnameID, document.Set(nil, "auto"))
		} else if isPatched(static) && static.Text != "" || isPatched(stable) {
			return docs.with(hostnameID, nil)
		}
	}
	if isPatched(document) && isDefault(stable, "true") {
		docs = docs.setMain(nil, "machine", "features", "stableHostname")
	}
	return docs
}

// yieldKubeSpan moves with_kubespan's switch into the spelling that the patch uses.
func yieldKubeSpan(docs documents) documents {
	const identityKeys = 2
	path := keys("machine.network.kubespan")
	field, document := docs.root(mainID).Get(path...), docs.root(kubeSpanID)
	enable := func(n *yamltree.Node) *yamltree.Node {
		if n.Get("enabled") != nil {
			return n
		}
		return n.Set(yamltree.NewBool(true), "enabled")
	}
	switch {
	case isPatched(document) && field.Len() == 1 && isDefault(field.Get("enabled"), "true"):
		return docs.setMain(nil, path...).with(kubeSpanID, enable(document))
	case isPatched(field) && document.Len() == identityKeys+1 && isDefault(document.Get("enabled"), "true"):
		return docs.setMain(enable(field), path...).with(kubeSpanID, nil)
	}
	return docs
}

// yieldMirrors moves a mirror of registry_mirrors into machine.registries.mirrors when a patch configures the same
// registry there, because Talos would read only the document. The result is that of the single-document formats.
func yieldMirrors(docs documents) documents {
	mirrors := docs.root(mainID).Get("machine", "registries", "mirrors")
	if mirrors.Len() == 0 {
		return docs
	}
	fields := mirrors.Index()
	for _, d := range docs {
		endpoint, field := generatedMirror(d), fields[d.id.name]
		if endpoint == nil || isPatched(d.root) || !isPatched(field) {
			continue
		}
		endpoints := yamltree.NewList(append([]*yamltree.Node{endpoint}, field.Get("endpoints").Elements()...)...)
		docs = docs.setMain(endpoints, "machine", "registries", "mirrors", d.id.name, "endpoints").with(d.id, nil)
	}
	return docs
}

// generatedMirror is the URL of a document that is just what registry_mirrors generates, or nil.
func generatedMirror(d document) *yamltree.Node {
	const identityKeys = 3
	endpoints := d.root.Get("endpoints").Elements()
	if d.id.kind != "RegistryMirrorConfig" || d.root.Len() != identityKeys+1 || len(endpoints) != 1 || endpoints[0].Len() != 1 {
		return nil
	}
	return endpoints[0].Get("url")
}

// yieldSwitches turns off the generated switches that Talos refuses next to a patch's setting.
func yieldSwitches(docs documents) documents {
	machine := docs.root(mainID).Get("machine")
	if args := machine.Get("install", "extraKernelArgs"); args.Len() > 0 && isPatched(args) && isDefault(machine.Get("install", "grubUseUKICmdline"), "true") {
		docs = docs.setMain(yamltree.NewBool(false), "machine", "install", "grubUseUKICmdline")
	}
	hostDNS := machine.Get("features", "hostDNS")
	if enabled := hostDNS.Get("enabled"); isPatched(enabled) && enabled.Text == "false" && isDefault(hostDNS.Get("forwardKubeDNSToHost"), "true") {
		docs = docs.setMain(yamltree.NewBool(false), "machine", "features", "hostDNS", "forwardKubeDNSToHost")
	}
	return docs
}
