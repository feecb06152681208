package machineconfig

import (
	"encoding/base64"
	"slices"
	"strings"

	"terraform-provider-talos/talos/internal/machineconfig/yamltree"
)

// Loses names the CAs and encryption keys of a running node that next would swap or drop, and so take it out of its
// cluster or make stored Secrets unreadable. A CA that the node accepts already is a step of a rotation, and no loss.
func (c *Config) Loses(next *Config) []string {
	var lost []string
	for _, which := range []secret{machineCrt, kubernetesCrt, etcdCrt, aescbcKey, secretboxKey} {
		place := secretPlaces[which]
		has, wants := c.secret(which), next.secret(which)
		unused := c.Role() == Worker && (which == etcdCrt || which.isEncryptionKey())
		if has == "" || unused || sameSecret(has, wants) {
			continue
		}
		if section, _, _ := strings.Cut(place.inConfig, "."); (which == machineCrt || which == kubernetesCrt) && c.accepts(section, wants) {
			continue
		}
		lost = append(lost, place.vital)
	}
	return lost
}

func (c *Config) secret(which secret) string {
	text := c.main().TextAt(keys(secretPlaces[which].inConfig)...)
	if which.isPEM() {
		return decodePEM(text)
	}
	return text
}

func (c *Config) accepts(section, crt string) bool {
	return slices.ContainsFunc(c.main().Get(section, "acceptedCAs").Elements(), func(ca *yamltree.Node) bool {
		return sameSecret(decodePEM(ca.TextAt("crt")), crt)
	})
}

func decodePEM(encoded string) string {
	text, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return ""
	}
	return string(text)
}

// HoldsSecret reports whether the config has a token or a private key of a cluster, without which it has no digests.
func (c *Config) HoldsSecret() bool { return !c.meaning().secretless }

func (docs documents) holdSecret() bool {
	return slices.ContainsFunc([]secret{trustdToken, bootstrapToken, clusterSecret, machineKey, kubernetesKey}, func(which secret) bool {
		return docs.root(mainID).TextAt(keys(secretPlaces[which].inConfig)...) != ""
	})
}
