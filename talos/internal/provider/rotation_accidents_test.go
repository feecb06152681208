package provider_test

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/internal/testcli"
	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

const onlyGenConfig = "-target=" + genConfig

// enter applies a phase of a rotation, or the block's removal.
func (f *fleet) enter(phase string, args ...string) string {
	f.t.Helper()

	f.config = rotateCA(phase)
	f.write()

	return acctest.OneLine(f.Apply(args...))
}

func (f *fleet) assertReachable() {
	f.t.Helper()

	for _, m := range f.machines {
		assert.True(f.t, talosAnswers(f.t, f.Attr(genConfig, "talos_config"), m.Node), "locked out of %s", m.Address())
	}
}

// keepsOldKey looks for the first Talos CA's key in the secrets of talos_gen_config, and in its private state.
func (f *fleet) keepsOldKey() bool {
	f.t.Helper()

	var state struct {
		Resources []struct {
			Type      string
			Instances [1]struct{ Private string }
		}
	}

	require.NoError(f.t, json.Unmarshal([]byte(f.Read("terraform.tfstate")), &state))

	kept := f.Attr(genConfig, "secrets")

	for _, resource := range state.Resources {
		private, err := base64.StdEncoding.DecodeString(resource.Instances[0].Private)
		require.NoError(f.t, err)

		kept += string(private)
	}

	return strings.Contains(kept, valueAt(f.t, f.secrets, "certs", "os", "key").(string))
}

func TestAccidentARotationWithTargetStopsAtTheNodesThatItLeftOut(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s.OnFreshRunners(), asForEach, 1, 1).up()
		controlPlane, worker := f.machines[0], f.machines[1]

		f.enter("accept", onlyGenConfig)

		f.config = rotateCA("issue")
		refusal := f.fails("apply", onlyGenConfig)
		assert.Contains(t, refusal, "node "+controlPlane.Address()+": would skip a phase")
		assert.Contains(t, refusal, "without -target")
		f.assertReachable()

		f.enter("accept")
		assert.Contains(t, f.enter("issue", "-target="+f.instance(controlPlane)), "restart every other pod that calls Kubernetes")

		f.config = rotateCA("drop")
		assert.Contains(t, f.fails("apply", onlyGenConfig), "node "+worker.Address()+": would skip a phase")
		f.assertReachable()

		f.enter("issue")
		f.enter("drop")
		assert.True(t, f.keepsOldKey())

		f.config = rotateCA("accept")
		assert.Contains(t, f.fails("plan", onlyGenConfig), "cannot be taken back")

		// A node that is not seen may need it.
		worker.PowerOff()
		f.enter("", onlyGenConfig)
		assert.True(t, f.keepsOldKey())
		worker.PowerOn()
		require.NoError(t, f.Settle())

		f.enter("drop")
		f.enter("")
		assert.False(t, f.keepsOldKey())
		f.assertReachable()
	})
}

func TestAccidentARotationWithTargetThatSeesNoNodeKeepsTheOldKeys(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s.OnFreshRunners(), asForEach, 1, 0).up()

		// No API server is behind this one.
		f.provider = `kubernetes_endpoint = "` + talostest.NewNetwork(t).KubernetesEndpoint() + `"`

		for _, phase := range rotationPhases {
			f.enter(phase, onlyGenConfig)
		}

		assert.Contains(t, f.enter("", onlyGenConfig), "stay in this resource's private state")
		assert.True(t, f.keepsOldKey())
		assert.Contains(t, f.fails("plan"), `put the rotate_ca block back with phase = "drop", apply with -target`)

		f.enter("drop", onlyGenConfig)
		f.enter("accept")
		f.assertReachable()
		assert.Contains(t, f.machines[0].Config(), "acceptedCAs")
	})
}

func TestAccidentAKilledIssueStillRestartsTalosWorkloads(t *testing.T) {
	t.Parallel()

	for i, form := range []layout{asNodeBlocks, asForEach} {
		t.Run(string(form), func(t *testing.T) {
			t.Parallel()

			clis := testcli.Names()
			f := newFleet(t, acctest.New(t, clis[i%len(clis)]).OnFreshRunners(), form, 1, 0).up()
			f.enter("accept")

			podTemplate := func() any {
				var workload struct{ Spec struct{ Template any } }

				require.NoError(t, f.Settle())
				require.NoError(t, f.Kubernetes().Get("/apis/apps/v1/namespaces/kube-system/deployments/coredns", &workload))

				return workload.Spec.Template
			}
			before := podTemplate()

			f.config = rotateCA("issue")
			f.killOnceChanged(f.machines[0])
			require.Equal(t, before, podTemplate())

			// The retry fails, and leaves it to the next.
			f.provider, f.timeout = `kubernetes_endpoint = "`+talostest.NewNetwork(t).KubernetesEndpoint()+`"`, shortTimeout
			assert.Contains(t, f.fails("apply"), "unable to restart Talos's own pods")

			f.provider, f.timeout = "", "2m"
			f.enter("issue")
			assert.NotEqual(t, before, podTemplate())
			f.PlanEmpty()
		})
	}
}

// killOnceChanged kills the provider at its first call to the machine after that has taken another config.
func (f *fleet) killOnceChanged(m machine) {
	f.t.Helper()

	before, changed, killed := m.Config(), make(chan struct{}, 1), make(chan struct{})

	m.OnCall(func(string) {
		if m.Config() != before {
			select {
			case changed <- struct{}{}:
				<-killed
			case <-killed:
			}
		}
	})

	f.write()
	command := f.Stack.Start("apply")
	require.Eventually(f.t, func() bool { return len(changed) > 0 }, 3*time.Minute, 5*time.Millisecond)
	command.KillProvider()

	_, err := command.Wait()
	close(killed)
	require.Error(f.t, err)
}
