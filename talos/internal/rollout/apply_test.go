package rollout_test

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/talostest"
)

// eachTalos runs a test on a release of each generation of the API, with a Kubernetes that it supports.
func eachTalos(t *testing.T, test func(*testing.T, *fixture)) {
	t.Helper()
	t.Parallel()

	for _, version := range []string{"v1.2.3", "v1.9.5", "v1.12.6", "v1.13.9", "v1.14.0"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()

			f := newFixture(t)
			f.talos = version
			test(t, f)
		})
	}
}

func TestRebootsRollOneAtATime(t *testing.T) {
	eachTalos(t, func(t *testing.T, f *fixture) {
		f.start(3, 2)

		changes := f.changes(rebootPatch, f.all()...)
		for i := range changes {
			changes[i].Mode = rollout.ModeReboot
		}

		f.workers[0].OnCall(func(method string) {
			if method == "ApplyConfiguration" {
				assert.Equal(t, 3, reboots(f.controlPlanes...), "control planes go first")
			}
		})

		report := f.mustApply(changes...)
		assert.NotContains(t, report.Outcomes, rollout.Uncertain)
		f.assertHave(rebootPatch, f.all()...)
		assert.Equal(t, 5, reboots(f.all()...))
		assert.Equal(t, 1, f.MaxControlPlanesDown())
		assert.Equal(t, 1, f.MaxWorkersDown())

		f.ResetCounters()
		f.mustApply(changes...)
		assert.Zero(t, calls("ApplyConfiguration", f.all()...), "a second apply changes nothing")
	})
}

func TestSeparateRequestsShareTheLock(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 3, 0)
	require.NoError(t, errors.Join(f.applyEach(t.Context(), patience, f.changes(rebootPatch, f.controlPlanes...)...)...))
	f.assertHave(rebootPatch, f.controlPlanes...)
	assert.Equal(t, 1, f.MaxControlPlanesDown())
}

func TestNodesBehindAnEndpointThatRebootsToo(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 3, 1)

	changes := f.changes(rebootPatch, f.all()...)
	for i, n := range f.all() {
		changes[i].Machine = f.via(f.controlPlanes[0].Endpoint(), n.Address())
	}

	require.NoError(t, errors.Join(f.applyEach(t.Context(), patience, changes...)...))
	f.assertHave(rebootPatch, f.all()...)
	assert.Equal(t, 1, f.MaxControlPlanesDown())
}

func TestTimeInTheQueueIsNotCounted(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 3, 0)
	holding, release := make(chan struct{}), make(chan struct{})

	f.controlPlanes[0].OnCall(func(method string) {
		if method == "ApplyConfiguration" {
			close(holding)
			<-release
		}
	})

	changes := f.changes(livePatch, f.controlPlanes...)
	first := background(func() error { return f.applyEach(t.Context(), patience, changes[0])[0] })

	<-holding
	time.AfterFunc(2*shortWait, func() { close(release) })

	require.NoError(t, f.applyEach(t.Context(), shortWait, changes[1])[0])
	f.assertHave(livePatch, f.controlPlanes[:2]...)
	require.NoError(t, <-first)
}

// meet blocks each node's call until count of them are in it at once.
func meet(t *testing.T, method string, count int, nodes ...*talostest.Node) {
	var arrived sync.WaitGroup

	arrived.Add(count)

	met := background(func() error { arrived.Wait(); return nil })
	all := sync.OnceFunc(func() {
		select {
		case <-met:
		case <-time.After(20 * time.Second):
			t.Errorf("%d nodes never were in %s at once", count, method)
		}
	})

	var (
		mu   sync.Mutex
		seen int
	)

	for _, n := range nodes {
		n.OnCall(func(called string) {
			if called != method {
				return
			}

			mu.Lock()
			if seen++; seen <= count {
				arrived.Done()
			}
			mu.Unlock()
			all()
		})
	}
}

func TestWorkersRollByMaxUnavailableUnlessTheChangeIsHarmless(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 5)
	f.run = newRun(t, 2)

	meet(t, "ApplyConfiguration", 5, f.workers...)
	f.mustApply(f.changes(livePatch, f.workers...)...)
	assert.Zero(t, reboots(f.workers...))

	// A change goes to one worker first.
	f.mustApply(f.changes(rebootPatch, f.workers[0])...)
	meet(t, "ApplyConfiguration", 2, f.workers...)
	f.mustApply(f.changes(rebootPatch, f.workers...)...)
	assert.Equal(t, 2, f.MaxWorkersDown())
	f.assertHave(rebootPatch, f.workers...)
}

func TestTheFirstFailureStopsTheRest(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 3, 1)
	culprit := f.controlPlanes[0]
	culprit.Inject(talostest.NeverReturns)

	changes := f.changes(rebootPatch, f.all()...)
	report, err := f.applyWhole(shortWait, changes...)
	require.ErrorContains(t, err, "node "+culprit.Address()+": still not back from its reboot")
	assert.Equal(t, outcomes(rollout.Untouched, rollout.Uncertain, rollout.Untouched, rollout.Untouched), report.Outcomes)

	for _, err := range f.applyEach(t.Context(), patience, f.changes(livePatch, f.workers[0], f.controlPlanes[1])...) {
		require.ErrorContains(t, err, "left alone because node "+culprit.Address()+" failed first")
	}

	assert.Equal(t, 1, calls("ApplyConfiguration", f.all()...))

	other := newFixtureOn(t, f.Network).boot(1, 0)
	other.run = f.run
	other.mustApply(other.changes(livePatch, other.controlPlanes...)...)

	culprit.Heal()
	f.nextRun()
	f.mustApply(changes...)
	f.assertHave(rebootPatch, f.all()...)
	assert.Equal(t, 1, culprit.Reboots())
}

func TestAnEqualMeaningIsLeftAlone(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 0)
	n := f.controlPlanes[0]
	require.NoError(t, n.SetConfig("# edited\n"+n.Config()))

	for _, mode := range []rollout.Mode{rollout.ModeAuto, rollout.ModeNoReboot, rollout.ModeReboot, rollout.ModeStaged, rollout.ModeTry} {
		assert.Equal(t, outcomes(rollout.Done), f.mustApply(f.change(n, "", mode)).Outcomes)
	}

	assert.Zero(t, n.Calls("ApplyConfiguration"))
}

func TestStagingAndTakingItBack(t *testing.T) {
	eachTalos(t, func(t *testing.T, f *fixture) {
		n := f.start(1, 0).controlPlanes[0]

		f.mustApply(f.change(n, rebootPatch, rollout.ModeStaged))
		f.assertHave("", n)
		assert.Contains(t, n.StagedConfig(), "HTTP_PASSWORD")

		f.mustApply(f.change(n, "", rollout.ModeStaged))
		assert.NotContains(t, n.StagedConfig(), "HTTP_PASSWORD")

		f.mustApply(f.change(n, sysctlPatch, rollout.ModeStaged))
		f.mustApply(f.change(n, sysctlPatch, rollout.ModeAuto))
		f.assertHave(sysctlPatch, n)
		assert.Zero(t, n.Reboots())
	})
}

func TestRefusalsNeverQuoteTheConfig(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 0)
	n := f.controlPlanes[0]
	base := f.config(machineconfig.ControlPlane, "")

	for want, change := range map[string]rollout.Change{
		`mode "no-reboot" does not allow`:               f.change(n, rebootPatch, rollout.ModeNoReboot),
		`mode "try" does not allow`:                     f.change(n, rebootPatch, rollout.ModeTry),
		"its Talos does not know;":                      {Machine: f.machine(n), Config: base + "hunter2: hunter2\n"},
		`"FutureConfig"`:                                {Machine: f.machine(n), Config: base + "---\napiVersion: v1alpha1\nkind: FutureConfig\nkey: hunter2\n"},
		"rejected the config as invalid":                {Machine: f.machine(n), Config: strings.Replace(base, "dnsDomain: cluster.local", "dnsDomain: hunter2 !", 1)},
		"a running controlplane cannot become a worker": {Machine: f.machine(n), Config: f.config(machineconfig.Worker, "")},
		`"now" is not a mode`:                           f.change(n, livePatch, "now"),
	} {
		f.nextRun()

		report, err := f.applyWhole(patience, change)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
		assert.Equal(t, outcomes(rollout.Untouched), report.Outcomes)

		_, err = f.preview([]rollout.Change{change})
		require.ErrorContains(t, err, want)
	}

	assert.Zero(t, n.Calls("ApplyConfiguration"))
}

func TestADroppedReplyIsResolvedByLooking(t *testing.T) {
	t.Parallel()

	for _, tc := range []struct {
		patch          string
		mode           rollout.Mode
		sends, reboots int
	}{
		{livePatch, rollout.ModeAuto, 1, 0},
		{rebootPatch, rollout.ModeAuto, 1, 1},
		{rebootPatch, rollout.ModeStaged, 1, 0},
		{networkPatch, rollout.ModeTry, 2, 0},
	} {
		f := newCluster(t, 1, 0)
		n := f.controlPlanes[0]
		n.Inject(talostest.DropApplyReply)

		assert.Equal(t, outcomes(rollout.Done), f.mustApply(f.change(n, tc.patch, tc.mode)).Outcomes)
		assert.Equal(t, tc.sends, n.Calls("ApplyConfiguration"), tc)
		assert.Equal(t, tc.reboots, n.Reboots(), tc)
	}
}

func TestACallThatNeverArrivedIsMadeAgain(t *testing.T) {
	t.Parallel()

	for _, patch := range []string{livePatch, rebootPatch} {
		f := newCluster(t, 1, 0)
		n := f.controlPlanes[0]
		powerCut := sync.OnceFunc(func() { n.PowerOff(); n.PowerOn() })

		n.OnCall(func(method string) {
			if method == "ApplyConfiguration" {
				powerCut()
			}
		})

		f.mustApply(f.changes(patch, n)...)
		f.assertHave(patch, n)
	}
}

func TestTryCommitsAGoodChangeAndUndoesABadOne(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 3, 0)
	n := f.controlPlanes[0]

	f.mustApply(f.change(n, livePatch, rollout.ModeTry))
	assert.Equal(t, 1, n.Calls("ApplyConfiguration/try"))
	assert.Equal(t, 1, n.Calls("ApplyConfiguration/no-reboot"))

	n.UnreachableWhen(func(config string) bool { return strings.Contains(config, "192.0.2.53") })

	report, err := f.applyWhole(4*shortWait, f.change(n, networkPatch, rollout.ModeTry), f.change(f.controlPlanes[1], networkPatch, rollout.ModeTry))
	require.ErrorContains(t, err, "has gone back to its old one")
	assert.Equal(t, outcomes(rollout.Untouched, rollout.Untouched), report.Outcomes)
	f.assertHave(livePatch, n)
	f.assertHave("", f.controlPlanes[1])
}

func TestAChangeThatCutsANodeOffStopsThere(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 3, 0)
	for _, n := range f.controlPlanes {
		n.UnreachableWhen(func(config string) bool { return strings.Contains(config, "192.0.2.53") })
	}

	report, err := f.applyWhole(shortWait, f.changes(networkPatch, f.controlPlanes...)...)
	require.ErrorContains(t, err, `mode = "try"`)
	assert.Equal(t, outcomes(rollout.Uncertain, rollout.Untouched, rollout.Untouched), report.Outcomes)
}

func TestNodesWarningsReachTheUser(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 1)
	report := f.mustApply(f.changes("machine: {kubelet: {extraMounts: []}, install: {extensions: [{image: example.com/extension}]}}", f.workers[0])...)
	require.NotEmpty(t, report.Warnings)
	assert.Contains(t, report.Warnings[0], "node "+f.workers[0].Address()+": ")
	assert.Contains(t, report.Warnings[0], "extensions")
}

func TestANodeThatIsNotTheClustersFailsAtOnce(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	foreign := newFixtureOn(t, f.Network).boot(1, 0).controlPlanes[0]
	f.roles[foreign] = machineconfig.ControlPlane

	_, err := f.applyWhole(patience, f.firstConfigs(foreign)...)
	assert.Equal(t, node.ForeignCA, node.KindOf(err), err)
	assert.Zero(t, foreign.Calls(""))

	blank := f.blank(machineconfig.ControlPlane)
	_, err = f.applyWhole(patience, f.changes("", blank)...)
	require.ErrorContains(t, err, "in maintenance mode; set insecure = true")
	assert.Zero(t, blank.Calls("ApplyConfiguration")+blank.Calls("ApplyConfiguration/dry-run"))
}
