package provider_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"terraform-provider-talos/internal/testcli"
	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

var (
	sequences = flag.Uint64("sequences", 2, "how many random sequences of edits to run")
	firstSeed = flag.Uint64("first-seed", 1, "the seed of the first sequence")
	stepKinds = flag.String("steps", "mixed", "edits, a word from the name of an accident, or mixed for one accident in four steps")
)

const stepsInASequence = 6

// guardsThatHoldNothing must get in the way of no edit on a healthy cluster.
const guardsThatHoldNothing = `pool {
node_selector = "kubernetes.io/os=linux"
}
gate {
api_version = "v1"
kind = "Namespace"
expression = "object.status.phase == 'Active'"
stable_for = "100ms"
}`

// TestRandomEdits has an operator edit a cluster at random, with faults, kills and retries, each on a fresh runner,
// and judges from the nodes' side.
// A seed fixes the edits and the faults, but not the order in which the CLI works.
func TestRandomEdits(t *testing.T) {
	t.Parallel()

	for seed := *firstSeed; seed < *firstSeed+*sequences; seed++ {
		t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
			t.Parallel()

			o := newOperator(t, seed)
			for range stepsInASequence {
				switch {
				case *stepKinds == "edits", *stepKinds == "mixed" && o.random.IntN(4) != 0:
					o.step()
				case *stepKinds == "mixed":
					o.accident("")
				default:
					o.accident(*stepKinds)
				}
			}
		})
	}
}

// operator is one sequence.
type operator struct {
	*fleet

	random *rand.Rand
	// secrets are those of the first control plane config.
	secrets  map[string]any
	forwards map[*talostest.Node]string
	dead     []machine
	round    int
	budget   int    // max_unavailable
	rotated  bool   // a rotation has begun
	talos    string // the image argument of every node's talos_upgrade, while there is one
	guards   string // the provider's pools and gates
	store    *store

	// These last for one step. What is replaced may be wiped although it stays, and a stranger never.
	replaced, stranger *talostest.Node
	arguments          []string
	harmless           bool
	// wayOut is what the operator does when the plan refuses the edit. Without one, the edit is taken back.
	wayOut func()
}

func newOperator(t *testing.T, seed uint64) *operator {
	t.Helper()

	random, clis := rand.New(rand.NewPCG(seed, 0)), testcli.Names()
	s := acctest.New(t, clis[seed%uint64(len(clis))])
	form := pick(random, []layout{asNodeBlocks, asForEach, asForEach, asCount})
	o := &operator{fleet: newFleet(t, s, form, pick(random, []int{1, 3, 3}), 1+random.IntN(3)), budget: 1, random: random, forwards: map[*talostest.Node]string{}}

	o.timeout = "15s"
	if random.IntN(5) == 0 {
		o.resources = "lifecycle {\ncreate_before_destroy = true\n}"
	}

	if random.IntN(3) == 0 {
		o.guards = guardsThatHoldNothing
	}

	o.edit(func(m *machine) { m.fromVM = random.IntN(3) == 0 })
	t.Logf("%s, %s, %d control planes, %q, guards: %t", s.CLI, form, len(o.withRole(controlPlaneRole)), o.resources, o.guards != "")
	o.converge()
	o.secrets = secretsIn(t, o.machines[0].Config())

	return o
}

func pick[T any](random *rand.Rand, items []T) T { return items[random.IntN(len(items))] }

func (o *operator) step() {
	before, talos := o.fleetHCL, o.talos
	before.machines, before.patches = slices.Clone(o.machines), slices.Clone(o.patches)
	o.replaced, o.stranger, o.arguments, o.wayOut, o.harmless = nil, nil, nil, nil, false

	o.makeEdit()

	if o.random.IntN(4) == 0 {
		o.t.Log("  and the addresses of the VMs are unknown")
		o.edit(func(m *machine) { m.revision++ })
	}

	heal := o.injectFault(before)
	planned, applied := o.run(o.arguments...)

	heal()
	require.NoError(o.t, o.Settle())

	require.True(o.t, applied || !o.harmless, "a harmless edit was refused")

	o.replaced = nil
	if planned && !applied {
		o.label()
		planned, applied = o.run()
	}

	switch {
	case applied:
		return
	case o.wayOut != nil:
		o.t.Log("  takes the way out")
		o.wayOut()

		_, applied = o.run()
		if applied {
			return
		}
	case planned:
		o.converge()

		return
	}

	o.t.Log("  takes the edit back")
	o.fleetHCL, o.talos = before, talos
	o.converge()
}

// converge must end green. It may retry, since the timeouts are short and the machine may be busy.
func (o *operator) converge() {
	o.t.Helper()

	for range 3 {
		if _, applied := o.run(); applied {
			return
		}
	}

	require.FailNow(o.t, "the operator is stuck")
}

// injectFault harms a control plane only where it is one of three that all stay or go, so that quorum is the provider's to keep.
func (o *operator) injectFault(before fleetHCL) (heal func()) {
	m := pick(o.random, before.machines)
	fault := pick(o.random, []talostest.Fault{"powered off", talostest.DropApplyReply, talostest.NeverReturns, talostest.UnhealthyEtcd})
	added := slices.ContainsFunc(o.machines, func(now machine) bool {
		return !slices.ContainsFunc(before.machines, func(earlier machine) bool { return earlier.Node == now.Node })
	})

	if o.random.IntN(4) != 0 || !o.mayHarm(m, before) || m.role == controlPlaneRole && (len(o.EtcdMembers()) != 3 || added) {
		return func() {}
	}

	o.t.Logf("  while %s: %s", m.Address(), fault)

	// A node that is off cannot take a label either.
	o.harmless = o.harmless && fault != "powered off"

	if fault == "powered off" {
		m.PowerOff()

		return m.PowerOn
	}

	m.Inject(fault)

	return m.Heal
}

// run plans and applies once, and judges what the nodes went through.
func (o *operator) run(arguments ...string) (planned, applied bool) {
	o.t.Helper()

	o.writeAll()
	o.ResetCounters()

	configured := map[*talostest.Node]bool{}
	for _, n := range o.started {
		configured[n] = n.Config() != ""
	}

	parallelism := pick(o.random, []string{"-parallelism=1", "-parallelism=3", "-parallelism=10"})
	plan, err := o.Stack.Start("plan", append(arguments, parallelism, "-out=saved")...).Wait()
	output := plan

	planned = err == nil
	if planned {
		output, err = o.Stack.Start("apply", parallelism, "saved").Wait()
	}

	if _, problem, failed := strings.Cut(output, "Error: "); failed {
		o.t.Logf("  planned: %t, %s: %.300s", planned, parallelism, acctest.OneLine(problem))
	}

	// The CLI itself stops a reset that the plan could not announce, in the words that it has for a provider's bug.
	problems := acctest.OneLine(output)
	require.Equal(o.t, strings.Count(problems, "invalid new value for .displaced_node"), strings.Count(problems, "bug in the provider"), output)

	for _, defect := range []string{"Plugin did not respond", "Error: Cycle"} {
		require.NotContains(o.t, problems, defect)
	}

	require.NoError(o.t, o.Settle())
	o.judge(acctest.OneLine(plan), configured)

	if err == nil {
		o.judgeGreen()
	}

	return planned, err == nil
}

func (o *operator) judge(plan string, configured map[*talostest.Node]bool) {
	o.t.Helper()

	for _, n := range o.started {
		stays := slices.ContainsFunc(o.machines, func(m machine) bool { return m.Node == n })

		switch {
		case n.Calls("Reset") > 0:
			require.False(o.t, stays && n != o.replaced || n == o.stranger, "a kept machine was wiped: %s", n.Address())

			// The CLIs announce a replacement themselves, and drop the provider's warning.
			if n != o.replaced {
				require.True(o.t, warnsOfAddress(plan, o.names(n), "(will|may) be reset"), "a wipe was not announced: %s", plan)
			}
		case n.Reboots() > 0 && configured[n]:
			unnamed := regexp.MustCompile(`known only after apply:? (will|may) reboot`).MatchString(plan)
			require.True(o.t, unnamed || warnsOfAddress(plan, o.names(n), "(will|may) reboot"), "a reboot was not announced: %s", plan)
		}

		if stays && o.secrets != nil && strings.Contains(n.Config(), "type: controlplane") {
			require.Equal(o.t, o.lasting(o.secrets), o.lasting(secretsIn(o.t, n.Config())))
		}
	}

	require.LessOrEqual(o.t, o.MaxControlPlanesDown(), 1, "a second control plane was down")
	require.LessOrEqual(o.t, o.MaxWorkersDisrupted(), o.budget+o.deadWorkers(), "more workers were down than allowed")

	if o.secrets != nil {
		require.Equal(o.t, 1, o.EtcdClusters())
		require.Equal(o.t, o.lasting(o.secrets), o.lasting(secretsIn(o.t, o.Attr(genConfig, "control_plane_config"))))
	}
}

func (o *operator) judgeGreen() {
	o.t.Helper()
	o.PlanEmpty()
	o.judgeDead()
	o.judgeRotation()

	for _, m := range o.machines {
		require.NotEmpty(o.t, m.Config(), "a kept machine has no config: %s", m.Address())
	}

	require.Subset(o.t, addressesOf(o.withRole(controlPlaneRole)...), o.EtcdMembers(), "a removed control plane stayed in etcd")
}
