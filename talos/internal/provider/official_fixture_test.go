package provider_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"testing"

	"github.com/hashicorp/terraform-plugin-sdk/v2/diag"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"
	"github.com/siderolabs/crypto/x509"
	"github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/config/configpatcher"
	"github.com/siderolabs/talos/pkg/machinery/config/generate"
	"github.com/siderolabs/talos/pkg/machinery/config/generate/secrets"
	roles "github.com/siderolabs/talos/pkg/machinery/config/machine"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

const officialPatch = "machine: {sysctls: {vm.swappiness: '1'}}"

// officialCluster is a running cluster, and the state that siderolabs/talos has of it.
type officialCluster struct {
	*legacyStack

	network *talostest.Network
	nodes   []*talostest.Node
}

// startOfficialCluster stands in for an apply of the stack's main.tf by siderolabs/talos.
func startOfficialCluster(t *testing.T, s *acctest.Stack) *officialCluster {
	t.Helper()

	o := &officialCluster{legacyStack: &legacyStack{Stack: s, t: t, values: legacySecrets(t)}, network: talostest.NewNetwork(t)}
	addresses := map[roles.Type]map[string]string{roles.TypeControlPlane: {}, roles.TypeWorker: {}}

	for i, role := range []roles.Type{roles.TypeControlPlane, roles.TypeControlPlane, roles.TypeControlPlane, roles.TypeWorker, roles.TypeWorker} {
		hostname := fmt.Sprint("node", i)
		o.nodes = append(o.nodes, o.network.Add(talostest.NodeOptions{Config: o.config(role, hostname)}))
		addresses[role][hostname] = o.nodes[i].Address()
	}

	require.NoError(t, o.network.Settle())
	require.NoError(t, o.nodes[0].Bootstrap())
	require.NoError(t, o.network.Settle())

	s.Write("common.yaml", officialPatch)
	s.Write("variables.tf.json", o.json(map[string]any{"variable": map[string]any{
		"cluster_endpoint": map[string]any{"default": o.network.KubernetesEndpoint()},
		"control_planes":   map[string]any{"default": addresses[roles.TypeControlPlane]},
		"workers":          map[string]any{"default": addresses[roles.TypeWorker]},
	}}))
	o.writeState()

	return o
}

func (o *officialCluster) json(value any) string {
	encoded, err := json.Marshal(value)
	require.NoError(o.t, err)

	return string(encoded)
}

// config is made by Talos's own generator and patcher, with the options that siderolabs/talos 0.11 gives them.
func (o *officialCluster) config(role roles.Type, hostname string) string {
	versions := regexp.MustCompile(`talos_version += "(.*)"\s+kubernetes_version += "(.*)"`).FindStringSubmatch(o.Read("main.tf"))
	require.NotNil(o.t, versions)

	contract, err := config.ParseContractFromVersion(versions[1])
	require.NoError(o.t, err)

	input, err := generate.NewInput("demo", o.network.KubernetesEndpoint(), versions[2],
		generate.WithSecretsBundle(o.secrets()), generate.WithVersionContract(contract), generate.WithClusterDiscovery(true),
		generate.WithDNSDomain("cluster.local"), generate.WithInstallDisk("/dev/sda"), generate.WithInstallImage("ghcr.io/siderolabs/installer:v1.13.0"))
	require.NoError(o.t, err)

	generated, err := input.Config(role)
	require.NoError(o.t, err)

	patches, err := configpatcher.LoadPatches([]string{officialPatch, "machine: {network: {hostname: " + hostname + "}}"})
	require.NoError(o.t, err)

	patched, err := configpatcher.Apply(configpatcher.WithConfig(generated), patches)
	require.NoError(o.t, err)

	text, err := patched.Bytes()
	require.NoError(o.t, err)

	return string(text)
}

func (o *officialCluster) secrets() *secrets.Bundle {
	pair := func(name string) *x509.PEMEncodedCertificateAndKey {
		crt, err := base64.StdEncoding.DecodeString(o.values[name+"_crt"])
		require.NoError(o.t, err)

		key, err := base64.StdEncoding.DecodeString(o.values[name+"_key"])
		require.NoError(o.t, err)

		return &x509.PEMEncodedCertificateAndKey{Crt: crt, Key: key}
	}

	return &secrets.Bundle{
		Clock:      secrets.NewClock(),
		Cluster:    &secrets.Cluster{ID: o.values["cluster_id"], Secret: o.values["cluster_secret"]},
		Secrets:    &secrets.Secrets{BootstrapToken: o.values["cluster_token"], SecretboxEncryptionSecret: o.values["secretbox"]},
		TrustdInfo: &secrets.TrustdInfo{Token: o.values["machine_token"]},
		Certs: &secrets.Certs{
			OS: pair("os_ca"), K8s: pair("k8s_ca"), K8sAggregator: pair("aggregator_ca"), Etcd: pair("etcd_ca"),
			K8sServiceAccount: &x509.PEMEncodedKey{Key: pair("service_account").Key},
		},
	}
}

// writeState has the secrets as siderolabs/talos wrote them, and an ID for each other block of main.tf. The provider
// that it serves for those can read them and nothing more, so a destroy fails.
func (o *officialCluster) writeState() {
	var state map[string]any

	require.NoError(o.t, json.Unmarshal([]byte(o.filled("siderolabs-secrets")), &state))

	resources, _ := state["resources"].([]any)
	official := &schema.Provider{ResourcesMap: map[string]*schema.Resource{}, DataSourcesMap: map[string]*schema.Resource{}}

	for _, block := range regexp.MustCompile(`(?m)^(resource|data) "(\w+)" "(\w+)" \{$`).FindAllStringSubmatch(o.Read("main.tf"), -1) {
		mode, types := "managed", official.ResourcesMap
		stub := &schema.Resource{ReadContext: schema.NoopContext, Schema: map[string]*schema.Schema{}}

		if block[1] == "data" {
			mode, types = "data", official.DataSourcesMap
		} else {
			stub.DeleteContext = func(context.Context, *schema.ResourceData, any) diag.Diagnostics {
				return diag.Errorf("destroyed a %s", block[2])
			}
		}

		types[block[2]] = stub
		resources = append(resources, map[string]any{
			"mode": mode, "type": block[2], "name": block[3], "provider": `provider["registry.opentofu.org/siderolabs/talos"]`,
			"instances": []any{map[string]any{"attributes": map[string]any{"id": "old"}}},
		})
	}

	state["resources"] = resources
	o.Write("terraform.tfstate", o.json(state))
	o.ServeAsOfficial(official.GRPCProvider)
}
