package genconfig

import (
	"errors"
	"regexp"
	"slices"
	"time"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/problem"
)

// The paths of a generated config that a rotation changes, and those that its first phase does.
var (
	caPaths         = regexp.MustCompile(`^(machine|cluster)\.(ca|acceptedCAs)\b`)
	acceptedCAPaths = regexp.MustCompile(`^(machine|cluster)\.acceptedCAs\b`)
)

// RotateCA is a rotate_ca block.
type RotateCA struct {
	Phase       attr.String `attr:"phase"`
	Talos       attr.Bool   `attr:"talos"`
	Kubernetes  attr.Bool   `attr:"kubernetes"`
	WithSecrets attr.String `attr:"with_secrets"`
}

// rotation reads the block of the HCL, where false and null differ. It is known if only with_secrets may not be.
func (i Inputs) rotation() (r machineconfig.Rotation, known bool) {
	if len(i.RotateCA.Value) == 0 {
		return r, i.RotateCA.IsKnown()
	}

	block := i.RotateCA.Value[0]

	return machineconfig.Rotation{
		Phase: machineconfig.Phase(block.Phase.Value), WithSecrets: block.WithSecrets.Value,
		Talos: block.Talos.IsNull() || block.Talos.Value, Kubernetes: block.Kubernetes.IsNull() || block.Kubernetes.Value,
	}, attr.Known(block.Phase, block.Talos, block.Kubernetes)
}

// hasRotation reports whether the block is in the HCL, or is being removed. Otherwise the secrets stay in whichever
// phase with_secrets has them.
func (g *Generator) hasRotation() bool { return g.Next.RotateCA.IsSet() || g.Prior.RotateCA.IsSet() }

// planRotation follows planSecrets. CAs that are yet to be made leave the secrets unknown, with throwaway ones for drafts.
func (g *Generator) planRotation(now time.Time) error {
	if !g.hasRotation() {
		return nil
	}

	r, known := g.written.rotation()

	switch {
	case known && r.Phase == machineconfig.NoPhase && g.written.RotateCA.IsSet():
		return problem.New("rotate_ca.phase", `is empty; set "accept", "issue" or "drop", or remove the block`)
	case g.creating && !g.Next.WithSecrets.IsSet() && len(g.written.RotateCA.Value) > 0:
		return problem.New("rotate_ca", "a new cluster has no CAs to rotate yet; remove the block")
	case !g.Next.Secrets.IsKnown() || !g.written.RotateCA.IsKnown():
		return g.planUnknownRotation(r, known, now)
	}

	if err := g.rotate(now); err != nil {
		return err
	}

	if g.before.Phase() == machineconfig.NoPhase && r.Phase == machineconfig.PhaseAccept && r.WithSecrets == "" {
		g.Next.Secrets.SetUnknown()
		g.drafting = true

		if !g.written.RotateCA.Value[0].WithSecrets.IsNull() {
			g.warn(problem.New("rotate_ca.with_secrets", "is empty, so the provider makes the new CAs\n%s", emptySecretsHint))
		}
	}

	return nil
}

// planUnknownRotation still holds a known phase against the stored one.
func (g *Generator) planUnknownRotation(r machineconfig.Rotation, known bool, now time.Time) (err error) {
	_, err = g.loadSecrets() // They stand in for the unknown ones.
	g.Next.Secrets.SetUnknown()

	if stored := g.storedSecrets(); err == nil && known && stored != nil {
		g.before, g.after, err = g.step(stored, r, now)
	}

	return err
}

// rotate takes the secrets of Next to the phase of the block.
func (g *Generator) rotate(now time.Time) error {
	secrets, err := g.loadSecrets()
	if err != nil {
		return err
	}

	r, _ := g.written.rotation()

	g.before, g.after, err = g.step(secrets, r, now)
	if err == nil && g.after.YAML() != secrets.YAML() {
		g.useSecrets(g.after)
	}

	return err
}

func (g *Generator) step(secrets *machineconfig.Secrets, r machineconfig.Rotation, now time.Time) (before, after *machineconfig.Secrets, err error) {
	// Secrets that were saved in the last phase of an earlier rotation have no block to remove.
	if secrets.Phase() == machineconfig.PhaseDrop && r.Phase == machineconfig.PhaseAccept && !g.Prior.RotateCA.IsSet() {
		secrets, err = secrets.Rotate(machineconfig.Rotation{}, now)
		if err != nil {
			return nil, nil, err
		}
	}

	if retired := g.retired(secrets); retired != nil && r.Phase == reopeningPhase(retired) {
		secrets = secrets.WithCAsOf(retired)
	}

	// Nodes that never got as far as "drop" have no other way to catch up. One that did refuses it.
	if secrets.Phase() == machineconfig.PhaseDrop && r.Phase == machineconfig.PhaseAccept {
		after, err = secrets.OtherSide().Rotate(r, now)

		return secrets, after, err
	}

	if g.creating && r.WithSecrets != "" {
		return secrets.RotateFromStart(r, now)
	}

	after, err = secrets.Rotate(r, now)

	return secrets, after, err
}

// Update makes the CAs and the credentials that a plan left unknown, and all that follows from them. written is the HCL.
func (g *Generator) Update(written State, now time.Time) error {
	if !g.Next.Secrets.IsKnown() {
		g.written, g.Next.Secrets = written, g.Prior.Secrets

		if err := errors.Join(g.planSecrets(), g.rotate(now)); err != nil {
			return err
		}

		if err := g.render(); err != nil {
			return err
		}

		g.Warnings = nil // The plan has shown these.
	}

	return g.FillCredentials(now)
}

// retired gives the last of Retired that ended in these secrets, or nil.
func (g *Generator) retired(secrets *machineconfig.Secrets) *machineconfig.Secrets {
	for _, text := range slices.Backward(g.Retired) {
		retired, err := machineconfig.RecoverSecrets(text)
		if err == nil && secrets.Phase() == machineconfig.NoPhase && retired.Trust().SameIssuers(secrets.Trust()) {
			return retired
		}
	}

	return nil
}

// reopeningPhase takes a retired rotation up again. It is never "accept", which begins another.
func reopeningPhase(retired *machineconfig.Secrets) machineconfig.Phase {
	if retired.Phase() == machineconfig.PhaseAccept {
		return machineconfig.PhaseIssue
	}

	return retired.Phase()
}

// storedSecrets is nil where state has none that can be read.
func (g *Generator) storedSecrets() *machineconfig.Secrets {
	secrets, _ := machineconfig.RecoverSecrets(g.Prior.Secrets.Value)

	return secrets
}

// rotates reports whether the secrets may change by a rotation: that of the block, or one that with_secrets brings.
func (g *Generator) rotates() bool {
	if g.creating || g.Next.Secrets.Equal(g.Prior.Secrets) {
		return false
	}

	stored := g.storedSecrets()

	return stored != nil && (g.hasRotation() || stored.Phase() != machineconfig.NoPhase)
}

// changesTalosCAs reports whether the plan needs new credentials for a rotation. One that with_secrets begins is
// left to the next refresh, so that a with_secrets which is merely unknown keeps the credentials known.
func (g *Generator) changesTalosCAs() bool {
	if !g.rotates() {
		return false
	}

	return !g.Next.Secrets.IsKnown() && !g.drafting || !g.storedSecrets().Trust().SameTalosCAs(g.secrets.Trust())
}

// lacksAcceptedCA reports whether the admin credentials have yet to trust a CA that the secrets accept.
func (g *Generator) lacksAcceptedCA() bool {
	secrets, err := g.loadSecrets()

	return err == nil && secrets.Phase() == machineconfig.PhaseAccept && secrets.Trust().TalosCAs() != g.Next.MachineCA.Value
}

// OutdatedSecrets reports whether with_secrets lacks the CAs that a rotation has left in the secrets of Next.
func (g *Generator) OutdatedSecrets() bool {
	next := g.Next
	if next.WithSecrets.Value == "" || next.Secrets.Value == "" || next.WithSecrets.Equal(next.Secrets) {
		return false
	}

	given, givenErr := machineconfig.RecoverSecrets(next.WithSecrets.Value)
	secrets, err := g.loadSecrets()

	return givenErr == nil && err == nil && !given.Trust().SameIssuers(secrets.Trust())
}

func (g *Generator) warnOfOutdatedSecrets() {
	if !g.Next.RotateCA.IsSet() && g.OutdatedSecrets() {
		g.warn(problem.New("with_secrets", "has the CAs from before a rotation, so the new ones are only in this resource's state\n"+
			"Save its secrets attribute in place of the old secrets. The guide to rotating the CAs shows how."))
	}
}
