package machineconfig

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/constants"

	"terraform-provider-talos/talos/internal/machineconfig/schema"
	"terraform-provider-talos/talos/internal/machineconfig/talos114"
	"terraform-provider-talos/talos/internal/machineconfig/yamltree"
)

var (
	apiServerCAID = kindID("KubeAPIServerCAConfig", "")
	installID     = kindID("UnattendedInstallConfig", "")
	kubeletID     = kindID("KubeletConfig", "")
)

// folded is the v1alpha1 document with the values that Talos 1.14's documents hold in its place, so that one
// path reads a value from either. It is for reading and validating, and is never written.
func (docs documents) folded() *yamltree.Node {
	main := docs.root(mainID)
	if main == nil {
		return nil
	}
	for _, move := range talos114.Moves {
		document := docs.root(kindID(move.Kind, ""))
		if document == nil || move.Key == "" || !isSet(document.Get(keys(move.Key)...)) {
			continue
		}
		value, field := document.Get(keys(move.Key)...), keys(move.Field)
		switch move.Form {
		case talos114.PEM:
			value = encodePEM(value)
		case talos114.Negated:
			value = yamltree.NewBool(!strings.EqualFold(value.Text, "true"))
		case talos114.Same:
			var conformer schema.Conformer
			t, _ := pointer(field).resolve(&conformer)
			value = conformer.Conform(value, t, "")
		}
		main = main.Set(value, field...)
	}
	if slices.ContainsFunc(docs, func(d document) bool { return d.id.kind == "DiscoveryServiceConfig" }) {
		main = main.Set(yamltree.NewBool(true), "cluster", "discovery", "enabled")
	}
	if docs.root(kindID("KubeFlannelCNIConfig", "")) != nil {
		main = main.Set(yamltree.NewString(constants.FlannelCNI), "cluster", "network", "cni", "name")
	}
	return docs.foldEncryption(docs.foldInstallDisk(docs.foldAcceptedCAs(main)))
}

// at finds a v1alpha1 field, or the key of a Talos 1.14 document that holds it.
func (docs documents) at(field string) (schema.Path, *yamltree.Node) {
	for _, move := range talos114.Moves {
		if move.Field == field && move.Key != "" {
			if value := docs.root(kindID(move.Kind, "")).Get(keys(move.Key)...); value != nil {
				return schema.Path(move.Kind + "." + move.Key), value
			}
		}
	}
	return schema.Path(field), docs.root(mainID).Get(keys(field)...)
}

// isSet reports whether a value is more than null or "".
func isSet(n *yamltree.Node) bool {
	return n != nil && n.Kind != yamltree.Null && (n.Kind != yamltree.String || n.Text != "")
}

func encodePEM(pem *yamltree.Node) *yamltree.Node {
	return pem.WithText(yamltree.String, base64.StdEncoding.EncodeToString([]byte(pem.Text)))
}

// foldAcceptedCAs gives a worker, which has no issuing CA, the first that it accepts as its CA.
func (docs documents) foldAcceptedCAs(main *yamltree.Node) *yamltree.Node {
	var accepted []*yamltree.Node
	for _, ca := range docs.root(apiServerCAID).Get("acceptedCAs").Elements() {
		accepted = append(accepted, yamltree.NewMap().Set(encodePEM(ca), "crt"))
	}
	if len(accepted) == 0 {
		return main
	}
	if main.Get("cluster", "ca") == nil {
		main, accepted = main.Set(accepted[0], "cluster", "ca"), accepted[1:]
	}
	return main.Set(yamltree.NewList(accepted...), "cluster", "acceptedCAs")
}

// namedDisk is the selector that talosctl makes of --install-disk.
var namedDisk = regexp.MustCompile(`^\s*disk\.dev_path\s*==\s*["']([\w/.:-]+)["']\s*$`)

func (docs documents) foldInstallDisk(main *yamltree.Node) *yamltree.Node {
	if parts := namedDisk.FindStringSubmatch(docs.root(installID).TextAt("provisioning", "diskSelector", "match")); parts != nil {
		return main.Set(yamltree.NewString(parts[1]), "machine", "install", "disk")
	}
	return main
}

// ChangedSettings is ChangedPaths without the values that only move from a document to a v1alpha1 field of next.
func (c *Config) ChangedSettings(next *Config) []string {
	moved, left := map[string]bool{}, c.docs
	for _, move := range talos114.Moves {
		id, key, field := kindID(move.Kind, ""), keys(move.Key), keys(move.Field)
		if move.Key != "" && left.root(id).Get(key...) != nil && yamltree.Equal(c.main().Get(field...), next.main().Get(field...)) {
			// A document's paths end at its own keys, under which several values may have to move.
			left = left.with(id, left.root(id).Set(nil, key...))
			moved[move.Field], moved[move.Kind+"."+key[0]] = true, left.root(id).Get(key[0]).Len() == 0
		}
	}
	return slices.DeleteFunc(c.ChangedPaths(next), func(path string) bool { return moved[path] })
}

// NewKinds lists the config's kinds that no Talos before 1.14 knows.
func (c *Config) NewKinds() []string {
	var kinds []string
	for _, d := range c.docs {
		if d.isNew() {
			kinds = append(kinds, d.id.kind)
		}
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}
