package machineconfig

import (
	"fmt"
	"slices"
	"strings"

	"terraform-provider-talos/talos/internal/machineconfig/yamltree"
)

// volumePrefixes are those of the IDs that a node gives the volumes of each kind.
var volumePrefixes = map[string]string{"VolumeConfig": "", "UserVolumeConfig": "u-", "RawVolumeConfig": "r-", "SwapVolumeConfig": "s-"}

// Encryption says of each volume that the config gives a node whether it is encrypted, by its ID there.
func (c *Config) Encryption() map[string]bool {
	encrypted := map[string]bool{}
	for _, id := range []string{"STATE", "EPHEMERAL"} {
		encrypted[id] = c.main().TextAt("machine", "systemDiskEncryption", strings.ToLower(id), "provider") != ""
	}
	for _, d := range c.docs {
		if prefix, isVolume := volumePrefixes[d.id.kind]; isVolume {
			encrypted[prefix+d.id.name] = encrypted[prefix+d.id.name] || d.root.TextAt("encryption", "provider") != ""
		}
	}
	return encrypted
}

// PassesKernelArgs reports whether the config has kernel arguments that an installer writes into GRUB's menu.
func (c *Config) PassesKernelArgs() bool {
	install := c.main().Get("machine", "install")
	return install.Get("extraKernelArgs").Len() > 0 && install.TextAt("grubUseUKICmdline") != "true"
}

var serviceAccountID = kindID("KubeServiceAccountConfig", "")

// issuers are those whose service account tokens the API server accepts. The first one signs.
func (c *Config) issuers() (issuers []string, byFlag bool) {
	account, flag := c.docs.root(serviceAccountID), c.main().Get("cluster", "apiServer", "extraArgs", "service-account-issuer")
	values := []*yamltree.Node{c.main().Get("cluster", "controlPlane", "endpoint")}

	switch {
	case flag.IsScalar():
		values = []*yamltree.Node{flag}
	case flag != nil:
		values = flag.Items
	case account != nil:
		values = append([]*yamltree.Node{account.Get("issuer", "issuerURL")}, account.Get("accepted", "issuers").Elements()...)
	}
	for _, value := range values {
		issuers = append(issuers, value.TextAt())
	}
	return issuers, flag != nil
}

// IssuerLoss is a change after which the API server refuses the token of every running pod.
type IssuerLoss struct {
	// Chosen is set if the config names its new issuer, which otherwise only follows the endpoint.
	Chosen bool
	// Patch keeps the old one.
	Patch string
}

// LosesIssuer gives nil if next accepts the tokens that this config's API server signs.
func (c *Config) LosesIssuer(next *Config) *IssuerLoss {
	before, _ := c.issuers()
	after, byFlag := next.issuers()
	if c.Role() != ControlPlane || len(before) == 0 || len(after) == 0 || slices.Contains(after, before[0]) {
		return nil
	}

	// An issuer is in every token and in the API's discovery document, so it is no secret, unless it has a user or a query.
	issuer := before[0]
	if strings.ContainsAny(issuer, "@?") {
		issuer = "THE OLD ISSUER"
	}
	patch := fmt.Sprintf("{cluster: {apiServer: {extraArgs: {service-account-issuer: '%s', api-audiences: '%[1]s'}}}}", issuer)
	if next.docs.root(serviceAccountID) != nil {
		patch = fmt.Sprintf("{apiVersion: v1alpha1, kind: KubeServiceAccountConfig, issuer: {issuerURL: '%s'}}", issuer)
	}

	oldEndpoint, _ := c.Kubernetes()
	endpoint, _ := next.Kubernetes()
	return &IssuerLoss{Chosen: byFlag || after[0] != endpoint || endpoint == oldEndpoint, Patch: patch}
}
