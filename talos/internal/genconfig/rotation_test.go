package genconfig_test

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/genconfig"
	"terraform-provider-talos/talos/internal/machineconfig"
)

// rotator edits and applies one cluster without nodes.
type rotator struct {
	t       *testing.T
	hcl     genconfig.Inputs
	state   *genconfig.State
	reveal  machineconfig.Visibility
	retired []string
}

func quickSecrets(t *testing.T) *machineconfig.Secrets {
	t.Helper()

	secrets, err := machineconfig.NewSecrets(machineconfig.Format{Major: 1, Minor: 6})
	require.NoError(t, err)

	return secrets
}

func newRotator(t *testing.T, secrets string) *rotator {
	t.Helper()

	r := &rotator{t: t, hcl: genconfig.Defaults().Inputs}
	r.hcl.ClusterName, r.hcl.ClusterEndpoint, r.hcl.WithSecrets = attr.New("demo"), attr.New("https://127.0.0.1:1"), attr.New(secrets)

	return r
}

func (r *rotator) enter(phase string) *rotator {
	r.hcl.RotateCA = attr.Of[[]genconfig.RotateCA]{}
	if phase != "" {
		r.hcl.RotateCA.Set([]genconfig.RotateCA{{Phase: attr.New(phase)}})
	}

	return r
}

func (r *rotator) generator(next *genconfig.State) *genconfig.Generator {
	g := genconfig.NewCreate(genconfig.Cluster{State: next})
	if r.state != nil {
		g = genconfig.New(genconfig.Cluster{State: r.state}, genconfig.Cluster{State: next})
	}

	g.Visibility, g.Retired = r.reveal, r.retired

	return g
}

func (r *rotator) plan() (*genconfig.Generator, error) {
	next := genconfig.Defaults()
	if r.state != nil {
		next = *r.state
	}

	next.Inputs = r.hcl
	g := r.generator(&next)

	return g, g.Plan(genconfig.State{Inputs: r.hcl})
}

// apply also checks that what the plan knew has come true, and that the next plan is empty.
func (r *rotator) apply() genconfig.State {
	r.t.Helper()

	planned, err := r.plan()
	require.NoError(r.t, err)

	next := *planned.Next.State
	if r.state == nil {
		require.NoError(r.t, r.generator(&next).Create(time.Now()))
	} else {
		require.NoError(r.t, r.generator(&next).Update(genconfig.State{Inputs: r.hcl}, time.Now()))
		assert.NotContains(r.t, errors.Join(append(planned.Warnings, errors.New(""))...).Error(), "changes more than this edit")
	}

	applied := attr.Fields(&next)
	for name, field := range attr.Fields(planned.Next.State) {
		require.True(r.t, applied[name].IsKnown() && (!field.IsKnown() || field.Same(applied[name])), name)
	}

	r.state = &next
	again, err := r.plan()
	require.NoError(r.t, err)
	require.True(r.t, attr.FieldsEqual(next, *again.Next.State), "the next plan is not empty")

	return next
}

func (r *rotator) refuses(message string) {
	r.t.Helper()

	_, err := r.plan()
	require.ErrorContains(r.t, err, message)
}

func TestRotationKeepsTheDigestsOfPatchFiles(t *testing.T) {
	t.Parallel()

	const patch = "machine: {env: {PASSWORD: hunter2}}"

	secrets, path := quickSecrets(t), filepath.Join(t.TempDir(), "patch.yaml")
	require.NoError(t, os.WriteFile(path, []byte(patch), 0o600))

	r := newRotator(t, secrets.YAML())
	r.hcl.WorkerPatches.Set([]string{"@" + path})
	created := r.apply()

	// State from 0.4.0 has another digest, which must plan no change.
	old := map[string]string{"worker/@" + path: secrets.Digest([]byte(patch))}
	r.state.PatchFiles.Set(old)
	assert.Equal(t, old, r.apply().PatchFiles.Value)

	for _, phase := range []string{"accept", "issue", "drop", ""} {
		state := r.enter(phase).apply()
		assert.Equal(t, created.PatchFiles.Value, state.PatchFiles.Value, phase)
		assert.Equal(t, created.Summary.Value["worker/machine.env.PASSWORD"], state.Summary.Value["worker/machine.env.PASSWORD"], phase)
	}

	assert.Contains(t, created.Summary.Value["worker/machine.env.PASSWORD"], "digest:")
	assert.NotEqual(t, created.MachineCA, r.state.MachineCA)
}

func TestThePlanOfAcceptLeavesOnlyTheNewCAsUnknown(t *testing.T) {
	t.Parallel()

	reveal, err := machineconfig.ParseVisibility([]string{"*"}, nil)
	require.NoError(t, err)

	for _, creating := range []bool{false, true} {
		r := newRotator(t, quickSecrets(t).YAML())
		r.reveal = reveal

		if !creating {
			r.apply()
		}

		r.enter("accept").hcl.Patches.Set([]string{"machine: {sysctls: {vm.swappiness: '1'}}"})
		planned, err := r.plan()
		require.NoError(t, err)

		want := maps.Clone(r.apply().Summary.Value)
		for _, key := range []string{"controlplane/machine", "controlplane/cluster", "worker/machine", "worker/cluster"} {
			want[key+".acceptedCAs[0].crt"] = attr.UnknownElement
		}

		assert.Equal(t, want, planned.Next.Summary.Value)
	}
}

func TestEmptyTextForTheNewCAsIsAWarning(t *testing.T) {
	t.Parallel()

	r := newRotator(t, quickSecrets(t).YAML())
	r.apply()
	r.enter("accept").hcl.RotateCA.Value[0].WithSecrets.Set("")

	planned, err := r.plan()
	require.NoError(t, err)
	assert.ErrorContains(t, errors.Join(planned.Warnings...), "rotate_ca.with_secrets: is empty")
}

func TestRotationRefusesAtPlan(t *testing.T) {
	t.Parallel()

	newRotator(t, "").enter("accept").refuses("a new cluster has no CAs to rotate")

	r := newRotator(t, quickSecrets(t).YAML())
	r.enter("issue").refuses(`apply "accept" first`)
	r.enter("").apply()

	r.enter("accept").hcl.RotateCA.Value[0].Phase.Set("")
	r.refuses("rotate_ca.phase: is empty")

	// The plan that cannot know the new CAs still checks the rest.
	r.enter("accept").hcl.Patches.Set([]string{"machine: {nosuchkey: 1}"})
	r.refuses("nosuchkey")

	r.hcl.Patches = attr.List{}
	r.apply()

	r.enter("issue").hcl.RotateCA.Value[0].Talos.Set(false)
	r.refuses("rotate_ca.talos: cannot change")

	r.enter("drop").hcl.WithSecrets.SetUnknown()
	r.refuses(`apply "issue" first`)

	r.enter("issue").hcl.WithSecrets.Set(quickSecrets(t).YAML())
	r.refuses("would swap this cluster's")
}

func TestSavedSecretsResumeARotation(t *testing.T) {
	t.Parallel()

	original := quickSecrets(t).YAML()
	r := newRotator(t, original)
	r.enter("accept").apply()
	issuing := r.enter("issue").apply()

	// An edit to a with_secrets from before the rotation takes nothing back.
	r.hcl.WithSecrets.Set(original + "# edited\n")
	assert.True(t, r.apply().Secrets.Equal(issuing.Secrets))

	dropped := r.enter("drop").apply()

	resumed := newRotator(t, issuing.Secrets.Value)
	assert.True(t, resumed.enter("issue").apply().ControlPlaneConfig.Equal(issuing.ControlPlaneConfig))
	assert.True(t, resumed.enter("drop").apply().ControlPlaneConfig.Equal(dropped.ControlPlaneConfig))

	again := newRotator(t, dropped.Secrets.Value)
	again.apply()
	assert.Contains(t, again.enter("accept").apply().MachineCA.Value, dropped.MachineCA.Value)
}

func TestARotationThatNodesMissedCanBeTakenUpAgain(t *testing.T) {
	t.Parallel()

	r := newRotator(t, quickSecrets(t).YAML())
	accepting := r.enter("accept").apply()

	r.enter("").apply()
	r.enter("issue").refuses(`apply "accept" first`)

	r.retired = []string{accepting.Secrets.Value}
	assert.Contains(t, r.apply().MachineCA.Value, strings.SplitAfter(accepting.MachineCA.Value, "END CERTIFICATE-----\n")[1])

	dropped := r.enter("drop").apply()
	r.enter("").apply()
	r.enter("drop").refuses(`apply "accept" first`)

	r.retired = append(r.retired, dropped.Secrets.Value)
	assert.True(t, r.apply().Secrets.Equal(dropped.Secrets))
	assert.True(t, r.enter("accept").apply().ControlPlaneConfig.Equal(accepting.ControlPlaneConfig))
}
