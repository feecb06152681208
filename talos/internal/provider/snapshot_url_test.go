package provider_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

// bucket stores what is PUT with a query that has the leakMarker, and quotes any other request in its refusal, as S3 does.
type bucket struct {
	url     string
	objects sync.Map
}

func newBucket(t *testing.T) *bucket {
	t.Helper()

	b := &bucket{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch body, _ := io.ReadAll(r.Body); {
		case r.URL.Query().Get("signature") != leakMarker:
			http.Error(w, "<Code>SignatureDoesNotMatch</Code>"+r.URL.String(), http.StatusForbidden)
		case r.Method == http.MethodPut:
			b.objects.Store(r.URL.Path, string(body))
		default:
			_, _ = io.WriteString(w, b.object(r.URL.Path))
		}
	}))
	t.Cleanup(server.Close)
	b.url = server.URL

	return b
}

func (b *bucket) signed(path string) string { return b.url + path + "?signature=" + leakMarker }

func (b *bucket) object(path string) string {
	stored, _ := b.objects.Load(path)
	content, _ := stored.(string)

	return content
}

const urlVariable = "variable \"url\" {\ntype = string\nephemeral = true\n}\n"

func TestASnapshotOutlivesItsRunnerAndItsURLStaysSecret(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cluster, store := newRunningCluster(t, "", 1, 0), newBucket(t)
		n := cluster.controlPlanes[0]

		var printed strings.Builder

		run := func(url string, fails bool, args ...string) string {
			s.Setenv("TF_VAR_url", url)

			output, err := s.Start(args[0], args[1:]...).Wait()
			require.Equal(t, fails, err != nil, output)
			printed.WriteString(output)

			return acctest.OneLine(output)
		}
		backUp := func(body ...string) {
			s.Config(cluster.provider() + urlVariable + resourceOn("talos_etcd_snapshot", n, append(body, "upload_url_wo = var.url")...))
		}

		s.AsProcess().Setenv("TF_LOG", "debug")
		backUp()
		assert.Contains(t, run("", true, "plan"), "upload_url_wo: is empty")
		assert.Contains(t, run(store.signed("/a")+"x", true, "apply"), "403 Forbidden (SignatureDoesNotMatch)")

		n.Inject(talostest.CorruptSnapshot)
		assert.Contains(t, run(store.signed("/a"), true, "apply"), "sent a damaged snapshot")
		assert.Empty(t, store.object("/a"))
		n.Heal()

		run(store.signed("/a")+"&at=plan", false, "plan", "-out=saved")
		run(store.signed("/a")+"&at=apply", false, "apply", "saved")
		assert.Equal(t, map[string]string{"sha256": digestOf(store.object("/a")), "uploaded_to": store.url + "/a"}, attrsOf(s, etcdSnapshot, "sha256", "uploaded_to"))
		assert.NotContains(t, run(store.signed("/a")+"&at=later", false, "plan", "-detailed-exitcode"), "Warning:")

		backUp(pathArgument("etcd.snapshot"))
		run(store.signed("/b"), false, "apply")
		assert.Equal(t, s.Read("etcd.snapshot"), store.object("/b"))
		require.NoError(t, os.Remove(filepath.Join(s.Dir, "etcd.snapshot")))
		assert.NotContains(t, run("", false, "plan", "-detailed-exitcode"), "Warning:")

		stored := storedBytes(t, s, "saved")

		n.Wipe()
		require.NoError(t, n.SetConfig(cluster.controlPlane))
		s.Config(cluster.provider() + urlVariable + bootstrapHCL(n.Address(), "recover_from_url_wo = var.url"))
		assert.Contains(t, run("", true, "apply"), "recover_from_url_wo: is empty")
		assert.Contains(t, run(store.signed("/missing"), true, "apply"), store.url+"/missing is damaged or no etcd snapshot")
		assert.Zero(t, cluster.network.EtcdClusters())

		run(store.signed("/a"), false, "apply")
		assert.Equal(t, 1, n.Calls("EtcdRecover"))
		assert.NotContains(t, run(store.signed("/a"), false, "plan", "-detailed-exitcode"), "Warning:")
		assert.Contains(t, run(store.signed("/b"), false, "plan", "-detailed-exitcode"), "recover_from_url_wo: restores nothing")

		stored["the last state"], stored["the output"] = s.Read("terraform.tfstate"), printed.String()
		require.Contains(t, printed.String(), "[DEBUG] provider")

		for name, content := range stored {
			assert.False(t, strings.Contains(content, leakMarker), "%s holds the query", name)
		}
	})
}

func TestAnotherRunnerIsNotWarnedOfAFileThatItNeverHad(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		cluster := newRunningCluster(t, "", 1, 0)
		hcl := cluster.provider() + resourceOn("talos_etcd_snapshot", cluster.controlPlanes[0], pathArgument("etcd.snapshot"))

		s.AsProcess().Config(hcl)
		s.Apply()

		other := acctest.New(t, s.CLI).AsProcess()
		other.Config(hcl)
		other.Write("terraform.tfstate", s.Read("terraform.tfstate"))
		assert.NotContains(t, other.PlanEmpty(), "Warning")

		require.NoError(t, os.Remove(filepath.Join(s.Dir, "etcd.snapshot")))
		assert.Contains(t, acctest.OneLine(s.PlanEmpty()), "is no longer at")
	})
}
