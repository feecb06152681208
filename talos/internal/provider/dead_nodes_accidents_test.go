package provider_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

// replaceAtItsAddress puts a blank machine in the place of one of the fleet's.
func (f *fleet) replaceAtItsAddress(i int, options talostest.NodeOptions) {
	f.machines[i].Node = f.machines[i].Replace(options)
	f.started = append(f.started, f.machines[i].Node)
}

// snapshotHere takes a snapshot, and gives the argument that restores it.
func (f *fleet) snapshotHere() (recoverFrom string) {
	path := filepath.Join(f.Dir, "etcd.snapshot")

	f.more = resourceOn("talos_etcd_snapshot", f.machines[0].Node, pathArgument(path),
		"talos_config = talos_gen_config.this.talos_config", "depends_on = [talos_bootstrap.this]")
	f.up()
	f.more = ""

	return "recover_from = " + acctest.Quote(path)
}

// overrideBootstrap gives the fleet's talos_bootstrap more arguments.
func (f *fleet) overrideBootstrap(arguments string) {
	f.Write("bootstrap_override.tf", "resource \"talos_bootstrap\" \"this\" {\n"+arguments+"\n}\n")
}

func TestAccidentTheMemberOfASuccessorAtTheSameAddressStays(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s.OnFreshRunners(), asForEach, 3, 0).up()
		f.replaceAtItsAddress(2, talostest.NodeOptions{DataDelay: 3 * time.Second})

		successor := f.machines[2]
		f.listDead(successor, machine{address: f.ReserveAddress()})

		// A silent address slows each look at etcd, so that one falls between the successor's member and its data.
		for _, m := range f.machines[:2] {
			m.OnCall(func(method string) {
				for range 300 {
					if method != "EtcdMemberList" || successor.Reboots() == 0 || len(f.EtcdMembers()) == 3 {
						return
					}

					time.Sleep(10 * time.Millisecond)
				}
			})
		}

		f.up()
		f.listDead()
		f.write()
		f.assertOnlyItsMachines()
	})
}

func TestAccidentAControlPlaneThatWasWipedByHandJoinsOnceItIsListed(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s.OnFreshRunners(), asForEach, 3, 0).up()
		wiped := f.machines[2]

		wiped.Wipe()
		f.timeout = timeoutOfAtLeast(8)
		assert.Contains(t, f.fails("apply"), "still without a vote in etcd")

		f.timeout = "2m"
		assert.Contains(t, f.plan(), fmt.Sprintf("add %q to the provider's dead_nodes", wiped.Address()))

		// Of two ways to it, the slower is cancelled in the middle of its questions.
		wiped.OnCall(func(method string) {
			if method == "List" {
				time.Sleep(50 * time.Millisecond)
			}
		})

		f.listDead(wiped)
		f.up()
		f.listDead()
		f.write()
		f.assertOnlyItsMachines()
	})
}

func TestAccidentARestoreOnTheSameMachinesDeletesTheirOldNodes(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s.OnFreshRunners(), asForEach, 1, 2).up()
		f.overrideBootstrap(f.snapshotHere())

		f.machines[0].Wipe()
		f.machines[1].Wipe()
		f.up("-replace=" + bootstrap)
		f.assertOnlyItsMachines()
	})
}

func TestAccidentARestoreWaitsForAVIP(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s.OnFreshRunners(), asForEach, 0, 0)
		f.Network = talostest.NewNetwork(t, talostest.SlowVIP(7*time.Second))
		f.endpoint = f.KubernetesEndpoint()
		f.machines = []machine{f.blank(controlPlaneRole, false, talostest.NodeOptions{})}
		f.up().overrideBootstrap(f.snapshotHere())

		dead := f.machines[0]
		dead.Wipe()
		f.kill(dead)

		f.machines[0] = f.blank(controlPlaneRole, false, talostest.NodeOptions{})
		f.write()
		assert.NotContains(t, acctest.OneLine(f.Apply("-replace="+bootstrap)), "may remain")
		require.NoError(t, f.Settle())
		assert.Equal(t, addressesOf(f.machines...), nodeObjects(t, f.Network))

		again := acctest.OneLine(f.Apply("-replace=" + bootstrap))
		assert.Contains(t, again, "If an earlier apply restored it")
		assert.NotContains(t, again, "wipe")
	})
}

func TestAccidentAControlPlaneThatNeverJoinedLeavesNoNode(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s.OnFreshRunners(), asForEach, 2, 0)
		f.machines[1].Inject(talostest.NeverJoins)
		f.up()
		require.Len(t, nodeObjects(t, f.Network), 2)

		f.machines = f.machines[:1]
		f.up().assertOnlyItsMachines()
	})
}

func TestAccidentHealthPassesAfterAWorkerIsReplacedAtItsAddress(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
		f := newFleet(t, s.OnFreshRunners(), asForEach, 1, 1).up()
		health := func(step int) string {
			return resourceOn("talos_health", f.machines[0].Node, "talos_config = talos_gen_config.this.talos_config",
				fmt.Sprintf("triggers = { step = %d }", step), "depends_on = [talos_apply_config.worker]", timeoutsHCL("30s", "create", "update"))
		}

		f.replaceAtItsAddress(1, talostest.NodeOptions{})
		f.listDead(f.machines[1])
		f.more = health(1)
		f.up()

		f.listDead()
		f.more = health(2)
		f.up().assertOnlyItsMachines()
	})
}

func TestAccidentTheDestroyOfADeadNodeFindsItsClusterOnAFreshRunner(t *testing.T) {
	for _, argument := range []string{"node", "endpoint"} {
		t.Run(argument, func(t *testing.T) {
			acctest.EachCLI(t, func(t *testing.T, s *acctest.Stack) {
				f := newFleet(t, s.OnFreshRunners(), asForEach, 3, 0)
				apply := func() string {
					f.write()
					f.Write("main.tf", strings.ReplaceAll(f.Read("main.tf"), "node = each.value.address", argument+" = each.value.address"))

					return acctest.OneLine(f.Apply())
				}

				apply()
				require.NoError(t, f.Settle())
				require.Equal(t, f.machines[2].Address(), f.Attr(f.instance(f.machines[2]), argument))

				f.kill(f.machines[2])
				f.machines = f.machines[:2]
				assert.NotContains(t, apply(), "nothing was removed")
				f.assertOnlyItsMachines()
			})
		})
	}
}
