package provider_test

import (
	"crypto/rand"
	stdx509 "crypto/x509"
	"encoding/base64"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/siderolabs/crypto/x509"
	"github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/config/generate/secrets"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

const legacyConfig = "talos_gen_config.config"

// legacyStack is a folder of testdata/legacy, with throwaway secrets in its state.
type legacyStack struct {
	*acctest.Stack

	t      *testing.T
	values map[string]string
}

func restoreLegacy(t *testing.T, s *acctest.Stack, folder string) *legacyStack {
	t.Helper()

	l := &legacyStack{Stack: s, t: t, values: legacySecrets(t)}
	s.Write("main.tf", testdata(t, "legacy", folder, "main.tf"))
	s.Write("terraform.tfstate", l.filled(folder))

	return l
}

func testdata(t testing.TB, path ...string) string {
	t.Helper()

	content, err := os.ReadFile(filepath.Join(append([]string{"testdata"}, path...)...))
	require.NoError(t, err)

	return string(content)
}

// filled gives a folder's state with this stack's secrets.
func (l *legacyStack) filled(folder string) string {
	return regexp.MustCompile(`@@[\w.]+@@`).ReplaceAllStringFunc(testdata(l.t, "legacy", folder, "state.template.json"), func(name string) string {
		value, ok := l.values[strings.Trim(name, "@")]
		require.True(l.t, ok, name)

		return value
	})
}

// edit replaces text in a file of the stack, which must hold it.
func (l *legacyStack) edit(file, old, replacement string) {
	l.t.Helper()

	content := l.Read(file)
	require.Contains(l.t, content, old)
	l.Write(file, strings.ReplaceAll(content, old, replacement))
}

// addArguments puts lines into the talos_gen_config.
func (l *legacyStack) addArguments(lines ...string) {
	l.t.Helper()

	const head = "resource \"talos_gen_config\" \"config\" {\n"

	l.edit("main.tf", head, head+strings.Join(lines, "\n")+"\n")
}

// setState changes attributes of the talos_gen_config, to make another kind of old state.
func (l *legacyStack) setState(attributes map[string]any) {
	l.t.Helper()

	var state struct {
		Version   int              `json:"version"`
		Serial    int              `json:"serial"`
		Lineage   string           `json:"lineage"`
		Outputs   json.RawMessage  `json:"outputs"`
		Resources []map[string]any `json:"resources"`
	}

	require.NoError(l.t, json.Unmarshal([]byte(l.Read("terraform.tfstate")), &state))
	require.Len(l.t, state.Resources, 1)

	instances, _ := state.Resources[0]["instances"].([]any)
	instance, _ := instances[0].(map[string]any)
	stored, _ := instance["attributes"].(map[string]any)

	for name, value := range attributes {
		require.Contains(l.t, stored, name)
		stored[name] = value
	}

	encoded, err := json.Marshal(state)
	require.NoError(l.t, err)
	l.Write("terraform.tfstate", string(encoded))
}

// startNode gives the stack the running cluster that its state speaks of.
func (l *legacyStack) startNode(version, config string) (*talostest.Network, *talostest.Node) {
	l.t.Helper()

	network := talostest.NewNetwork(l.t)
	n := network.Add(talostest.NodeOptions{Version: version, Config: config})
	require.NoError(l.t, network.Settle())
	require.NoError(l.t, n.Bootstrap())

	for _, file := range []string{"main.tf", "terraform.tfstate"} {
		l.Write(file, strings.ReplaceAll(l.Read(file), "127.0.0.77", n.Address()))
	}

	return network, n
}

func legacySecrets(t *testing.T) map[string]string {
	t.Helper()

	issued := time.Now().Add(-48 * time.Hour)
	bundle, err := secrets.NewBundle(secrets.NewFixedClock(issued), config.TalosVersion1_2)
	require.NoError(t, err)

	leaf := func(ca *x509.PEMEncodedCertificateAndKey, organization string, usages ...stdx509.ExtKeyUsage) *x509.PEMEncodedCertificateAndKey {
		authority, err := x509.NewCertificateAuthorityFromCertificateAndKey(ca)
		require.NoError(t, err)

		pair, err := x509.NewKeyPair(authority, x509.Organization(organization), x509.ExtKeyUsage(usages),
			x509.NotBefore(issued), x509.NotAfter(issued.AddDate(10, 0, 0)))
		require.NoError(t, err)

		return x509.NewCertificateAndKeyFromKeyPair(pair)
	}

	secretbox := make([]byte, 32)
	_, _ = rand.Read(secretbox)

	values := map[string]string{
		"machine_token": bundle.TrustdInfo.Token, "cluster_token": bundle.Secrets.BootstrapToken, "cluster_id": bundle.Cluster.ID,
		"cluster_secret": bundle.Cluster.Secret, "aescbc": bundle.Secrets.AESCBCEncryptionSecret,
		"secretbox": base64.StdEncoding.EncodeToString(secretbox),
	}

	for name, pair := range map[string]*x509.PEMEncodedCertificateAndKey{
		"os_ca": bundle.Certs.OS, "k8s_ca": bundle.Certs.K8s, "aggregator_ca": bundle.Certs.K8sAggregator, "etcd_ca": bundle.Certs.Etcd,
		"service_account": {Key: bundle.Certs.K8sServiceAccount.Key},
		"os_admin":        leaf(bundle.Certs.OS, "os:admin", stdx509.ExtKeyUsageServerAuth, stdx509.ExtKeyUsageClientAuth),
		"k8s_admin":       leaf(bundle.Certs.K8s, "system:masters", stdx509.ExtKeyUsageClientAuth),
	} {
		for suffix, pem := range map[string][]byte{"_crt": pair.Crt, "_key": pair.Key} {
			values[name+suffix] = base64.StdEncoding.EncodeToString(pem)
			values[name+suffix+".pem"] = strings.ReplaceAll(string(pem), "\n", `\n`)
		}
	}

	return values
}
