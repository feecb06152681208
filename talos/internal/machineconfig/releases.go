package machineconfig

import (
	"math"
	"slices"
	"strings"

	"terraform-provider-talos/talos/internal/machineconfig/schema"
)

// denial lists flags that Talos sets itself, from one minor release to another. Given one, it never starts the component.
type denial struct {
	field, flags string
	first, last  int
}

const always = math.MaxInt

// denials follow the merge policies in the source of Talos 1.2 to 1.14.
var denials = []denial{
	{"machine.kubelet.extraArgs", "bootstrap-kubeconfig kubeconfig container-runtime container-runtime-endpoint config cert-dir", 0, always},
	{"cluster.apiServer.extraArgs", `etcd-servers etcd-cafile etcd-certfile etcd-keyfile client-ca-file requestheader-client-ca-file
		proxy-client-cert-file proxy-client-key-file encryption-provider-config kubelet-client-certificate kubelet-client-key
		service-account-key-file service-account-signing-key-file tls-cert-file tls-private-key-file`, 0, always},
	{"cluster.apiServer.extraArgs", "authorization-config", 9, always},
	{"cluster.apiServer.extraArgs", "tls-min-version", 14, always},
	// With that document Talos sets authentication-config, beside which Kubernetes takes no flag for OIDC.
	{"KubeAPIServerConfig.extraArgs", "authentication-config oidc-issuer-url oidc-client-id", 14, always},
	{"cluster.controllerManager.extraArgs", `cluster-signing-cert-file cluster-signing-key-file authentication-kubeconfig
		authorization-kubeconfig root-ca-file service-account-private-key-file`, 0, always},
	{"cluster.scheduler.extraArgs", "kubeconfig authentication-kubeconfig authorization-kubeconfig", 0, always},
	{"cluster.scheduler.extraArgs", "config", 6, always},
	{"cluster.proxy.extraArgs", "kubeconfig", 0, always},
	{"KubeProxyConfig.extraArgs", "config", 14, always},
	{"cluster.etcd.extraArgs", `name data-dir auto-tls peer-auto-tls listen-peer-urls listen-client-urls client-cert-auth cert-file key-file
		trusted-ca-file peer-client-cert-auth peer-cert-file peer-key-file peer-trusted-ca-file`, 0, always},
	{"cluster.etcd.extraArgs", "experimental-initial-corrupt-check experimental-watch-progress-notify-interval", 0, 13},
	{"cluster.etcd.extraArgs", "experimental-compact-hash-check-enabled", 3, 13},
	{"cluster.etcd.extraArgs", "feature-gates listen-client-http-urls tls-min-version watch-progress-notify-interval", 14, always},
}

// FaultsOn says what in the config would stop a node that runs the release, or a component on it.
func (c *Config) FaultsOn(release Format) (faults []string) {
	var found mistakes
	found.checkReleases(c.docs, release.Minor, release.Minor)
	for _, m := range found {
		faults = append(faults, m.message)
	}
	return faults
}

// likelyReleases are the minor releases that a config is checked for while no node is in view.
func (docs documents) likelyReleases() (first, last int) {
	if slices.ContainsFunc(docs, document.isNew) {
		return 14, 14
	}
	return 12, 14
}

// checkReleases finds what every minor release from first to last fails on.
func (m *mistakes) checkReleases(docs documents, first, last int) {
	main := docs.root(mainID)
	for _, denied := range denials {
		at, flags := docs.at(denied.field)
		if kind, key, _ := strings.Cut(denied.field, "."); strings.HasPrefix(kind, "Kube") {
			flags = docs.root(kindID(kind, "")).Get(key)
		} else if at == "KubeProxyConfig.extraArgs" || roleOf(main) == Worker && kind == "cluster" {
			continue
		}

		for _, e := range flags.Fields() {
			if strings.HasPrefix(e.Key, "-") {
				m.add(at.Key(e.Key), "must be written without its leading dashes, or the component never starts", e.Value)
			} else if denied.first <= first && last <= denied.last && slices.Contains(strings.Fields(denied.flags), e.Key) {
				m.add(at.Key(e.Key), "Talos sets this flag itself, and never starts the component if the config does too; remove it", e.Value)
			}
		}
	}

	for i, file := range main.Get("machine", "files").Elements() {
		at, path := schema.Path("machine.files").Index(i), file.TextAt("path")
		switch {
		case first < 14 || file.TextAt("op") == "create":
		case path == criCustomization:
			m.add(at.Key("op"), "must be create, as Talos 1.14 does not have that file"+stopsBoot, file)
		case path == criRegistries:
			m.add(at.Key("path"), "is a file that Talos 1.14 does not have, so the node stops as it boots; use registry_mirrors, or a CRICustomizationConfig", file)
		}
	}
}
