package talostest

import (
	"fmt"
	"strings"

	"github.com/blang/semver/v4"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/compatibility"
	"github.com/siderolabs/talos/pkg/machinery/constants"
)

// newestKnownMinor is the last Talos 1.x that machinery's compatibility tables cover.
const newestKnownMinor = 13

// release is a build of Talos.
type release struct {
	version   semver.Version
	schematic string
	platform  string // "" for an installer whose name does not tell
}

func (r release) inContainer() bool { return r.platform == PlatformContainer }

// mode is the kind of platform.
func (r release) mode() string {
	if r.platform == constants.PlatformMetal || r.inContainer() {
		return r.platform
	}

	return "cloud"
}

func parseTalosVersion(text string) (semver.Version, error) {
	version, err := semver.ParseTolerant(text)
	if err != nil || version.Major != 1 {
		return semver.Version{}, fmt.Errorf("%q is not a Talos version; use one like %s", text, DefaultVersion)
	}

	return version, nil
}

func (r release) tag() string { return "v" + r.version.String() }

// since reports whether this is Talos 1.minor or later.
func (r release) since(minor uint64) bool { return r.version.Minor >= minor }

// backported reports whether this has a change that landed in 1.12.patch12 and 1.13.patch13.
func (r release) backported(patch12, patch13 uint64) bool {
	return r.since(14) ||
		r.version.Minor == 13 && r.version.Patch >= patch13 ||
		r.version.Minor == 12 && r.version.Patch >= patch12
}

func (r release) compatibility() (*compatibility.TalosVersion, error) {
	return compatibility.ParseTalosVersion(&machine.VersionInfo{Tag: r.tag()})
}

// checkKubernetes says whether this release can run a version of Kubernetes.
func (r release) checkKubernetes(version semver.Version) error {
	if r.since(newestKnownMinor + 1) {
		// Each Talos release supports six minor versions, and 1.13 starts at 1.31.
		switch oldest := r.version.Minor + 18; {
		case version.Minor < oldest:
			return fmt.Errorf("version of Kubernetes %s is too old to be used with Talos %s", version, r.version)
		case version.Minor > oldest+5:
			return fmt.Errorf("version of Kubernetes %s is too new to be used with Talos %s", version, r.version)
		default:
			return nil
		}
	}

	talos, err := r.compatibility()
	if err != nil {
		return err
	}

	kubernetes, err := compatibility.ParseKubernetesVersion(version.String())
	if err != nil {
		return err
	}

	return kubernetes.SupportedWith(talos)
}

// checkUpgradeFrom is the installer's pre-flight check.
func (r release) checkUpgradeFrom(host release) error {
	if r.since(newestKnownMinor + 1) {
		if host.version.Minor+2 < r.version.Minor {
			return fmt.Errorf("host version %s is too old to upgrade to Talos %s", host.version, r.version)
		}

		return nil
	}

	target, err := r.compatibility()
	if err != nil {
		return err
	}

	current, err := host.compatibility()
	if err != nil {
		return err
	}

	return target.UpgradeableFrom(current)
}

// imageTag returns the tag of an image reference, or "".
func imageTag(image string) string {
	name, _, _ := strings.Cut(image, "@")
	_, tag, _ := strings.Cut(name[strings.LastIndex(name, "/")+1:], ":")

	return tag
}

// imageVersion returns the version in an image's tag, or nil.
func imageVersion(image string) *semver.Version {
	tag := strings.TrimSuffix(strings.TrimSuffix(imageTag(image), "-fat"), "-slim")

	version, err := semver.ParseTolerant(tag)
	if err != nil {
		return nil
	}

	return &version
}

// kindsOf114 are the document kinds that Talos 1.14 adds, and machinery does not know.
var kindsOf114 = strings.Fields(`
	BGPInstanceConfig CRIBaseRuntimeSpecConfig CRICustomizationConfig ContainerConfig DiscoveryIdentityConfig
	DiscoveryServiceConfig EtcFileConfig FilesystemScrubConfig FilesystemTrimConfig HTTPProbeConfig ImageCacheConfig
	KernelModuleConfig KubeAPIServerCAConfig KubeAPIServerConfig KubeAdmissionControlConfig KubeAggregatorCAConfig
	KubeAuditPolicyConfig KubeAuthenticationConfig KubeAuthorizerConfig KubeClusterConfig KubeControllerManagerConfig
	KubeCoreDNSConfig KubeCredentialProviderConfig KubeEtcdEncryptionConfig KubeExternalManifestConfig KubeFlannelCNIConfig
	KubeInlineManifestConfig KubeNetworkConfig KubeNodeConfig KubePrismConfig KubeProxyConfig KubeSchedulerConfig
	KubeServiceAccountConfig KubeStaticPodConfig KubeTalosAPIAccessConfig KubeletConfig LVMLogicalVolumeConfig
	LVMVolumeGroupConfig RAIDArrayConfig SecurityProfileConfig SysctlConfig SysfsConfig UdevRulesConfig UnattendedInstallConfig
	VethConfig`)
