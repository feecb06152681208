package rollout_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/talostest"
)

const nextKubernetes = "1.35.2"

// kubeProxyVersion is the tag of the kube-proxy DaemonSet's image.
func (f *fixture) kubeProxyVersion() string {
	f.t.Helper()

	client, err := node.Dial(f.machine(f.controlPlanes[0]).Target, f.credentials)
	require.NoError(f.t, err)

	defer client.Close()

	config, err := client.Kubeconfig(f.t.Context())
	require.NoError(f.t, err)

	web, err := rest.HTTPClientFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{
		CAData: []byte(config.ClusterCA), CertData: []byte(config.ClientCertificate), KeyData: []byte(config.ClientKey),
	}})
	require.NoError(f.t, err)

	defer web.CloseIdleConnections()

	request, err := http.NewRequestWithContext(f.t.Context(), http.MethodGet, config.Host+"/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy", nil)
	require.NoError(f.t, err)

	response, err := web.Do(request)
	require.NoError(f.t, err)

	defer response.Body.Close()

	var daemonSet struct {
		Spec struct {
			Template struct {
				Spec struct{ Containers []struct{ Image string } }
			}
		}
	}

	require.NoError(f.t, json.NewDecoder(response.Body).Decode(&daemonSet))
	require.NotEmpty(f.t, daemonSet.Spec.Template.Spec.Containers)

	_, version, _ := strings.Cut(daemonSet.Spec.Template.Spec.Containers[0].Image, ":v")

	return version
}

func (f *fixture) assertUpgraded() {
	f.t.Helper()
	f.assertHave("", f.all()...)
	assert.Equal(f.t, nextKubernetes, f.kubeProxyVersion())

	for _, n := range f.controlPlanes {
		assert.Equal(f.t, nextKubernetes, n.APIServerVersion())
	}
}

func TestAWholeUpgradeLetsNoKubeletGetAhead(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 3, 2)
	assert.Equal(t, baseKubernetes, f.kubeProxyVersion())

	f.kubernetes = nextKubernetes
	changes := f.changes("", f.all()...)
	changes[2].Mode = rollout.ModeReboot
	changes = append(changes, f.firstConfigs(f.blank(machineconfig.ControlPlane), f.blank(machineconfig.Worker))...)

	assert.NotContains(t, f.mustApply(changes...).Outcomes, rollout.Uncertain)
	f.assertUpgraded()
	assert.False(t, f.KubeletGotAhead())
	assert.Equal(t, 1, reboots(f.controlPlanes[:3]...))
}

func TestAnUpgradeResumesFromAnyPoint(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 3, 1)
	f.kubernetes = nextKubernetes
	request := rollout.Request{Changes: f.changes("", f.all()...), Timeout: patience, Whole: true, SyncManifests: new(f.machine(f.controlPlanes[0]))}

	// Each run is interrupted as soon as one more node has taken a config.
	for applies := 0; applies < 7; applies = calls("ApplyConfiguration", f.all()...) {
		ctx, cancel := context.WithCancel(t.Context())
		done := background(func() error {
			_, err := newRun(t, 1).Apply(ctx, request)

			return err
		})

		f.await("progress", func() bool { return calls("ApplyConfiguration", f.all()...) > applies })
		cancel()
		<-done
	}

	_, err := f.Apply(t.Context(), request)
	require.NoError(t, err)
	f.assertUpgraded()
	assert.False(t, f.KubeletGotAhead())
}

func TestWorkersQueueBehindTheControlPlanesOfOtherRequests(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 3, 2)
	f.kubernetes = nextKubernetes

	require.NoError(t, errors.Join(f.applyEach(t.Context(), patience, f.changes("", f.all()...)...)...))
	f.assertUpgraded()
	assert.False(t, f.WorkerKubeletGotAhead())
}

func TestAWorkerDoesNotWaitForWorkThatHasNotStarted(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 1)
	f.kubernetes = nextKubernetes
	worker := f.changes("", f.workers...)

	_, err := f.preview(worker)
	require.NoError(t, err, "by the apply, the control planes may have gone first")
	require.ErrorContains(t, f.applyEach(t.Context(), patience, worker...)[0], "add depends_on")

	_, err = f.applyWhole(patience, worker...)
	require.ErrorContains(t, err, "upgrade the control planes too")
	assert.Zero(t, calls("ApplyConfiguration", f.workers...))

	require.NoError(t, f.applyEach(t.Context(), patience, f.changes("", f.controlPlanes...)...)[0])
	f.nextRun()
	require.NoError(t, f.applyEach(t.Context(), patience, worker...)[0])
	f.assertUpgraded()
}

func TestVersionsThatTheClusterCannotTakeAreRefused(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 1)
	old := f.add(machineconfig.Worker, talostest.NodeOptions{Version: "v1.11.5", Config: f.workers[0].Config()})
	require.NoError(t, f.Settle())

	for version, want := range map[string]string{
		"1.36.1":       "more than one minor version; set kubernetes_version to a 1.35 release first",
		"1.33.9":       "cannot be downgraded from 1.34.3 to 1.33.9",
		nextKubernetes: "node " + old.Address() + ": version of Kubernetes 1.35.2 is too new to be used with Talos 1.11.5",
	} {
		f.nextRun()
		f.kubernetes = version
		changes := f.changes("", f.all()...)

		_, err := f.preview(changes)
		require.ErrorContains(t, err, want)

		_, err = f.applyWhole(patience, changes...)
		require.ErrorContains(t, err, want)

		require.Error(t, f.applyEach(t.Context(), patience, f.changes("", old)...)[0])
	}

	assert.Zero(t, calls("ApplyConfiguration", f.all()...))
}

func TestATalosNewerThanMachineryIsTolerated(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	f.talos = "v1.14.0"
	f.start(1, 1).kubernetes = nextKubernetes
	f.mustApply(f.changes("", f.all()...)...)
	f.assertUpgraded()
}

func TestAFailedUpgradeStopsAndCanBeTakenBack(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 3, 1)
	n := f.controlPlanes[0]
	n.Inject(talostest.APIServerFails)

	f.kubernetes = nextKubernetes
	_, err := f.applyWhole(shortWait, f.changes("", f.all()...)...)
	require.ErrorContains(t, err, "node "+n.Address()+": still without a ready API server")

	f.nextRun()
	_, err = f.applyWhole(shortWait, f.changes("", f.all()...)...)
	require.ErrorContains(t, err, described(n)+" is without a ready API server")
	assert.Equal(t, 1, calls("ApplyConfiguration", f.all()...))

	n.OnCall(func(method string) {
		if method == "ApplyConfiguration" {
			go func() {
				f.await("the old config", func() bool { return !strings.Contains(n.Config(), nextKubernetes) })
				assert.NoError(t, f.Settle())
				n.Heal()
			}()
		}
	})

	f.nextRun()
	f.kubernetes = baseKubernetes
	f.mustApply(f.changes("", f.all()...)...)
	f.assertHave("", f.all()...)
	assert.Equal(t, baseKubernetes, n.APIServerVersion())
}

func TestKubernetesIsDialledOnlyForWorkersAndToFinishAnUpgrade(t *testing.T) {
	t.Parallel()

	sync := func(f *fixture, changes ...rollout.Change) []string {
		report, err := f.Apply(t.Context(), rollout.Request{Changes: changes, Timeout: patience, SyncManifests: new(f.machine(f.controlPlanes[0]))})
		require.NoError(t, err)

		return report.Warnings
	}

	fresh := newFixture(t).boot(1, 1)
	fresh.kubernetes = "1.36.1"
	fresh.mustApply(fresh.changes("", fresh.all()...)...)
	sync(fresh)
	assert.Zero(t, calls("Kubeconfig", fresh.all()...), "before bootstrap any version goes")

	f := newCluster(t, 2, 1)
	f.mustApply(f.changes(rebootPatch, f.all()...)...)
	assert.Equal(t, 1, calls("Kubeconfig", f.all()...), "to count the workers that are down")
	f.ResetCounters()

	f.kubernetes = nextKubernetes
	assert.Contains(t, strings.Join(sync(f, f.change(f.controlPlanes[0], rebootPatch, rollout.ModeStaged)), ""), "only staged")
	sync(f)
	sync(f, f.changes(rebootPatch, f.controlPlanes[0])...)
	assert.Zero(t, calls("Kubeconfig", f.all()...))

	require.NoError(t, f.controlPlanes[1].SetConfig(f.config(machineconfig.ControlPlane, rebootPatch)))
	sync(f)
	assert.Equal(t, nextKubernetes, f.kubeProxyVersion())
}
