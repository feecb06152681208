//go:build e2e

package provider_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/internal/testcli"
	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

// The steps are those of the guide to running a cluster.
func TestE2EASecretSurvivesTheLossOfEveryControlPlane(t *testing.T) {
	r := newRollingStack(t, acctest.New(t, testcli.Names()[0]), asNodeBlocks, 3, 0, talostest.RealKubernetes())
	path := filepath.Join(r.Dir, "etcd.snapshot")

	r.kubectl("create", "secret", "generic", "before", "--from-literal=value=kept")
	r.Write("backup.tf", resourceOn("talos_etcd_snapshot", r.controlPlanes[1], pathArgument(path),
		"talos_config = talos_gen_config.this.talos_config"))
	r.Apply()
	r.kubectl("create", "secret", "generic", "after", "--from-literal=value=lost")

	for _, n := range r.controlPlanes {
		n.Wipe()
	}

	require.NoError(t, r.Settle())
	require.Zero(t, r.EtcdClusters())

	r.bootstrap = "recover_from = " + acctest.Quote(path) + "\nwait_for = \"api\""
	r.write()
	r.Apply("-replace=" + bootstrap)
	require.NoError(t, r.Settle())

	assert.Equal(t, "before=kept", r.kubectl("get", "secrets",
		"--output=go-template={{range .items}}{{.metadata.name}}={{.data.value | base64decode}}{{end}}"))
	assert.Len(t, r.EtcdMembers(), 3)
	r.PlanEmpty()
}

func TestE2EADrainWaitsOnADisruptionBudget(t *testing.T) {
	s := acctest.New(t, testcli.Names()[len(testcli.Names())-1]).RealPace()
	cluster := newRunningCluster(t, "v1.13.5", 1, 1, talostest.RealKubernetes())

	requireDrainHonoursBudget(t, s, cluster)
}

func (r *rollingStack) kubectl(args ...string) string {
	r.t.Helper()

	return kubectl(r.t, r.Attr(bootstrap, "raw"), args...)
}

func kubectl(t *testing.T, kubeconfig string, args ...string) string {
	t.Helper()

	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(path, []byte(kubeconfig), 0o600))

	return acctest.Exec(t, "kubectl", append([]string{"--kubeconfig", path, "--cache-dir", t.TempDir()}, args...)...)
}
