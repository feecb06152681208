package provider_test

import (
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

// These tests make ordinary edits that could take down more workers than allowed, or cost etcd its quorum.

// slowSuccessor is a control plane whose VM has yet to boot.
func (f *fleet) slowSuccessor(form layout) machine {
	m := f.blank(controlPlaneRole, form == asNodeBlocks, talostest.NodeOptions{})
	m.PowerOff()

	return m
}

func TestAccidentThreeWorkersAreRemovedAtOnce(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newFleet(t, s, form, 1, 0)
		for range 3 {
			f.machines = append(f.machines, f.blank(workerRole, form == asNodeBlocks, talostest.NodeOptions{RebootTime: time.Second}))
		}

		removed := f.up().machines[1:]
		for _, m := range removed {
			m.OnCall(func(method string) {
				for _, other := range removed {
					if method == "Reset" && other.Node != m.Node && other.Calls("Reset") > 0 {
						assert.True(t, other.InMaintenance(), "two resets overlap")
					}
				}
			})
		}

		f.machines = f.machines[:1]
		f.write()
		f.Apply()
		assert.Equal(t, 3, f.calls("Reset"))
	})
}

func TestAccidentAWorkerIsOffAndAChangeRebootsTheOthers(t *testing.T) {
	for name, provider := range map[string]string{"by Kubernetes": "", "without Kubernetes": `kubernetes_endpoint = "` + offlineEndpoint + `"`} {
		t.Run(name, func(t *testing.T) {
			eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
				f := newFleet(t, s, form, 1, 2)
				f.config, f.provider = "with_cluster_discovery = false", provider
				f.up().timeout = timeoutOfAtLeast(8)

				off, other := f.machines[1], &f.machines[2]
				off.PowerOff()

				other.patch = envPatch("two")
				held := f.fails("apply")
				assert.Regexp(t, `held back[^;]*, as [^;]*`+regexp.QuoteMeta(off.Address())+`[^;]*max_unavailable.*dead_nodes`, held)
				assert.Zero(t, other.Reboots())

				// A label is harmless, and a budget of two has room.
				other.patch = `{ machine = { nodeLabels = { stage = "two" } } }`
				f.write()
				f.Apply()

				other.patch, f.provider, f.timeout = envPatch("two"), provider+"\nmax_unavailable = 2", "2m"
				f.write()
				f.Apply()
				assert.Equal(t, 1, other.Reboots())
			})
		})
	}
}

func TestAccidentTwoControlPlanesGiveWayToSlowOnes(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newHurriedFleet(t, s, asForEach, 3, 0)
		old := slices.Clone(f.machines)
		f.machines[1], f.machines[2] = f.slowSuccessor(asForEach), f.slowSuccessor(asForEach)

		refused := f.fails("apply")
		require.Equal(t, addressesOf(old...), f.EtcdVoters())
		assert.Contains(t, refused, "one control plane in each apply")

		f.machines[1], f.timeout = old[1], "2m"
		f.machines[2].PowerOn()
		f.write()
		f.Apply()
		assert.Equal(t, addressesOf(f.machines...), f.EtcdVoters())
	})
}

// addTwoThatNeverJoin gives what the apply printed.
func (f *fleet) addTwoThatNeverJoin(form layout) (string, error) {
	for range 2 {
		m := f.blank(controlPlaneRole, form == asNodeBlocks, talostest.NodeOptions{})
		m.Inject(talostest.NeverJoins)
		f.machines = append(f.machines, m)
	}

	f.write()
	output, err := f.Stack.Start("apply").Wait()

	return acctest.OneLine(output), err
}

func TestAccidentTwoControlPlanesAreAddedAndNeverJoin(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newHurriedFleet(t, s, form, 1, 0)

		output, err := f.addTwoThatNeverJoin(form)
		require.Error(t, err)

		plan := f.plan()
		for _, m := range f.machines[1:] {
			assert.Contains(t, output, "node "+m.Address()+": still without a vote in etcd")
			assert.True(t, warnsOf(plan, m, "has yet to join etcd"), plan)
		}

		f.edit(func(m *machine) { m.Heal() })
		f.timeout = "2m"
		f.write()
		f.Apply()
		assert.Len(t, f.EtcdVoters(), 3)
		assert.NotContains(t, f.PlanEmpty(), "Warning")
	})
}

func TestAccidentTwoOldControlPlanesAreRemovedAfterTwoNeverJoined(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newHurriedFleet(t, s, form, 3, 0)
		old := slices.Clone(f.machines)
		_, _ = f.addTwoThatNeverJoin(form) // The test above holds its failure.

		f.machines = slices.Delete(f.machines, 1, 3)
		f.fails("apply")
		assert.Equal(t, addressesOf(old...), f.EtcdVoters())
		assert.Zero(t, f.calls("Reset"))
	})
}

func TestAccidentADeadControlPlaneGivesWayToASlowOneWhileTheRestReboot(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		f := newFleet(t, s, form, 3, 0).up()
		f.kill(f.machines[2])

		successor := f.slowSuccessor(form)
		f.machines[2], f.patches = successor, []string{envPatch("two")}

		for _, m := range f.machines[:2] {
			m.OnCall(func(method string) {
				if method == "ApplyConfiguration" {
					assert.Equal(t, addressesOf(f.machines...), f.EtcdVoters(), "the voters at a reboot")
				}
			})
		}

		f.write()
		apply := f.Stack.Start("apply")

		// The VM outlasts any wait that gives up on a join.
		require.Eventually(t, func() bool { return len(f.EtcdMembers()) == 2 }, patience, tick)
		time.Sleep(12 * time.Second)
		successor.PowerOn()

		output, err := apply.Wait()
		require.NoError(t, err, output)
		assert.Equal(t, 3, f.running("ROUND: two"))
	})
}

func TestAccidentAControlPlanesResourceIsRemovedWithoutAReset(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s, asForEach, 2, 1)
		f.edit(func(m *machine) { m.reset = false })
		all := f.up().machines

		f.machines = all[:1]
		plan := f.plan()
		assert.Contains(t, plan, "node "+all[1].Address()+": is no longer managed, but stays an etcd member")
		assert.False(t, warnsOf(plan, all[2], ""), plan)
	})
}

func TestAccidentAChangeRebootsAClusterOfTwo(t *testing.T) {
	eachLayout(t, bothForms, func(t *testing.T, s *acctest.Stack, form layout) {
		const warning = "etcd has no quorum for as long as it is down"

		f := newFleet(t, s, form, 2, 0).up()

		f.patches = []string{envPatch("two")}
		assert.Contains(t, f.plan(), warning)

		f.patches = []string{`{ machine = { nodeLabels = { stage = "two" } } }`}
		assert.NotContains(t, f.plan(), warning)
	})
}
