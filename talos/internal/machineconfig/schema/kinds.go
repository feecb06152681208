package schema

import (
	"reflect"
	"slices"
	"sync"

	"github.com/siderolabs/talos/pkg/machinery/config/configloader"
	"github.com/siderolabs/talos/pkg/machinery/config/types/v1alpha1"
)

// APIVersion is the apiVersion of every kind that machinery knows.
const APIVersion = "v1alpha1"

// Kinds lists machinery's document kinds. Its own registry is internal; a test keeps this one equal to it.
var Kinds = []string{
	"BlackholeRouteConfig", "BondConfig", "BridgeConfig", "DHCPv4Config", "DHCPv6Config", "DummyLinkConfig",
	"EnvironmentConfig", "EthernetConfig", "EventSinkConfig", "ExistingVolumeConfig", "ExtensionServiceConfig",
	"ExternalVolumeConfig", "HCloudVIPConfig", "HostnameConfig", "ImageVerificationConfig", "KmsgLogConfig",
	"KubeSpanConfig", "KubeSpanEndpointsConfig", "Layer2VIPConfig", "LinkAliasConfig", "LinkConfig",
	"NetworkDefaultActionConfig", "NetworkRuleConfig", "OOMConfig", "PCIDriverRebindConfig", "RawVolumeConfig",
	"RegistryAuthConfig", "RegistryMirrorConfig", "RegistryTLSConfig", "ResolverConfig", "RoutingRuleConfig",
	"SideroLinkConfig", "StaticHostConfig", "SwapVolumeConfig", "TCPProbeConfig", "TimeSyncConfig",
	"TrustedRootsConfig", "UserVolumeConfig", "VLANConfig", "VRFConfig", "VolumeConfig", "WatchdogTimerConfig",
	"WireguardConfig", "ZswapConfig",
}

// Types are described on first use, which keeps the provider's start cheap.
var registry = struct {
	sync.Mutex
	types describer
	kinds map[string]*Type
}{types: describer{}, kinds: map[string]*Type{}}

// Main is the Type of the v1alpha1 document, which has no kind.
func Main() *Type {
	registry.Lock()
	defer registry.Unlock()
	return registry.types.describe(reflect.TypeFor[v1alpha1.Config]())
}

// ForKind is the Type of a document, or nil if machinery does not know its kind.
func ForKind(kind string) *Type {
	if !slices.Contains(Kinds, kind) {
		return nil
	}
	registry.Lock()
	defer registry.Unlock()
	if t := registry.kinds[kind]; t != nil {
		return t
	}
	empty, err := configloader.NewFromBytes([]byte("apiVersion: " + APIVersion + "\nkind: " + kind + "\n"))
	if err != nil {
		return nil
	}
	registry.kinds[kind] = registry.types.describe(reflect.TypeOf(empty.Documents()[0]))
	return registry.kinds[kind]
}
