package rollout_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/plan"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/talostest"
)

// enter gives the fixture the secrets, configs and credentials of a phase, in a new run. No node changes.
func (f *fixture) enter(phase machineconfig.Phase) plan.Rotation {
	f.t.Helper()

	secrets, err := f.secrets.Rotate(machineconfig.Rotation{Phase: phase, Talos: true, Kubernetes: true}, time.Now())
	require.NoError(f.t, err)

	certificate, err := secrets.IssueClient([]string{"os:admin"}, time.Now(), time.Hour)
	require.NoError(f.t, err)

	rotation := plan.Rotation{Trust: secrets.Trust(), Before: f.credentials, Begins: true}
	rotation.After, err = node.NewCredentials(certificate.CA, certificate.Crt, certificate.Key)
	require.NoError(f.t, err)

	f.secrets, f.credentials = secrets, rotation.After
	clear(f.configs)
	f.nextRun()

	return rotation
}

func (f *fixture) planRotation(rotation plan.Rotation, nodes ...*talostest.Node) error {
	var intent plan.Intent
	for _, change := range f.changes("", nodes...) {
		intent.Wanted = append(intent.Wanted, plan.Wanted{Change: change, Pending: true})
	}

	run := newRun(f.t, 1)
	run.planner.Rotate(rotation)
	_, _, err := run.Plan(f.t.Context(), intent)

	return err
}

func (f *fixture) answers(n *talostest.Node, credentials node.Credentials) bool {
	_, err := node.Visit(f.t.Context(), f.machine(n).Target, credentials, patience, func(ctx context.Context, c *node.Client) (string, error) {
		return c.Identity(ctx)
	})

	return err == nil
}

func TestRotationGoesForthAndBack(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 2, 1)
	old := f.credentials

	for i, phase := range []machineconfig.Phase{"accept", "issue", "accept", "", "accept", "issue", "drop"} {
		rotation := f.enter(phase)
		require.NoError(t, f.planRotation(rotation, f.all()...))

		// The worker is behind a control plane, and starts at the same time.
		changes := f.changes("", f.all()...)
		changes[0].Machine = f.via(f.controlPlanes[0].Endpoint(), f.workers[0].Address())

		if i%2 == 0 {
			f.mustApply(changes...)
		} else {
			require.Equal(t, make([]error, 3), f.applyEach(t.Context(), patience, changes...))
		}

		f.assertHave("", f.all()...)
		assert.True(t, f.answers(f.workers[0], rotation.Before), "the credentials of the phase before %q", phase)
	}

	for _, n := range f.all() {
		assert.False(t, f.answers(n, old))
	}

	assert.Zero(t, reboots(f.all()...))
	assert.Equal(t, 1, f.MaxAPIServersDown())
}

func TestPhaseWaitsForEveryNode(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 3)
	behind, down, early := f.workers[0], f.workers[1], f.workers[2]

	f.enter("accept")
	require.NoError(t, early.SetConfig(f.config(machineconfig.Worker, "")))
	require.NoError(t, f.Settle())
	f.mustApply(f.changes("", f.controlPlanes[0], down)...)
	down.PowerOff()

	issue := f.enter("issue")
	require.NoError(t, f.planRotation(issue, f.controlPlanes[0]))
	require.ErrorContains(t, f.planRotation(issue, behind), "would skip a phase in the rotation of its Talos CA and Kubernetes CA")
	require.ErrorContains(t, f.planRotation(issue, down), "needs every node, and this one cannot be asked")
	require.ErrorContains(t, f.planRotation(issue, early), "reboot it")
	require.NoError(t, f.planRotation(issue, f.blank(machineconfig.Worker)))

	early.PowerOff()
	early.PowerOn()
	require.NoError(t, f.Settle())
	require.NoError(t, f.planRotation(issue, early))
}

func TestWorkerGetsNewCAsAfterItsSigners(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 1)
	f.enter("accept")

	errs := f.applyEach(t.Context(), patience, f.changes("", f.workers...)...)
	require.ErrorContains(t, errs[0], "before control plane "+described(f.controlPlanes[0]))
	require.ErrorContains(t, errs[0], "depends_on")
	assert.NotContains(t, f.workers[0].Config(), "acceptedCAs")

	joining := f.blank(machineconfig.Worker)
	f.mustApply(append(f.firstConfigs(joining), f.changes("", f.workers[0], f.controlPlanes[0])...)...)
	require.NoError(t, f.planRotation(f.enter("issue"), f.all()...))
}

func TestDropWaitsUntilAWorkerRefusesTheOldCA(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 1)
	worker := f.workers[0]

	f.enter("accept")
	f.mustApply(f.changes("", f.all()...)...)

	old := f.enter("issue").Before
	f.mustApply(f.changes("", f.all()...)...)

	f.enter("drop")
	f.mustApply(f.changes("", f.controlPlanes...)...)
	worker.Inject(talostest.TrustdUnreachable)

	changes := f.changes("", worker)

	// The second run finds the config there already.
	for range 2 {
		_, err := f.applyWhole(shortWait, changes...)
		require.ErrorContains(t, err, "still using its former Talos CAs")
		require.True(t, f.answers(worker, old))

		changes[0].Unconfirmed = true

		f.nextRun()
	}

	worker.Heal()
	f.mustApply(changes...)
	assert.False(t, f.answers(worker, old))
}

func TestChangeOfCAsLocksNobodyOut(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 0)
	n := f.controlPlanes[0]
	refusal := func(credentials node.Credentials) error {
		f.nextRun()

		change := f.change(n, "", rollout.ModeAuto)
		change.Credentials = credentials
		_, err := f.applyWhole(patience, change)

		return err
	}

	original := f.enter("accept").Before
	f.mustApply(f.changes("", n)...)

	accepting := f.enter("issue").Before
	require.ErrorContains(t, refusal(original), "its credentials would not reach it")

	issuing := f.change(n, "", rollout.ModeAuto)

	f.enter("drop")
	require.ErrorContains(t, refusal(accepting), "would skip a phase")

	f.nextRun()
	f.mustApply(issuing)
	require.ErrorContains(t, refusal(accepting), "its credentials would not reach it")
	require.NoError(t, refusal(issuing.Credentials))
}

func TestLockSurvivesANewCA(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 3, 0)
	f.enter("accept")
	f.mustApply(f.changes("", f.all()...)...)

	oldCertificate := f.enter("issue").Before
	f.mustApply(f.changes("", f.all()...)...)

	changes := f.changes(rebootPatch, f.all()...)
	changes[0].Credentials, changes[2].Credentials = oldCertificate, f.enter("drop").After
	folder := t.TempDir()

	var results []<-chan error

	// Each is a provider process of its own. The first has planned before the others start.
	for _, change := range changes {
		run := newRun(t, 1)
		run.ShareFolder(folder)
		run.planner.Rotate(plan.Rotation{Before: change.Credentials})

		results = append(results, background(func() error {
			_, err := run.Apply(t.Context(), rollout.Request{Changes: []rollout.Change{change}, Timeout: patience})

			return err
		}))
	}

	for _, result := range results {
		require.NoError(t, <-result)
	}

	assert.Equal(t, 3, reboots(f.all()...))
	assert.Equal(t, 1, f.MaxControlPlanesDown())
}

func TestTheClusterIsAskedForTheNodesThatAPlanLacks(t *testing.T) {
	t.Parallel()

	f := newCluster(t, 1, 1)
	worker := f.workers[0]

	// Kubernetes is not asked, so it is discovery that names the worker.
	check := func(rotation plan.Rotation) (string, error) {
		return f.planner.CheckCluster(t.Context(), rotation, nil, []node.Target{f.machine(f.controlPlanes[0]).Target})
	}

	accept := f.enter("accept")
	accept.Other = accept.After
	f.mustApply(f.changes("", f.controlPlanes...)...)

	doubt, err := check(accept)
	require.NoError(t, err)
	assert.Empty(t, doubt)

	issue := f.enter("issue")
	issue.Other = issue.After

	_, err = check(issue)
	require.ErrorContains(t, err, "node "+worker.Address()+": would skip a phase")

	worker.PowerOff()

	doubt, err = check(issue)
	require.NoError(t, err)
	assert.Contains(t, doubt, worker.Address())

	f.DeadNodes = []node.Address{f.machine(worker).Target.Node}

	doubt, err = check(issue)
	require.NoError(t, err)
	assert.Empty(t, doubt)
}
