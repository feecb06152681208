package talostest_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"terraform-provider-talos/talos/talostest"
)

const (
	badAPIServer = "cluster: {apiServer: {extraArgs: {bad-flag: 'true'}}}"
	badKubelet   = "machine: {kubelet: {extraArgs: {bad-flag: 'true'}}}"
)

func hasBadFlag(config string) bool { return strings.Contains(config, "bad-flag") }

func (f *fixture) apiServer(n *talostest.Node) corev1.ContainerStatus {
	f.t.Helper()

	pod, err := safe.StateGetByID[*k8s.StaticPodStatus](f.ctx, f.admin(n).COSI, "kube-system/kube-apiserver-"+n.Hostname())
	require.NoError(f.t, err)

	encoded, err := json.Marshal(pod.TypedSpec().PodStatus)
	require.NoError(f.t, err)

	var status corev1.PodStatus

	require.NoError(f.t, json.Unmarshal(encoded, &status))

	return status.ContainerStatuses[0]
}

func (f *fixture) kubeletStart(n *talostest.Node) time.Time {
	f.t.Helper()

	services, err := f.admin(n).ServiceInfo(f.ctx, "kubelet")
	require.NoError(f.t, err)

	return services[0].Service.GetHealth().GetLastChange().AsTime()
}

func TestWhatRestartsTheAPIServerAndTheKubelet(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	n := f.running(1, "")[0]
	cfg := f.controlPlane

	for _, change := range []struct {
		patch              string
		apiServer, kubelet bool
	}{
		{livePatch, false, false},
		{"cluster: {scheduler: {extraArgs: {v: '2'}}}", false, false},
		{"cluster: {apiServer: {extraArgs: {v: '2'}}}", true, false},
		{"cluster: {apiServer: {extraArgs: {v: '3'}}}", true, false},
		{"cluster: {apiServer: {auditPolicy: {omitStages: [Panic]}}}", true, false},
		{"cluster: {controlPlane: {endpoint: 'https://127.0.0.1:1'}}", true, false},
		{"cluster: {controlPlane: {localAPIServerPort: 6444}}", true, false},
		{"cluster: {secretboxEncryptionSecret: " + strings.Repeat("A", 43) + "=}", true, false},
		{"cluster: {network: {serviceSubnets: [10.97.0.0/16]}}", true, true},
		{"cluster: {externalCloudProvider: {enabled: true}}", true, true},
		{"machine: {kubelet: {extraConfig: {maxPods: 200}}}", false, true},
	} {
		container, kubelet := f.apiServer(n).ContainerID, f.kubeletStart(n)
		cfg = f.patched(cfg, change.patch)
		f.mustApply(n, noReboot, cfg)
		f.settle()

		now := f.apiServer(n)
		assert.True(t, now.Ready, change.patch)
		assert.NotZero(t, now.State.Running.StartedAt)
		assert.Equal(t, change.apiServer, container != now.ContainerID, change.patch)
		assert.Equal(t, change.kubelet, f.kubeletStart(n).After(kubelet), change.patch)
	}

	assert.Equal(t, 1, f.MaxAPIServersDown())
}

func TestOldPodsAndKubeletsRunOnForPodDelay(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	n := f.Add(talostest.NodeOptions{Config: f.controlPlane, PodDelay: long})
	require.NoError(t, n.Bootstrap())

	before := f.apiServer(n)
	f.mustApply(n, noReboot, strings.ReplaceAll(f.controlPlane, "v1.34.3", "v1.35.0"))
	assert.Equal(t, before, f.apiServer(n))
	assert.Contains(t, f.service(n, "kubelet"), "Running /")
	assert.Zero(t, f.MaxAPIServersDown())
}

func TestARevertCuresAFailingAPIServer(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	nodes := f.running(2, "")
	failing, crashing := nodes[0], nodes[1]
	failing.APIServerFailsWhen(hasBadFlag)
	crashing.APIServerCrashLoopsWhen(hasBadFlag)

	for _, n := range nodes {
		f.mustApply(n, noReboot, f.patched(f.controlPlane, badAPIServer))
	}

	f.settle()
	assert.False(t, f.apiServer(failing).Ready)
	assert.Equal(t, 2, f.MaxAPIServersDown())

	first := f.apiServer(crashing)

	f.eventually(func() bool { return f.apiServer(crashing).State.Waiting != nil })
	f.eventually(func() bool {
		now := f.apiServer(crashing)

		return now.Ready && now.RestartCount > first.RestartCount && now.ContainerID != first.ContainerID
	})
	require.ErrorContains(t, f.Kubernetes().Get("/version", nil), "no Kubernetes API server is ready")

	for _, n := range nodes {
		f.mustApply(n, noReboot, f.controlPlane)
	}

	f.settle()
	f.ResetCounters()
	assert.Zero(t, f.MaxAPIServersDown())
}

func TestHealEndsACrashLoop(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	n := f.boot(f.controlPlane, "")
	n.Inject(talostest.APIServerCrashLoops)
	require.NoError(t, n.Bootstrap())
	f.eventually(func() bool { return f.apiServer(n).RestartCount > 0 })
	assert.Empty(t, n.APIServerVersion())

	n.Heal()
	f.eventually(func() bool { return n.APIServerVersion() == "1.34.3" })
}

func TestARevertCuresAFailingKubelet(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	worker := f.boot(f.worker, "")
	f.running(1, "")
	worker.KubeletFailsWhen(hasBadFlag)

	f.mustApply(worker, noReboot, f.patched(f.worker, badKubelet))
	f.settle()
	assert.Contains(t, f.service(worker, "kubelet"), "Waiting /")
	assert.False(t, f.status(worker).Status.Ready)
	assert.Equal(t, 1, f.MaxWorkersDisrupted())
	assert.Zero(t, f.MaxWorkersDown())

	f.mustApply(worker, noReboot, f.worker)
	f.settle()
	assert.True(t, f.status(worker).Status.Ready)
}

func TestManifestsHaveOwners(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	n := f.boot(f.patched(f.controlPlane, "cluster: {inlineManifests: [{name: own, contents: 'kind: Namespace'}]}"), "")

	for id, owner := range map[string]string{"10-kube-proxy": "k8s.ManifestController", "99-own": "k8s.ExtraManifestController"} {
		manifest, err := safe.StateGetByID[*k8s.Manifest](f.ctx, f.admin(n).COSI, id)
		require.NoError(t, err)
		assert.Equal(t, owner, manifest.Metadata().Owner())
	}

	f.mustApply(n, noReboot, strings.ReplaceAll(f.controlPlane, "v1.34.3", "v1.35.0"))

	_, err := safe.StateGetByID[*k8s.Manifest](f.ctx, f.admin(n).COSI, "99-own")
	assert.ErrorContains(t, err, "doesn't exist")
}

func TestAControllerManagerOrSchedulerFailsBesideAnAPIServerThatServes(t *testing.T) {
	t.Parallel()

	for fault, key := range map[talostest.Fault]string{talostest.ControllerManagerFails: "controllerManager", talostest.SchedulerFails: "scheduler"} {
		f := newFixture(t)
		n := f.running(1, "")[0]
		unmet := func() []runtime.UnmetCondition {
			f.settle()

			return f.machineStatus(f.admin(n)).Status.UnmetConditions
		}

		n.Inject(fault)
		assert.Empty(t, unmet(), "the pod that runs goes on")

		f.mustApply(n, machine.ApplyConfigurationRequest_NO_REBOOT, f.patched(n.Config(), "cluster: {"+key+": {extraArgs: {v: '2'}}}"))
		assert.Equal(t, []runtime.UnmetCondition{{Name: "staticPods", Reason: "kube-system/" + strings.TrimSuffix(string(fault), " fails") + " not ready"}}, unmet())
		assert.True(t, f.apiServer(n).Ready)

		n.Heal()
		assert.Empty(t, unmet())
	}
}

func TestCallsFailsOnANameThatItCannotCount(t *testing.T) {
	t.Parallel()

	network, err := talostest.Open()
	require.NoError(t, err)

	defer network.Close()

	n := network.Add(talostest.NodeOptions{})

	for _, name := range []string{"", "Reset", "LifecycleService/Upgrade", "ApplyConfiguration/dry-run", "ApplyConfiguration/no-reboot"} {
		assert.Zero(t, n.Calls(name), name)
	}

	for _, name := range []string{"reset", "ApplyConfig", "ImageService/Reset", "ApplyConfiguration/NO_REBOOT"} {
		assert.Panics(t, func() { n.Calls(name) }, name)
	}
}
