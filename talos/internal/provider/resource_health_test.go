package provider_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

func TestHealthWaitsAtCreateAndOnTriggers(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		network := talostest.NewNetwork(t)
		cluster := newExistingCluster(t, network.KubernetesEndpoint())
		controlPlane := network.Add(talostest.NodeOptions{Config: cluster.controlPlane})
		worker := network.Add(talostest.NodeOptions{Config: cluster.worker})
		require.NoError(t, network.Settle())
		require.NoError(t, controlPlane.Bootstrap())

		configure := func(trigger, waitFor, timeout string) {
			s.Config(`resource "talos_health" "this" {
			  node         = %q
			  talos_config = %q
			  triggers     = { round = %q }
			  wait_for     = %s
			  timeouts { update = %q }
			}`, controlPlane.Address(), cluster.talosconfig, trigger, waitFor, timeout)
		}

		configure("1", "null", "5m")
		s.Apply()
		assert.Positive(t, controlPlane.Calls("HealthCheck"))

		worker.Inject(talostest.NodeNotReady)
		configure("2", "null", shortTimeout)
		assert.Regexp(t, `(?i)ready.*(`+worker.Address()+"|"+worker.Hostname()+")", s.Fails("apply"))
		assert.Equal(t, "1", s.MapAttr("talos_health.this", "triggers")["round"])

		configure("2", `"api"`, "5m")
		s.Apply()

		calls := controlPlane.Calls("")
		s.PlanEmpty()
		s.Destroy()
		assert.Equal(t, calls, controlPlane.Calls(""))
	})
}

func TestWaitForNodesNeedsEveryNodeReady(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s, asNodeBlocks, 1, 1)
		f.patches = []string{`{ cluster = { network = { cni = { name = "none" } } } }`}
		f.up()

		waitFor := func(level string) {
			f.more = resourceOn("talos_health", f.started[0], "talos_config = talos_gen_config.this.talos_config", "wait_for = "+acctest.Quote(level),
				triggersArgument(level), timeoutsHCL(timeoutOfAtLeast(5), "create", "update"))
			f.write()
		}

		waitFor("healthy")
		f.Apply()

		waitFor("nodes")
		assert.Contains(t, f.Fails("apply"), "to be Ready")

		f.InstallCNI()
		require.NoError(t, f.Settle())
		require.NoError(t, f.Kubernetes().Delete("/api/v1/nodes/"+f.started[1].Hostname()))
		assert.Contains(t, f.Fails("apply"), "waiting for "+f.started[1].Address()+" to register its Node")

		f.started[1].PowerOff()
		f.started[1].PowerOn()
		require.NoError(t, f.Settle())
		f.Apply()
	})
}
