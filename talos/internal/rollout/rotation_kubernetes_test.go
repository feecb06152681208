package rollout_test

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/plan"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/talostest"
)

const systemSecrets = "/api/v1/namespaces/kube-system/secrets"

// rotate takes every node through the phases.
func (f *fixture) rotate(phases ...machineconfig.Phase) {
	f.t.Helper()

	for _, phase := range phases {
		f.enter(phase)
		f.mustApply(f.changes("", f.all()...)...)
	}
}

func (f *fixture) readyWorkers() (count int) {
	f.t.Helper()
	require.NoError(f.t, f.Settle())

	for _, n := range f.workers {
		var object struct {
			Status struct{ Conditions [1]struct{ Status string } }
		}

		require.NoError(f.t, f.Kubernetes().Get("/api/v1/nodes/"+n.Hostname(), &object))

		if object.Status.Conditions[0].Status == "True" {
			count++
		}
	}

	return count
}

// podTemplates changes whenever Kubernetes would replace the pods of kube-proxy and of CoreDNS.
func (f *fixture) podTemplates() (templates [2]any) {
	f.t.Helper()

	for i, path := range []string{"daemonsets/kube-proxy", "deployments/coredns"} {
		var workload struct{ Spec struct{ Template any } }

		require.NoError(f.t, f.Kubernetes().Get("/apis/apps/v1/namespaces/kube-system/"+path, &workload))
		templates[i] = workload.Spec.Template
	}

	return templates
}

// The workers are looked at between the control planes' turn and their own, which lasts as long as the cluster is large.
func TestWorkersStayReadyWhenTheAPIServersDropACA(t *testing.T) {
	t.Parallel()

	for name, phases := range map[string][]machineconfig.Phase{"forth": {"accept", "issue", "drop"}, "back": {"accept", "issue", "accept", ""}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()

			f, last := newCluster(t, 1, 2), len(phases)-1

			for _, phase := range phases[:last] {
				f.enter(phase)
				f.mustApply(f.changes("", f.controlPlanes...)...)
				require.Equal(t, make([]error, 2), f.applyEach(t.Context(), patience, f.changes("", f.workers...)...))
			}

			f.enter(phases[last])
			f.mustApply(f.changes("", f.controlPlanes...)...)
			assert.Equal(t, 2, f.readyWorkers())

			f.mustApply(f.changes("", f.workers...)...)
			f.assertHave("", f.all()...)
			assert.Equal(t, 1, f.MaxWorkersDisrupted())
		})
	}
}

func TestWorkersThatAreCutOffWaitForNoTurn(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 2)

	// Sent as they are, these leave each kubelet its old certificate.
	for _, phase := range []machineconfig.Phase{"accept", "issue"} {
		f.enter(phase)

		for _, n := range append(f.controlPlanes, f.workers...) {
			require.NoError(t, n.SetConfig(f.config(f.roles[n], "")))
			require.NoError(t, f.Settle())
		}
	}

	f.enter("drop")

	warnings, err := f.preview(f.changes("", f.workers[0]))
	require.NoError(t, err)
	assert.Contains(t, strings.Join(warnings, "\n"), "will be NotReady")

	f.mustApply(f.changes("", f.controlPlanes...)...)
	require.Zero(t, f.readyWorkers())

	// Neither may finish before the other has its config.
	for i, n := range f.workers {
		before, other := n.Config(), f.workers[1-i]

		n.OnCall(func(string) {
			if n.Config() != before {
				assert.Eventually(t, func() bool { return other.Config() != before }, patience/4, tick)
				n.OnCall(nil)
			}
		})
	}

	require.Equal(t, make([]error, 2), f.applyEach(t.Context(), patience, f.changes("", f.workers...)...))
	assert.Equal(t, 2, f.readyWorkers())
}

func TestNoKubeletRejoinsWithoutTheBootstrapToken(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 1)

	var secrets struct{ Items [1]map[string]any }

	require.NoError(t, f.Kubernetes().Get(systemSecrets, &secrets))

	secret := secrets.Items[0]
	name := secret["metadata"].(map[string]any)["name"].(string)

	f.rotate("accept")

	for _, phase := range []machineconfig.Phase{"issue", "drop"} {
		require.NoError(t, f.Kubernetes().Delete(systemSecrets+"/"+name))
		f.ResetCounters()
		f.enter(phase)

		changes := f.changes("", f.all()...)
		_, planErr := f.preview(changes)
		_, applyErr := f.applyWhole(patience, changes...)

		for _, err := range []error{planErr, applyErr} {
			require.ErrorContains(t, err, "the bootstrap token, whose Secret in kube-system is missing")
			assert.NotContains(t, err.Error(), strings.TrimPrefix(name, "bootstrap-token-"))
		}

		assert.Zero(t, calls("ApplyConfiguration", f.all()...))

		require.NoError(t, f.Kubernetes().Create(systemSecrets, secret))
		f.nextRun()
		f.mustApply(changes...)
	}
}

func TestNoKubeletRejoinsWhileKubernetesCannotBeAsked(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 0)
	f.rotate("accept")
	f.enter("issue")
	f.ResetCounters()

	blind := newRunWith(t, rollout.Options{KubernetesEndpoint: talostest.NewNetwork(t).KubernetesEndpoint()})
	blind.ShareFolder(t.TempDir())

	changes := f.changes("", f.all()...)
	_, warnings, err := blind.Plan(t.Context(), plan.Intent{Wanted: []plan.Wanted{{Change: changes[0], Pending: true}}})
	require.NoError(t, err)
	assert.Contains(t, strings.Join(warnings, "\n"), "unable to check the bootstrap token")

	_, err = blind.Apply(t.Context(), rollout.Request{Changes: changes, Timeout: shortWait})
	require.ErrorContains(t, err, "kubernetes_endpoint")
	assert.Zero(t, calls("ApplyConfiguration", f.all()...))

	f.mustApply(changes...)
}

func TestAWorkerRejoinsOnlyAfterTheControlPlanesIssue(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 1)
	enter := func(phase machineconfig.Phase) {
		secrets, err := f.secrets.Rotate(machineconfig.Rotation{Phase: phase, Kubernetes: true}, time.Now())
		require.NoError(t, err)

		f.secrets = secrets
		clear(f.configs)
	}

	enter("accept")
	f.mustApply(f.changes("", f.all()...)...)

	enter("issue")
	require.ErrorContains(t, f.applyEach(t.Context(), patience, f.changes("", f.workers...)...)[0], "depends_on")
	assert.Equal(t, 1, f.readyWorkers())

	f.mustApply(f.changes("", f.all()...)...)
}

func TestTalosWorkloadsRestartOnceForEachNewIssuer(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 2, 1)
	before := f.podTemplates()

	f.rotate("accept")
	f.enter("issue")
	f.mustApply(f.changes("", f.controlPlanes[0])...)
	assert.Equal(t, before, f.podTemplates(), "pods would still be given the old CA")

	var atWorkersTurn atomic.Value

	f.workers[0].OnCall(func(method string) {
		if method == "ApplyConfiguration" {
			atWorkersTurn.CompareAndSwap(nil, f.podTemplates())
		}
	})
	f.mustApply(f.changes("", f.all()...)...)
	f.workers[0].OnCall(nil)

	issuing := f.podTemplates()
	assert.Equal(t, issuing, atWorkersTurn.Load())

	f.rotate("accept")

	for i, back := range f.podTemplates() {
		assert.NotEqual(t, before[i], issuing[i])
		assert.NotEqual(t, issuing[i], back)
	}
}

func TestAClusterThatIsNotBootstrappedRotatesWithoutKubernetes(t *testing.T) {
	t.Parallel()

	f := newFixture(t).boot(1, 1)
	f.rotate("accept", "issue", "drop")
	f.assertHave("", f.all()...)
}
