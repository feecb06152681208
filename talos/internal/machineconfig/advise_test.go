package machineconfig

import (
	"cmp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/machineconfig/schema"
	"terraform-provider-talos/talos/internal/machineconfig/talos114"
)

func TestAdvise(t *testing.T) {
	t.Parallel()
	const installer = "registry.example.com/installer:"
	installs := func(tag string) string { return "machine: {install: {image: '" + installer + tag + "'}}" }
	for _, test := range []struct {
		talos, kubernetes, installer, endpoint, patch string
		want                                          []string
	}{
		{},
		{talos: "v1.13.2"},
		{kubernetes: "1.34", want: []string{"kubernetes_version: has only two parts"}},
		{talos: "v1.11", want: []string{"kubernetes_version: is unset", "install_image: is unset"}},
		{talos: "v1.1", want: []string{"kubernetes_version: is unset", "install_image: is unset"}},
		{talos: "v1.11", kubernetes: "1.34.0", want: []string{"install_image: is unset"}},
		{talos: "v1.11", installer: "v1.13.0"},
		{talos: "v1.11", installer: "custom", want: []string{"kubernetes_version: is unset"}},
		{talos: "v1.14", want: []string{"talos_version: is newer", "install_image: is unset"}},
		{talos: "v1.12", kubernetes: "1.35.2", patch: installs("v1.12.6")},
		{installer: "v1.12.6", patch: installs("v1.13.0")},
		{installer: "v1.12.6", patch: "machine: {kubelet: {image: &a 'a:v1.35.0'}}\ncluster: {apiServer: &b {image: *a}, scheduler: *b, controllerManager: *b}"},
		{installer: "v1.14.1", patch: "cluster: {etcd: {extraArgs: {feature-gates: a}}}", want: []string{"with the installer's Talos v1.14, cluster.etcd"}},
		{installer: "v1.12.6", want: []string{"install_image: the installer is Talos v1.12, which does not support Kubernetes 1.36"}},
		{patch: installs("v1.12.6@sha256:" + strings.Repeat("0", 64)), want: []string{"config_patch: the installer is Talos v1.12, which does not support Kubernetes"}},
		{kubernetes: "1.28.0", want: []string{"install_image: the installer is Talos v1.13, which does not support Kubernetes 1.28.0"}},
		{patch: "machine: {kubelet: {image: 'a:v1.37.0'}}", want: []string{"does not support Kubernetes 1.37.0"}},
		{talos: "v1.12", kubernetes: "1.34.0", installer: "v1.11.0", want: []string{"Talos v1.11, which does not know HostnameConfig"}},
		{patch: doc("SysctlConfig", "params: {a: b}"), want: []string{"Talos v1.13, which does not know SysctlConfig"}},
		{kubernetes: "1.30.0", installer: "v1.9.0"},
		{kubernetes: "1.29.0", installer: "v1.6.0", want: []string{`may refuse a config in the newer v1.11 format; set talos_version = "v1.6"`}},
		{endpoint: "https://192.0.2.1", want: []string{"cluster_endpoint: has no port, which means 443, but the API servers listen on 6443"}},
		{endpoint: "https://[2001:db8::1]/", want: []string{"cluster_endpoint: has no port"}},
		{endpoint: "https://a:50000", want: []string{"cluster_endpoint: has the port of the Talos API"}},
		{patch: "machine: {install: {disk: sda}}", want: []string{"machine.install.disk is no path"}},
		{endpoint: "https://a:443"},
		{endpoint: "https://a", patch: "cluster: {controlPlane: {localAPIServerPort: 443}}"},
	} {
		format, err := ParseFormat(test.talos)
		require.NoError(t, err)
		o := testOptions(format)
		o.KubernetesVersion, o.InstallImage = cmp.Or(test.kubernetes, DefaultKubernetesVersion), DefaultInstallImage
		o.ClusterEndpoint = cmp.Or(test.endpoint, o.ClusterEndpoint)
		if test.installer != "" {
			o.InstallImage = installer + test.installer
		}
		result, err := tryGenerate(t, o, ControlPlane, test.patch)
		require.NoError(t, err)
		config := mustParse(t, result.Config)

		got := o.Advise(Choices{test.talos, test.kubernetes == "", test.installer == ""}, []*Config{config, config})
		if assert.Len(t, got, len(test.want), test) {
			for i, want := range test.want {
				assert.ErrorContains(t, got[i], want)
			}
		}
	}
}

func TestEveryKindHasItsRelease(t *testing.T) {
	t.Parallel()
	var dated []string
	for _, kinds := range newKinds {
		for kind := range kinds {
			dated = append(dated, kind)
		}
	}
	for kind := range talos114.Kinds {
		dated = append(dated, kind)
	}
	require.ElementsMatch(t, schema.Kinds, dated)
}
