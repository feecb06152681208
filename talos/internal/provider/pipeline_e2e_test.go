//go:build e2e

package provider_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/internal/testcli"
	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

// startS3 runs SeaweedFS on a loopback address of its own, and gives a function that presigns a request to its one bucket.
func startS3(t *testing.T, network *talostest.Network) (presign func(method, object string) string) {
	t.Helper()

	address, folder := network.ReserveAddress(), t.TempDir()
	identities := filepath.Join(folder, "identities.json")
	require.NoError(t, os.WriteFile(identities,
		[]byte(`{"identities": [{"name": "ci", "credentials": [{"accessKey": "ci", "secretKey": "secret"}], "actions": ["Admin"]}]}`), 0o600))

	server := exec.CommandContext(t.Context(), "weed", "server", "-ip="+address, "-dir="+folder, "-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=64", "-volume.max=32", "-s3", "-s3.config="+identities, "-s3.port.iceberg=0")
	server.Dir, server.Env = folder, []string{"HOME=" + folder, "TMPDIR=" + folder}
	require.NoError(t, server.Start(), "run make test-e2e")
	t.Cleanup(func() { _ = server.Wait() })

	presign = func(method, object string) string {
		request, err := http.NewRequestWithContext(t.Context(), method, "http://"+address+":8333/backups"+object+"?X-Amz-Expires=3600", nil)
		require.NoError(t, err)

		url, _, err := signer.NewSigner().PresignHTTP(t.Context(), aws.Credentials{AccessKeyID: "ci", SecretAccessKey: "secret"},
			request, "UNSIGNED-PAYLOAD", "s3", "us-east-1", time.Now())
		require.NoError(t, err)

		return url
	}

	require.Eventually(t, func() bool {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodPut, presign(http.MethodPut, ""), nil)
		response, err := http.DefaultClient.Do(request)

		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	}, patience, time.Second, "the bucket is made")

	return presign
}

func TestE2EASecretComesBackFromS3OnNewMachinesAndAFreshRunner(t *testing.T) {
	cli := testcli.Names()[0]
	old := newFleet(t, acctest.New(t, cli), asNodeBlocks, 1, 0, talostest.RealKubernetes())
	presign := startS3(t, old.Network)

	old.up()
	kubectl(t, old.Attr(bootstrap, "raw"), "create", "secret", "generic", "before", "--from-literal=value=kept")

	old.more = urlVariable + resourceOn("talos_etcd_snapshot", old.started[0], "upload_url_wo = var.url", "talos_config = talos_gen_config.this.talos_config")
	old.Setenv("TF_VAR_url", presign(http.MethodGet, "/etcd.snapshot"))
	assert.Contains(t, old.fails("apply"), "403 Forbidden (SignatureDoesNotMatch)")

	old.Setenv("TF_VAR_url", presign(http.MethodPut, "/etcd.snapshot"))
	old.Apply()
	old.started[0].PowerOff()

	// All that is left is the secrets and the bucket.
	s, network := acctest.New(t, cli), talostest.NewNetwork(t, talostest.RealKubernetes())
	n := network.Add(talostest.NodeOptions{})

	s.Setenv("TF_VAR_url", presign(http.MethodGet, "/etcd.snapshot"))
	s.Config(urlVariable + genConfigHCL(network.KubernetesEndpoint(), givenSecrets(s, old.secrets), `kubernetes_version = "1.34.3"`, nodeBlock(n, "controlplane", "insecure = true")) +
		bootstrapHCL(n.Address(), "talos_config = talos_gen_config.this.talos_config", "recover_from_url_wo = var.url", `wait_for = "api"`))
	s.Apply()

	assert.Equal(t, "kept", kubectl(t, s.Attr(bootstrap, "raw"), "get", "secret", "before", "--output=go-template={{.data.value | base64decode}}"))
}

func TestE2EANarrowKubeconfigMayDoOnlyWhatItsGroupMay(t *testing.T) {
	f := newFleet(t, acctest.New(t, testcli.Names()[0]), asNodeBlocks, 1, 0, talostest.RealKubernetes())
	f.more = fmt.Sprintf(`data "talos_kubeconfig" "ci" {
		  node         = %q
		  talos_config = talos_gen_config.this.talos_config
		  user         = "ci"
		  groups       = ["readers"]
		  depends_on   = [talos_bootstrap.this]
		}`, f.started[0].Address())
	f.up()

	admin, narrow := f.Attr(bootstrap, "raw"), f.Attr("data.talos_kubeconfig.ci", "raw")
	kubectl(t, admin, "create", "configmap", "shared")
	kubectl(t, admin, "create", "role", "reader", "--verb=get,list", "--resource=configmaps")
	kubectl(t, admin, "create", "rolebinding", "readers", "--role=reader", "--group=readers")

	assert.Contains(t, kubectl(t, narrow, "get", "configmaps", "--output=name"), "configmap/shared")

	for _, args := range [][]string{{"get", "secrets"}, {"delete", "configmap", "shared"}, {"get", "configmaps", "--namespace=kube-system"}} {
		output, err := exec.CommandContext(t.Context(), "kubectl", append(args, "--kubeconfig", f.Write("narrow", narrow), "--cache-dir", t.TempDir())...).CombinedOutput()
		require.Error(t, err)
		assert.Contains(t, string(output), `is forbidden: User "ci" cannot`)
	}
}
