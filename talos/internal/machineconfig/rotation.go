package machineconfig

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/siderolabs/crypto/x509"
	"github.com/siderolabs/talos/pkg/machinery/config/generate/secrets"
)

// Phase is how far a rotation of CAs has come.
type Phase string

// The phases, in their order.
const (
	NoPhase     Phase = ""       // before and after a rotation
	PhaseAccept Phase = "accept" // the old CA issues, and the new one is accepted too
	PhaseIssue  Phase = "issue"  // the new CA issues, and the old one is still accepted
	PhaseDrop   Phase = "drop"   // only the new CA is left
)

var phases = []Phase{PhaseAccept, PhaseIssue, PhaseDrop}

// The arguments that a rotation's problems name.
const (
	rotationArgument = "rotate_ca"
	phaseArgument    = "rotate_ca.phase"
	givenCAsArgument = "rotate_ca.with_secrets"
)

// newCABackdating keeps a new CA valid for a node whose clock is behind.
const newCABackdating = 24 * time.Hour

// Rotation is a rotate_ca block. The zero value is its absence.
type Rotation struct {
	Phase             Phase
	Talos, Kubernetes bool
	// WithSecrets is a secrets.yaml or a control plane config that holds the new CAs, or "" to have them made.
	WithSecrets string
}

func (r Rotation) covers(a authority) bool { return [...]bool{r.Talos, r.Kubernetes}[a] }

// authorityPairs is nil where a CA is not being rotated.
type authorityPairs [authorityCount]*x509.PEMEncodedCertificateAndKey

// Phase is that of the rotation that the secrets are in.
func (s *Secrets) Phase() Phase { return s.phase }

// Rotate gives the secrets in the rotation's phase, which must be their own or a neighbour of it. When a rotation
// begins without WithSecrets, each call makes other CAs.
func (s *Secrets) Rotate(r Rotation, now time.Time) (*Secrets, error) {
	if err := checkPhaseOrder(s.phase, r.Phase); err != nil {
		return nil, err
	}
	if r.Phase == NoPhase {
		return &Secrets{bundle: s.bundle}, nil
	}
	if !r.Talos && !r.Kubernetes {
		return nil, Problem{Argument: rotationArgument, Message: "rotates nothing, as talos and kubernetes are both false; set one to true, or remove the block"}
	}
	given, err := parseGivenCAs(r, now)
	if err != nil {
		return nil, err
	}
	if s.phase == NoPhase {
		return s.begin(r, given, now)
	}
	if err := s.checkSameRotation(r, given); err != nil {
		return nil, err
	}
	next := &Secrets{bundle: s.bundle, phase: r.Phase, others: s.others}
	if (s.phase == PhaseAccept) != (r.Phase == PhaseAccept) {
		next.bundle, next.others = s.bundleWith(s.others), s.issuers(r)
	}
	return next, nil
}

// RotateFromStart goes through every phase up to the rotation's, for a caller that keeps no secrets between phases.
func (s *Secrets) RotateFromStart(r Rotation, now time.Time) (before, after *Secrets, err error) {
	last := slices.Index(phases, r.Phase)
	if s.phase != NoPhase || last < 0 {
		after, err = s.Rotate(r, now)
		return s, after, err
	}
	after = s
	for _, phase := range phases[:last+1] {
		before, r.Phase = after, phase
		after, err = before.Rotate(r, now)
		if err != nil {
			return nil, nil, err
		}
	}
	return before, after, nil
}

func checkPhaseOrder(from, to Phase) error {
	switch {
	case to != NoPhase && !slices.Contains(phases, to):
		return Problem{Argument: phaseArgument, Message: `must be "accept", "issue" or "drop"`}
	case from == NoPhase && (to == PhaseIssue || to == PhaseDrop):
		return Problem{Argument: phaseArgument, Message: fmt.Sprintf(`a rotation cannot begin with %q; apply "accept" first`, to)}
	case from == PhaseAccept && to == PhaseDrop:
		return Problem{Argument: phaseArgument, Message: `"drop" cannot follow "accept"; apply "issue" first`}
	case from == PhaseIssue && to == NoPhase:
		return Problem{Argument: rotationArgument, Message: `cannot be removed in phase "issue"; put the block back, ` +
			`then apply "drop" to finish the rotation or "accept" to take it back`}
	case from == PhaseDrop && to != PhaseDrop && to != NoPhase:
		return Problem{Argument: phaseArgument, Message: `a rotation cannot be taken back after "drop"; to rotate again, first remove the block and apply`}
	default:
		return nil
	}
}

func (s *Secrets) begin(r Rotation, given authorityPairs, now time.Time) (*Secrets, error) {
	next := &Secrets{bundle: s.bundle, phase: PhaseAccept, others: given}
	for a, current := range s.issuers(r) {
		var err error
		switch {
		case current == nil:
		case given[a] == nil:
			next.others[a], err = newCA(authority(a), now.Add(-newCABackdating))
		case sameSecret(string(current.Key), string(given[a].Key)):
			err = Problem{Argument: givenCAsArgument, Message: fmt.Sprintf("its %s has the key that the cluster uses now; "+
				"give a new CA, or remove the block if the rotation is over", authority(a))}
		}
		if err != nil {
			return nil, err
		}
	}
	return next, nil
}

func newCA(a authority, from time.Time) (*x509.PEMEncodedCertificateAndKey, error) {
	generate := secrets.NewTalosCA
	if a == kubernetesCA {
		generate = func(from time.Time) (*x509.CertificateAuthority, error) {
			return secrets.NewKubernetesCA(from, DefaultFormat.contract())
		}
	}
	ca, err := generate(from)
	if err != nil {
		return nil, fmt.Errorf("generating a new %s: %w", a, err)
	}
	return x509.NewCertificateAndKeyFromCertificateAuthority(ca), nil
}

// checkSameRotation refuses to swap the new CAs, from which a node may be issuing already.
func (s *Secrets) checkSameRotation(r Rotation, given authorityPairs) error {
	const hint = "undo this edit, then finish the rotation or take it back"
	fresh := s.others
	if s.phase != PhaseAccept {
		fresh = s.issuers(r)
	}
	var errs []error
	for a := range authorityCount {
		switch {
		case r.covers(a) != (s.others[a] != nil):
			errs = append(errs, Problem{Argument: rotationArgument + [...]string{".talos", ".kubernetes"}[a], Message: "cannot change during a rotation; " + hint})
		case given[a] != nil && !sameSecret(string(given[a].Crt), string(fresh[a].Crt)):
			errs = append(errs, Problem{Argument: givenCAsArgument, Message: fmt.Sprintf("holds another %s than the one that this rotation began with; %s", a, hint)})
		}
	}
	return errors.Join(errs...)
}

// issuers gives the issuing CAs that the rotation covers.
func (s *Secrets) issuers(r Rotation) (pairs authorityPairs) {
	for a, pair := range (authorityPairs{s.bundle.Certs.OS, s.bundle.Certs.K8s}) {
		if r.covers(authority(a)) {
			pairs[a] = pair
		}
	}
	return pairs
}

func (s *Secrets) bundleWith(issuers authorityPairs) *secrets.Bundle {
	bundle, certs := *s.bundle, *s.bundle.Certs
	bundle.Certs = &certs
	if issuers[talosCA] != nil {
		certs.OS = issuers[talosCA]
	}
	if issuers[kubernetesCA] != nil {
		certs.K8s = issuers[kubernetesCA]
	}
	return &bundle
}

// OtherSide gives the secrets of a rotation with the other CAs issuing: in "issue" for "accept", and else in "accept".
func (s *Secrets) OtherSide() *Secrets {
	covered := Rotation{Talos: s.others[talosCA] != nil, Kubernetes: s.others[kubernetesCA] != nil}
	other := &Secrets{bundle: s.bundleWith(s.others), phase: PhaseAccept, others: s.issuers(covered)}
	if s.phase == PhaseAccept {
		other.phase = PhaseIssue
	}
	return other
}

// WithCAsOf gives these secrets with the Talos and Kubernetes CAs of other, and its rotation.
func (s *Secrets) WithCAsOf(other *Secrets) *Secrets {
	return &Secrets{bundle: s.bundleWith(other.issuers(Rotation{Talos: true, Kubernetes: true})), phase: other.phase, others: other.others}
}
