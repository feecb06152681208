package machineconfig

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/constants"

	"terraform-provider-talos/talos/internal/machineconfig/schema"
	"terraform-provider-talos/talos/internal/machineconfig/talos114"
	"terraform-provider-talos/talos/internal/machineconfig/yamltree"
)

// successors gives the documents of a Talos 1.14 kind that say what the fields of main say, and what those only imply.
func successors(kind string, main *yamltree.Node) (docs documents) {
	if talos114.Rules[kind].ControlPlaneOnly && roleOf(main) == Worker {
		return nil
	}
	for _, s := range shape(kind, movedValues(kind, main), main) {
		root := yamltree.NewMap().Set(yamltree.NewString(schema.APIVersion), "apiVersion").Set(yamltree.NewString(cmp.Or(s.TextAt("kind"), kind)), "kind")
		for _, e := range s.Fields() {
			root = root.Set(e.Value, e.Key)
		}
		if s.Len() > 0 {
			docs = append(docs, document{identify(root), schema.ForKind(root.TextAt("kind")), root})
		}
	}
	return docs
}

func movedValues(kind string, main *yamltree.Node) (values *yamltree.Node) {
	for _, move := range talos114.Moves {
		value := main.Get(keys(move.Field)...)
		if move.Kind != kind || move.Key == "" || !isSet(value) || isHollow(value) {
			continue
		}
		switch move.Form {
		case talos114.PEM:
			value = yamltree.NewString(decodePEM(value.Text))
		case talos114.Negated:
			value = yamltree.NewBool(value.Text != "true")
		case talos114.Same:
		}
		values = values.Set(value, keys(move.Key)...)
	}
	return values
}

// shape adds to the moved values what no single key holds. It gives one body for each document.
func shape(kind string, values, main *yamltree.Node) []*yamltree.Node {
	machine, cluster := main.Get("machine"), main.Get("cluster")

	switch kind {
	case "DiscoveryServiceConfig":
		if cluster.TextAt("discovery", "enabled") == "true" && cluster.TextAt("discovery", "registries", "service", "disabled") != "true" {
			endpoint := cmp.Or(cluster.TextAt("discovery", "registries", "service", "endpoint"), constants.DefaultDiscoveryServiceEndpoint)
			values = mustRead("name: default").Set(yamltree.NewString(endpoint), "endpoint")
		}
	case "KubeAPIServerCAConfig":
		values = withAcceptedCAs(values, cluster)
	case "KubeAdmissionControlConfig":
		return cluster.Get("apiServer", "admissionControl").Elements()
	case "KubeAuthenticationConfig":
		// Without it, the API server of a KubeAPIServerConfig answers anonymous requests for every path.
		if cluster.Get("apiServer") != nil && cluster.Get("apiServer", "extraArgs", "authentication-config") == nil {
			values = mustRead("configuration: {anonymous: {conditions: [{path: /livez}, {path: /readyz}, {path: /healthz}], enabled: true}, jwt: []}")
		}
	case "KubeAuthorizerConfig":
		return authorizers(cluster.Get("apiServer"))
	case "KubeEtcdEncryptionConfig":
		values = encryptionRules(cluster)
	case "KubeFlannelCNIConfig":
		return cniDocuments(values, cluster.Get("network"))
	case "KubeNodeConfig":
		values = withRole(values, main)
	case "KubePrismConfig":
		if machine.TextAt("features", "kubePrism", "enabled") != "true" {
			return nil
		}
		values = cmp.Or(values, mustRead(fmt.Sprint("port: ", constants.DefaultKubePrismPort)))
	case "KubeTalosAPIAccessConfig":
		if machine.TextAt("features", "kubernetesTalosAPIAccess", "enabled") != "true" {
			return nil
		}
	case "UnattendedInstallConfig":
		values = withInstallDisk(values, machine.Get("install"))
	}
	return []*yamltree.Node{values}
}

func withAcceptedCAs(values, cluster *yamltree.Node) *yamltree.Node {
	var accepted []*yamltree.Node
	if certificate := values.Get("issuingCA", "cert"); certificate != nil && values.Get("issuingCA", "key") == nil {
		values, accepted = nil, append(accepted, certificate)
	}
	for _, ca := range cluster.Get("acceptedCAs").Elements() {
		accepted = append(accepted, yamltree.NewString(decodePEM(ca.TextAt("crt"))))
	}
	if len(accepted) == 0 {
		return values
	}
	return values.Set(yamltree.NewList(accepted...), "acceptedCAs")
}

// authorizers includes the two that Talos adds to the field, and not to the documents.
func authorizers(apiServer *yamltree.Node) []*yamltree.Node {
	all := slices.Clone(apiServer.Get("authorizationConfig").Elements())
	for i, implied := range mustRead("[{name: node, type: Node}, {name: rbac, type: RBAC}]").Items {
		if apiServer != nil && !slices.ContainsFunc(all, func(n *yamltree.Node) bool { return n.TextAt("type") == implied.TextAt("type") }) {
			all = slices.Insert(all, i, implied)
		}
	}
	return all
}

// encryptionRules keeps the names and the order of the keys, without which stored Secrets cannot be read.
func encryptionRules(cluster *yamltree.Node) *yamltree.Node {
	var providers []*yamltree.Node
	for _, key := range []encryptionKey{
		{"secretbox", "key2", cluster.TextAt("secretboxEncryptionSecret")}, {"aescbc", "key1", cluster.TextAt("aescbcEncryptionSecret")},
	} {
		if key.secret != "" {
			entry := yamltree.NewMap().Set(yamltree.NewString(key.name), "name").Set(yamltree.NewString(key.secret), "secret")
			providers = append(providers, yamltree.NewMap().Set(yamltree.NewList(entry), key.provider, "keys"))
		}
	}
	if len(providers) == 0 {
		return nil
	}
	rule := mustRead("resources: [secrets]").Set(yamltree.NewList(append(providers, mustRead("identity: {}"))...), "providers")
	return yamltree.NewMap().Set(yamltree.NewList(rule), "config", "resources")
}

func cniDocuments(values, network *yamltree.Node) (bodies []*yamltree.Node) {
	if network != nil && cmp.Or(network.TextAt("cni", "name"), constants.FlannelCNI) == constants.FlannelCNI {
		return []*yamltree.Node{overlay(mustRead("{backendType: vxlan, backendPort: 4789}"), values)}
	}
	for i, url := range network.Get("cni", "urls").Elements() {
		bodies = append(bodies, mustRead(fmt.Sprintf("{kind: KubeExternalManifestConfig, name: custom-cni-%d}", i+1)).Set(url, "url"))
	}
	return bodies
}

// withRole adds the label and the taint that Talos gives a control plane only while it has no KubeNodeConfig.
func withRole(values, main *yamltree.Node) *yamltree.Node {
	if roleOf(main) != ControlPlane {
		return values
	}
	label := yamltree.NewMap().Set(yamltree.NewString(""), constants.LabelNodeRoleControlPlane)
	values = values.Set(overlay(label, values.Get("labels")), "labels")
	if cmp.Or(main.TextAt("cluster", "allowSchedulingOnControlPlanes"), main.TextAt("cluster", "allowSchedulingOnMasters")) == "true" {
		return values
	}
	return values.Set(yamltree.NewString("NoSchedule"), "taints", constants.LabelNodeRoleControlPlane)
}

func withInstallDisk(values, install *yamltree.Node) *yamltree.Node {
	if install != nil && install.TextAt("wipe") != "true" { // The document wipes unless it says no.
		values = values.Set(yamltree.NewBool(false), "provisioning", "wipe")
	}
	match := "disk.dev_path == %q"
	switch disk := install.TextAt("disk"); {
	case disk == "":
		return values
	case strings.HasPrefix(disk, "/dev/disk/"):
		match = "%q in disk.symlinks"
		fallthrough
	default:
		return values.Set(yamltree.NewString(fmt.Sprintf(match, disk)), "provisioning", "diskSelector", "match")
	}
}

// overlay is n with the entries of top.
func overlay(n, top *yamltree.Node) *yamltree.Node {
	for _, e := range top.Fields() {
		n = n.Set(e.Value, e.Key)
	}
	return n
}

func mustRead(constant string) *yamltree.Node {
	roots, err := yamltree.Read(constant, "")
	if err != nil {
		panic(err)
	}
	return roots[0]
}
