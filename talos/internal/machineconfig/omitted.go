package machineconfig

import (
	"slices"
	"strconv"

	"terraform-provider-talos/talos/internal/machineconfig/schema"
	"terraform-provider-talos/talos/internal/machineconfig/yamltree"
)

// omittedValues stood in the configs of earlier Talos releases, so JSON6902 patches address them,
// but today's machinery leaves them out. Parents come before their children.
var omittedValues = []struct {
	path  string
	value *yamltree.Node
}{
	{"/machine/certSANs", yamltree.NewList()},
	{"/machine/kubelet", yamltree.NewMap()},
	{"/machine/network", yamltree.NewMap()},
	{"/machine/install/bootloader", yamltree.NewBool(true)},
	{"/machine/registries", yamltree.NewMap()},
	{"/machine/registries/mirrors", yamltree.NewMap()},
	{"/machine/features", yamltree.NewMap()},
	{"/cluster/aescbcEncryptionSecret", yamltree.NewString("")},
	{"/cluster/apiServer/certSANs", yamltree.NewList()},
	{"/cluster/discovery/registries", yamltree.NewMap()},
	{"/cluster/discovery/registries/kubernetes", yamltree.NewMap()},
	{"/cluster/discovery/registries/service", yamltree.NewMap()},
	{"/cluster/extraManifests", yamltree.NewList()},
	{"/cluster/inlineManifests", yamltree.NewList()},
}

// restoreOmitted puts back the omitted values that lie along an operation's pointer.
func restoreOmitted(root *yamltree.Node, target pointer, verb string) *yamltree.Node {
	for {
		parent, found := target.follow(root)
		if found == len(target) || !parent.Is(yamltree.Map) {
			return root
		}
		value := omittedValue(target[:found+1], found+1 == len(target), verb)
		if value == nil {
			return root
		}
		root = insert(root, target[:found+1], value)
	}
}

func omittedValue(missing pointer, isTarget bool, verb string) *yamltree.Node {
	if isTarget && (verb == "add" || verb == "replace") {
		return nil
	}
	path := missing.encode()
	for _, omitted := range omittedValues {
		if omitted.path == path {
			return omitted.value
		}
	}
	if path == "/machine/registries/mirrors/k8s.gcr.io" && isTarget && verb == "remove" {
		return yamltree.NewMap() // a default of the v1.2 format alone
	}
	// Earlier releases also wrote false and 0.
	if t, _ := missing.resolve(&schema.Conformer{}); t != nil && t.Shape == schema.Scalar && isTarget && (verb == "remove" || verb == "test") {
		if zero := t.Zero(); zero.Is(yamltree.Bool) && verb == "remove" || zero.Is(yamltree.Int) {
			return zero
		}
	}
	return nil
}

// insert sets the last step of a pointer whose other steps exist.
func insert(n *yamltree.Node, at pointer, value *yamltree.Node) *yamltree.Node {
	if len(at) == 0 {
		return value
	}
	if i, err := strconv.Atoi(at[0]); err == nil && n.Kind == yamltree.List {
		items := slices.Clone(n.Items)
		items[i] = insert(items[i], at[1:], value)
		return n.WithItems(items)
	}
	return n.Set(insert(n.Get(at[0]), at[1:], value), at[0])
}
