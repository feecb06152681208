package provider_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/acctest"
	"terraform-provider-talos/talos/talostest"
)

// An accident is a step in which something goes wrong that a rule of package safety is there for. It judges from the
// nodes' side, and the operator then takes its edit back.

// accident picks one that has the word in its name, and that suits the cluster.
func (o *operator) accident(word string) {
	accidents := []struct {
		name string
		run  func() (suits bool)
	}{
		{"a bad change for control planes", func() bool { return o.badChange(controlPlaneRole) }},
		{"a bad change for workers", func() bool { return o.badChange(workerRole) }},
		{"a good change is killed", o.killedChange}, {"a worker is off", o.workerIsOff}, {"two control planes are unwell", o.twoAreUnwell},
		{"a slow join beside reboots", o.slowJoin}, {"two control planes are replaced", o.replaceTwo}, {"the only one is tainted", o.taintTheOnlyOne},
		{"a short timeout", o.timeoutIsShort}, {"two Kubernetes releases at once", o.skipARelease}, {"a small cluster reboots", o.smallClusterReboots},
		{"storage nodes take an image", o.storageRolls},
	}

	before := o.fleetHCL
	before.machines, before.patches = slices.Clone(o.machines), slices.Clone(o.patches)
	o.round++

	for _, i := range o.random.Perm(len(accidents)) {
		if accident := accidents[i]; strings.Contains(accident.name, word) && accident.run() {
			o.t.Logf("step %d was: %s", o.round, accident.name)

			break
		}
	}

	for _, n := range o.started {
		n.OnCall(nil)
		n.Heal()
	}

	require.NoError(o.t, o.Settle())

	// A machine that has joined stays.
	before.machines = append(before.machines, o.machines[len(before.machines):]...)
	before.each = o.each // An upgrade is not taken back.
	o.fleetHCL, o.budget = before, 1
	o.converge()
}

// label is an edit that has nothing to do with any other, and that nothing may refuse.
func (o *operator) label() string {
	label := fmt.Sprintf("unrelated-%d", o.random.Uint32())
	o.patches = append(o.patches, fmt.Sprintf(`{ machine = { nodeLabels = { %s = "true" } } }`, label))

	return label
}

// killOnce ends the provider as soon as a node has the text in its config.
func (o *operator) killOnce(text string) {
	o.t.Log("  the apply is killed")
	o.AsProcess()
	o.writeAll()

	command := o.Stack.Start("apply")
	require.Eventually(o.t, func() bool { return o.running(text) > 0 }, patience, time.Millisecond)
	command.KillProvider()

	_, _ = command.Wait() // It may have finished first.
	require.NoError(o.t, o.Settle())
}

func (o *operator) badChange(role string) bool {
	type harm struct {
		when  func(*talostest.Node, func(string) bool)
		patch string
	}

	bad := pick(o.random, map[string][]harm{
		controlPlaneRole: {
			{(*talostest.Node).APIServerFailsWhen, badAPIServer},
			{(*talostest.Node).ControllerManagerFailsWhen, `{ cluster = { controllerManager = { extraArgs = { harmful = "true" } } } }`},
		},
		workerRole: {
			{(*talostest.Node).KubeletFailsWhen, `{ machine = { kubelet = { extraArgs = { harmful = "true" } } } }`},
			{(*talostest.Node).UnreachableWhen, badSysctl},
		},
	}[role])

	o.edit(func(m *machine) { bad.when(m.Node, harmful) })
	o.patchRole(role, bad.patch)
	o.timeout = timeoutOfAtLeast(5)

	// State cannot tell a silent victim of a killed apply from a worker that is off, and the budget bears that one.
	if o.random.IntN(3) == 0 {
		o.killOnce("harmful")
	} else {
		o.budget = 1 + o.random.IntN(3)
	}

	for range 2 {
		_, applied := o.run()
		require.LessOrEqual(o.t, o.running("harmful"), 1, "a bad change reached a second %s", role)
		require.False(o.t, applied, "an apply was green beside a node that it broke")
		o.label()
	}

	return true
}

func (o *operator) killedChange() bool {
	value := fmt.Sprint("killed-", o.round)
	o.patches = append(o.patches, `{ machine = { sysctls = { "vm.round" = "`+value+`" } } }`)
	o.killOnce(value)
	o.label()
	o.converge()

	return true
}

func (o *operator) workerIsOff() bool {
	workers := o.withRole(workerRole)
	// A rotation needs every node.
	if len(workers) < 2 || o.phase() != "" {
		return false
	}

	off, timeout := workers[0], o.timeout
	other := &o.machines[slices.IndexFunc(o.machines, func(m machine) bool { return m.Node == workers[1].Node })]

	off.PowerOff()
	defer off.PowerOn()

	other.patch, o.timeout = envPatch(fmt.Sprint("beside-", o.round)), timeoutOfAtLeast(5)
	o.run()

	other.patch, o.timeout = fmt.Sprintf(`{ machine = { nodeLabels = { beside = "s%d" } } }`, o.round), timeout
	if workers[1].patch == "" {
		_, applied := o.run()
		require.True(o.t, applied, "a harmless edit was refused")
	}

	return true
}

func (o *operator) twoAreUnwell() bool {
	controlPlanes := o.withRole(controlPlaneRole)
	if len(controlPlanes) != 3 {
		return false
	}

	voting := controlPlanes[0]
	voting.APIServerFailsWhen(harmful)
	require.NoError(o.t, voting.SetConfig(strings.Replace(voting.Config(), "kube-apiserver:", "harmful:", 1)))
	controlPlanes[1].Inject(talostest.UnhealthyEtcd)
	require.NoError(o.t, o.Settle())

	o.machines[slices.IndexFunc(o.machines, func(m machine) bool { return m.Node == voting.Node })].patch = envPatch(fmt.Sprint("unwell-", o.round))
	o.timeout = timeoutOfAtLeast(5)
	o.run()

	return true
}

func (o *operator) slowJoin() bool {
	controlPlanes := o.withRole(controlPlaneRole)
	if len(controlPlanes) > 2 || o.phase() != "" {
		return false
	}

	joiner := o.blank(controlPlaneRole, controlPlanes[0].inBlock, talostest.NodeOptions{Config: controlPlanes[0].Config(), JoinTime: 8 * time.Second})
	o.machines = append(o.machines, joiner)
	o.patchRole(controlPlaneRole, envPatch(fmt.Sprint("join-", o.round)))
	require.Eventually(o.t, joiner.HasEtcdData, patience, tick)

	for _, m := range o.withRole(controlPlaneRole) {
		m.OnCall(func(method string) {
			if method == "ApplyConfiguration" && !slices.Contains(o.EtcdVoters(), joiner.Address()) {
				assert.Fail(o.t, map[bool]string{true: "a learner was rebooted", false: "a voter was rebooted before the new one voted"}[m.Node == joiner.Node])
			}
		})
	}

	// With fewer, the CLI may not start the new one's resource in time for the others to hear of it.
	o.writeAll()
	o.Apply("-parallelism=10")

	return true
}

func (o *operator) replaceTwo() bool {
	controlPlanes := o.withRole(controlPlaneRole)
	if len(controlPlanes) != 3 || controlPlanes[1].inBlock || controlPlanes[2].inBlock || o.resources != "" {
		return false
	}

	o.writeAll()
	_, err := o.Stack.Start("plan", "-replace="+o.instance(controlPlanes[1]), "-replace="+o.instance(controlPlanes[2])).Wait()
	require.Error(o.t, err, "a plan may leave one voter of three")

	return true
}

// taintTheOnlyOne hides the replacement from the plan, which without a refresh cannot tell it from a new resource.
func (o *operator) taintTheOnlyOne() bool {
	controlPlanes := o.withRole(controlPlaneRole)
	if len(controlPlanes) != 1 || controlPlanes[0].inBlock || o.resources != "" {
		return false
	}

	o.ResetCounters()
	o.Run("taint", o.instance(controlPlanes[0]))
	_, _ = o.Stack.Start("apply", "-refresh=false").Wait()
	require.Zero(o.t, controlPlanes[0].Calls("Reset"), "etcd's last copy was wiped")
	o.Run("untaint", o.instance(controlPlanes[0]))

	return true
}

func (o *operator) timeoutIsShort() bool {
	// Taking an earlier patch away may need a reboot, after which the watch is shorter.
	if slices.ContainsFunc(o.withRole(controlPlaneRole), func(m machine) bool { return m.patch != "" }) {
		return false
	}

	o.patchRole(controlPlaneRole, `{ cluster = { apiServer = { extraArgs = { unwatched = "true" } } } }`)
	o.timeout = "2400ms"
	o.run()
	require.Zero(o.t, o.running("unwatched"), "a change was sent with no time to watch it")

	return true
}

func (o *operator) skipARelease() bool {
	o.kubernetes = "1.36.1"
	planned, _ := o.run()
	require.False(o.t, planned, "Kubernetes skips a release")

	return true
}

func (o *operator) storageRolls() bool {
	workers := o.withRole(workerRole)
	if len(workers) < 2 || o.phase() != "" || o.store != nil {
		return false
	}

	guards := o.guards
	o.store = newStore(o.fleet, workers...).watch("Reboot")
	o.guards, o.budget, o.store.slowness = storagePool+storageGate, 3, 6*time.Second

	o.talos, o.each = "", stockImage(fmt.Sprint("v1.13.", 9+o.round))
	o.converge()
	o.store.healing.Wait()
	o.guards = guards

	return true
}

func (o *operator) smallClusterReboots() bool {
	if len(o.withRole(controlPlaneRole)) > 2 {
		return false
	}

	o.patchRole(controlPlaneRole, envPatch(fmt.Sprint("small-", o.round)))
	o.writeAll()
	require.Contains(o.t, acctest.OneLine(o.Plan()), "for as long as it is", "an outage was not announced")

	return true
}
