package safety_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"terraform-provider-talos/talos/internal/safety"
)

var (
	reboot  = safety.Effect{Paths: []string{"(reboot)"}, Reboots: true}
	reset   = safety.Effect{Leaves: true}
	sysctl  = safety.Effect{Paths: []string{"machine.sysctls.x"}}
	apiFlag = safety.Effect{Paths: []string{"cluster.apiServer.extraArgs.x"}}

	voter    = safety.Node{ControlPlane: true, Seat: safety.Voter}
	learner  = down(safety.Node{ControlPlane: true, Seat: safety.Learner}, safety.Etcd)
	unjoined = down(safety.Node{ControlPlane: true}, safety.Etcd)
	worker   = safety.Node{}
)

func down(n safety.Node, part safety.Part) safety.Node {
	n.Faults[part] = "down"
	return n
}

func named(n safety.Node) safety.Node       { n.Named = true; return n }
func dead(n safety.Node) safety.Node        { n.Dead = true; return down(n, safety.Talos) }
func leaving(n safety.Node) safety.Node     { n.Leaving = true; return n }
func busy(n safety.Node) safety.Node        { n.Busy = true; return n }
func settling(n safety.Node) safety.Node    { n.Settling = true; return n }
func unconfirmed(n safety.Node) safety.Node { n.Unconfirmed = true; return n }

// running is a cluster with quorum and a CNI, whose nodes are called n1, n2 and so on.
func running(others ...safety.Node) safety.Facts {
	for i := range others {
		others[i].Machine = safety.Machine{Hostname: fmt.Sprint("n", i+1), Addresses: []string{fmt.Sprint("127.0.0.", i+1)}}
	}
	return safety.Facts{Others: others, Etcd: safety.Quorum, Networked: true, MaxUnavailable: 1}
}

func edited(f safety.Facts, edit func(*safety.Facts)) safety.Facts {
	edit(&f)
	return f
}

func withBudget(budget int, tried bool, others ...safety.Node) safety.Facts {
	return edited(running(others...), func(f *safety.Facts) {
		if f.MaxUnavailable = budget; tried {
			f.Tried = reboot.Paths
		}
	})
}

const storage = "role=storage"

func outside(n safety.Node) safety.Node { n.Unselected = []string{storage}; return n }
func drained(n safety.Node) safety.Node { n.Drained = true; return n }

// pooled has room for three workers, and for one node of the pool.
func pooled(others ...safety.Node) safety.Facts {
	return edited(withBudget(3, true, others...), func(f *safety.Facts) { f.Pools = []safety.Pool{{Selector: storage, MaxUnavailable: 1}} })
}

func gated(gate safety.Gate, others ...safety.Node) safety.Facts {
	gate.Name, gate.Selector = "the gate", storage
	return edited(withBudget(3, true, others...), func(f *safety.Facts) { f.Gates, f.Timeout = []safety.Gate{gate}, 600 })
}

func TestMayDisrupt(t *testing.T) {
	var (
		noQuorum   = func(f *safety.Facts) { f.Etcd = safety.NoQuorum }
		notStarted = func(f *safety.Facts) { f.Etcd, f.Networked = safety.NotStarted, false }
		overdue    = func(f *safety.Facts) { f.JoinsOverdue = true }
		promoting  = func(f *safety.Facts) { f.JoinsWillEnd = true }
		shrunk     = func(f *safety.Facts) { f.Shrunk = true }
		wanted     = func(f *safety.Facts) { f.Wanted = true }
		shut       = safety.Gate{Shut: "it is ill"}
	)

	for _, test := range []struct {
		name   string
		node   safety.Node
		effect safety.Effect
		facts  safety.Facts
		step   safety.Step
		reason string
	}{
		{"a harmless change in a broken cluster", voter, safety.Effect{}, running(down(voter, safety.Talos), down(voter, safety.Talos)), safety.Go, ""},
		{"three healthy voters", voter, reboot, running(voter, voter), safety.Go, ""},

		{"a silent peer", voter, reboot, running(voter, down(voter, safety.Talos)), safety.Wait, "n2 (127.0.0.2) is down, and etcd would lose quorum"},
		{"one of five down", voter, reboot, running(voter, voter, voter, down(voter, safety.Etcd)), safety.Wait, "must stay up"},
		{"one of five dead", voter, reboot, running(voter, voter, voter, dead(voter)), safety.Go, ""},
		{"one of three dead", voter, reboot, running(voter, dead(voter)), safety.Wait, "would lose quorum"},
		{"a peer's API server", voter, apiFlag, running(voter, down(voter, safety.APIServer)), safety.Wait, "must stay up"},
		{"a peer's controller manager", voter, sysctl, running(voter, down(voter, safety.ControllerManager)), safety.Wait, "must stay up"},
		{"a peer's scheduler", voter, reset, running(voter, down(voter, safety.Scheduler)), safety.Wait, "must stay up"},
		{"a peer's scheduler, when both go", voter, reset, running(voter, leaving(down(voter, safety.Scheduler))), safety.Go, ""},
		{"a peer that has just started", voter, reboot, running(voter, settling(voter)), safety.Wait, "yet to stay up"},
		{"a peer that is not Ready", voter, reboot, running(voter, down(voter, safety.Readiness)), safety.Wait, "must stay up"},
		{"no CNI yet", down(voter, safety.Readiness), reboot, edited(running(voter, down(voter, safety.Readiness)), func(f *safety.Facts) { f.Networked = false }), safety.Go, ""},

		{"a repair beside a broken peer", down(voter, safety.APIServer), reboot, running(voter, down(voter, safety.APIServer)), safety.Go, ""},
		{"a repair of pods beside a silent peer", down(voter, safety.APIServer), apiFlag, running(voter, down(voter, safety.Talos)), safety.Go, ""},
		{"a repair whose vote is needed", down(voter, safety.APIServer), reboot, running(voter, down(voter, safety.Talos)), safety.Wait, "would lose quorum"},
		{"a repair without quorum", down(voter, safety.Etcd), reboot, edited(running(down(voter, safety.Etcd), down(voter, safety.Talos)), noQuorum), safety.Go, ""},
		{"before bootstrap", unjoined, reboot, edited(running(named(down(unjoined, safety.Talos))), notStarted), safety.Go, ""},

		{"a named node that has yet to vote", voter, apiFlag, running(voter, voter, named(unjoined)), safety.Wait, "until control plane n3 (127.0.0.3) votes"},
		{"one that the HCL lacks", voter, apiFlag, running(voter, voter, unjoined), safety.Go, ""},
		{"one that is dead", voter, apiFlag, running(voter, voter, dead(named(unjoined))), safety.Go, ""},
		{"a learner beside it", voter, reboot, running(voter, voter, learner), safety.Wait, "learner n3"},
		{"a plan that sees it being promoted", voter, reboot, edited(running(voter, voter, learner), promoting), safety.Go, ""},
		{"a repair beside a joiner", down(voter, safety.APIServer), reboot, running(voter, voter, named(unjoined)), safety.Wait, "votes in etcd"},
		{"the same, overdue", down(voter, safety.APIServer), reboot, edited(running(voter, voter, named(unjoined)), overdue), safety.Go, ""},
		{"a reset before the successor votes", down(voter, safety.APIServer), reset, edited(running(voter, voter, named(unjoined)), overdue), safety.Wait, "votes in etcd"},
		{"a broken member makes way", down(voter, safety.Etcd), reset, running(voter, voter, named(unjoined)), safety.Go, ""},
		{"two voters that were three", voter, reboot, edited(running(voter), shrunk), safety.Wait, "third voter"},
		{"on the way from three to one", voter, reset, edited(running(voter), shrunk), safety.Go, ""},
		{"two voters", voter, reboot, running(voter), safety.Go, "only two etcd members"},
		{"one voter", voter, reboot, running(), safety.Go, "the only etcd member"},

		{"a learner's reboot", learner, reboot, edited(running(voter), overdue), safety.Wait, "would keep it one"},
		{"a plan that sees its promotion", learner, reboot, edited(running(voter), promoting), safety.Go, ""},
		{"a learner's sysctl", learner, sysctl, running(voter), safety.Go, ""},
		{"a joiner's reboot", unjoined, reboot, running(voter), safety.Wait, "about to join"},
		{"one that never joins", unjoined, reboot, edited(running(voter), overdue), safety.Go, ""},

		{"a reset that leaves no majority", voter, reset, running(voter, leaving(down(voter, safety.Etcd))), safety.Wait, "would lose quorum"},
		{"the last copy of a wanted cluster", voter, reset, edited(running(), wanted), safety.Refuse, "last copy"},
		{"the last copy in a destroy", voter, reset, running(), safety.Go, ""},
		{"a reset that strands a member", down(voter, safety.Etcd), reset, edited(running(down(voter, safety.Etcd)), noQuorum), safety.Wait, "unable to leave"},
		{"the same, when both go", down(voter, safety.Etcd), reset, edited(running(leaving(down(voter, safety.Etcd))), noQuorum), safety.Go, ""},

		{"a worker that is off", worker, reboot, running(worker, down(worker, safety.Talos)), safety.Wait, "n2 (127.0.0.2) is down, and max_unavailable = 1"},
		{"a reset beside it", worker, reset, running(down(worker, safety.Readiness)), safety.Wait, "max_unavailable"},
		{"a worker that is dead", worker, reboot, running(dead(worker)), safety.Go, ""},
		{"a worker's repair", down(worker, safety.Kubelet), reboot, running(down(worker, safety.Talos)), safety.Go, ""},
		{"room for one more", worker, reboot, withBudget(2, false, down(worker, safety.Talos)), safety.Go, ""},
		{"that room is taken", worker, reboot, withBudget(2, true, down(worker, safety.Talos), busy(worker)), safety.Queue, "n2"},
		{"a busy worker counts once", worker, reboot, withBudget(2, true, busy(down(worker, safety.Talos))), safety.Go, ""},
		{"an untried change", worker, reboot, withBudget(3, false, busy(worker)), safety.Queue, "one worker first"},
		{"resets need no trial", worker, reset, withBudget(3, false, busy(worker)), safety.Go, ""},
		{"an untried change beside its victim", worker, reboot, withBudget(3, false, unconfirmed(down(worker, safety.Talos))), safety.Wait, "may harm"},
		{"a victim that is back", worker, reboot, withBudget(3, false, unconfirmed(worker)), safety.Go, ""},

		{"a worker that a killed apply left drained", worker, reboot, running(drained(worker)), safety.Wait, "kubectl uncordon n1"},
		{"that worker itself", drained(worker), reboot, running(worker), safety.Go, ""},

		{"a pool with a node in its turn", worker, reboot, pooled(busy(worker)), safety.Queue, "n1"},
		{"a node outside that pool", outside(worker), reboot, pooled(busy(worker)), safety.Go, ""},
		{"a busy node outside the pool", worker, reboot, pooled(outside(busy(worker))), safety.Go, ""},
		{"a pool with a node down", worker, reset, pooled(down(worker, safety.Talos)), safety.Wait, `max_unavailable = 1 of pool "role=storage"`},
		{"a pool with a dead node", worker, reboot, pooled(dead(worker)), safety.Go, ""},
		{"a repair in that pool", down(worker, safety.Kubelet), reboot, pooled(down(worker, safety.Talos)), safety.Go, ""},
		{"a pool's control plane is down", worker, reboot, pooled(down(voter, safety.Talos)), safety.Wait, "of pool"},
		{"a control plane outside it is down", worker, reboot, pooled(outside(down(voter, safety.Talos))), safety.Go, ""},
		{"a control plane behind its pool's worker", voter, reboot, pooled(voter, voter, busy(worker)), safety.Queue, "n3"},
		{"a control plane outside the pool", outside(voter), reboot, pooled(voter, voter, down(worker, safety.Talos)), safety.Go, ""},

		{"an open gate", worker, reboot, gated(safety.Gate{StableFor: 60}), safety.Go, ""},
		{"a shut gate", worker, sysctl, gated(shut), safety.Wait, "held back, as the gate is shut: it is ill"},
		{"a control plane at a shut gate", voter, reset, gated(shut, voter, voter), safety.Wait, "is shut"},
		{"a harmless change at a shut gate", worker, safety.Effect{}, gated(shut), safety.Go, ""},
		{"a node that the gate does not guard", outside(worker), reboot, gated(shut), safety.Go, ""},
		{"a node that is down, at a shut gate", down(worker, safety.Readiness), reboot, gated(shut), safety.Go, ""},
		{"a gate that has just opened", worker, reboot, gated(safety.Gate{Settling: true, StableFor: 60}), safety.Wait, "yet to hold for 60s"},
		{"a gate that another's turn has shut", worker, reboot, gated(shut, busy(worker)), safety.Queue, "n1"},
		{"an unguarded node's turn is not why", worker, reboot, gated(shut, outside(busy(worker))), safety.Wait, "is shut"},
		{"a timeout shorter than stable_for", worker, reboot, gated(safety.Gate{StableFor: 900}), safety.Refuse, "must hold for 900s"},
		{"the same, for an unguarded node", outside(worker), reboot, gated(safety.Gate{StableFor: 900}), safety.Go, ""},
		{"a selector that matches nothing", worker, reboot, edited(running(), func(f *safety.Facts) { f.UnusedSelectors = []string{storage} }), safety.Go, "matches no Node"},

		{"a timeout shorter than the watch", worker, sysctl, edited(running(), func(f *safety.Facts) { f.Watch, f.Timeout = 45, 30 }), safety.Refuse, "45s"},
		{"a timeout longer than the watch", worker, sysctl, edited(running(), func(f *safety.Facts) { f.Watch, f.Timeout = 45, 60 }), safety.Go, ""},
	} {
		verdict := safety.MayDisrupt(test.node, test.effect, test.facts)
		assert.Equal(t, test.step, verdict.Step, test.name)
		assert.Contains(t, verdict.Reason, test.reason, test.name)
		assert.Equal(t, test.reason == "", verdict.Reason == "", test.name)
		assert.True(t, verdict.Fix != "" || verdict.Step <= safety.Queue, "%s names no way out", test.name)
	}
}

func TestConfirm(t *testing.T) {
	for name, test := range map[string]struct {
		node  safety.Node
		facts safety.Facts
		step  safety.Step
	}{
		"a healthy voter":                 {voter, running(down(voter, safety.Talos)), safety.Go},
		"its API server is down":          {down(voter, safety.APIServer), running(), safety.Wait},
		"its pods have just started":      {settling(voter), running(), safety.Wait},
		"it has not joined":               {unjoined, running(voter), safety.Wait},
		"it is a learner":                 {learner, running(voter), safety.Wait},
		"there is no cluster to join":     {unjoined, safety.Facts{}, safety.Go},
		"a member that leaves blocks it":  {unjoined, running(voter, voter, leaving(down(voter, safety.Etcd))), safety.Go},
		"a worker without a kubelet":      {down(worker, safety.Kubelet), running(), safety.Wait},
		"the same, before bootstrap":      {down(worker, safety.Kubelet), safety.Facts{}, safety.Go},
		"a worker that is not Ready":      {down(worker, safety.Readiness), running(), safety.Wait},
		"the same, before there is a CNI": {down(worker, safety.Readiness), safety.Facts{Etcd: safety.Quorum}, safety.Go},
	} {
		assert.Equal(t, test.step, safety.Confirm(test.node, test.facts).Step, name)
	}
}

func TestOnlyListedPathsAreHarmless(t *testing.T) {
	type does struct{ disrupts, risksMachine, restartsKubernetes bool }

	for path, want := range map[string]does{
		`machine.nodeLabels["a/b"]`:               {},
		"machine.install.image":                   {},
		"cluster.inlineManifests[0].contents":     {},
		"KubeNodeConfig.labels.a":                 {},
		"machine.nodeTaints.a":                    {true, false, false},
		"machine.sysctls.vm":                      {true, true, false},
		"NetworkRuleConfig[apid].ingress":         {true, true, false},
		"cluster.controllerManager.extraArgs.v":   {true, false, true},
		"KubeletConfig.image":                     {true, false, true},
		"machine.network.interfaces[0].mtu":       {true, true, true},
		"machine.installer":                       {true, true, true},
		"KubeSpanConfig.enabled":                  {true, true, true},
		"AKindOfTomorrow.machine.nodeLabels.name": {true, true, true},
	} {
		effect := safety.ConfigEffect([]string{"machine.nodeLabels.beside", path}, true, false)
		assert.Equal(t, want, does{effect.Disrupts(), effect.RisksMachine(), effect.RestartsKubernetes()}, path)
	}

	assert.False(t, safety.ConfigEffect([]string{"cluster.apiServer.image"}, false, false).Disrupts(), "a worker has no API server")
	assert.True(t, safety.ConfigEffect([]string{"machine.nodeLabels.a"}, false, true).Disrupts(), "a reboot is never harmless")
}

func TestMayShrink(t *testing.T) {
	for sizes, want := range map[[3]int]bool{
		{3, 2, 3}: true, {3, 1, 3}: false, {3, 1, 2}: false, {3, 1, 1}: true, {5, 3, 5}: true, {5, 2, 5}: false, {2, 1, 2}: true, {1, 1, 2}: true,
	} {
		assert.Equal(t, want, safety.MayShrink(sizes[0], sizes[1], sizes[2]), "members, remaining, wanted: %v", sizes)
	}
}

func TestSameMachine(t *testing.T) {
	here, there := []string{"127.0.0.1"}, []string{"127.0.0.2"}

	for name, test := range map[string]struct {
		a, b safety.Machine
		want safety.Answer
	}{
		"one ID at two addresses": {safety.Machine{NodeID: "a", Addresses: here}, safety.Machine{NodeID: "a", Addresses: there}, safety.Yes},
		"two IDs at one address":  {safety.Machine{NodeID: "a", Addresses: here}, safety.Machine{NodeID: "b", Addresses: here}, safety.No},
		"an address alone":        {safety.Machine{NodeID: "a", Addresses: here}, safety.Machine{Addresses: here}, safety.Maybe},
		"a name alone":            {safety.Machine{Hostname: "n", Addresses: here}, safety.Machine{Hostname: "n", Addresses: there}, safety.Maybe},
		"nothing in common":       {safety.Machine{Addresses: here}, safety.Machine{Addresses: there}, safety.No},
		"nothing known":           {safety.Machine{}, safety.Machine{}, safety.No},
	} {
		assert.Equal(t, test.want, safety.SameMachine(test.a, test.b), name)
		assert.Equal(t, test.want, safety.SameMachine(test.b, test.a), name)
	}
}
