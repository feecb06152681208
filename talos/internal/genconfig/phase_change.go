package genconfig

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
)

// PhaseChange is a step of a rotation that the nodes are to take. From equals Phase if state has taken it already.
type PhaseChange struct {
	From, Phase machineconfig.Phase
	Trust       machineconfig.Trust
	// Before are working credentials of From, and After those of Phase. Other are of the CAs that do not issue in From.
	Before, After, Other node.Credentials
	// NewKubernetesIssuer is set if another Kubernetes CA issues after the step.
	NewKubernetesIssuer bool
	// WayBack says what to do about a node that would skip a phase, where the phase in between will not do.
	WayBack string
}

// ChangesNodes does not hold for the end of a finished rotation.
func (p *PhaseChange) ChangesNodes() bool {
	return p.From != p.Phase && (p.From != machineconfig.PhaseDrop || p.Phase != machineconfig.NoPhase)
}

// PhaseChange gives, after Plan, the step that it found. It gives nil outside a rotation, unless one is Retired.
func (g *Generator) PhaseChange(now time.Time) (*PhaseChange, error) {
	before, after := g.before, g.after
	if after == nil && len(g.Retired) > 0 {
		before = g.storedSecrets()
		after = before
	}

	if after == nil {
		return nil, nil //nolint:nilnil // There is no step.
	}

	change := &PhaseChange{
		From: before.Phase(), Phase: after.Phase(), Trust: after.Trust(),
		NewKubernetesIssuer: before.Trust().KubernetesCAs()[0] != after.Trust().KubernetesCAs()[0],
	}

	var beforeErr, afterErr, otherErr error

	change.Before, beforeErr = WorkingCredentials(before, now)
	change.After, afterErr = WorkingCredentials(after, now)

	retired := g.retired(before)

	switch {
	case retired != nil:
		change.WayBack = fmt.Sprintf("put the rotate_ca block back with phase = %q, apply with -target on the talos_gen_config, and plan again", reopeningPhase(retired))
	case change.From == machineconfig.PhaseDrop && change.Phase == machineconfig.PhaseAccept:
		change.WayBack = "it has dropped the old CAs, which cannot be taken back; to rotate again, first remove the block and apply"
	case change.From == machineconfig.PhaseDrop:
		change.WayBack = `set rotate_ca.phase = "accept", and go through the phases again without -target; if other nodes have "drop", reset this one instead`
	}

	if rotating := cmp.Or(retired, before); rotating.Phase() != machineconfig.NoPhase {
		change.Other, otherErr = WorkingCredentials(rotating.OtherSide(), now)
	}

	return change, errors.Join(beforeErr, afterErr, otherErr)
}

// Kubeconfigs reach the API servers in any phase of the rotation that a PhaseChange goes on with.
// There are none while the cluster endpoint is unknown.
func (g *Generator) Kubeconfigs(now time.Time) (kubeconfigs []node.Kubeconfig, err error) {
	host, other := cmp.Or(g.Prior.ClusterEndpoint.Value, g.Next.ClusterEndpoint.Value), g.before.OtherSide()
	if host == "" {
		return nil, nil
	}

	// These two trust both CAs, which the secrets of "drop" do not.
	for _, side := range []*machineconfig.Secrets{other.OtherSide(), other} {
		admin, err := side.IssueKubernetesAdmin(now)
		if err != nil {
			return nil, err
		}

		kubeconfigs = append(kubeconfigs, node.Kubeconfig{Host: host, ClusterCA: admin.CA, ClientCertificate: admin.Crt, ClientKey: admin.Key})
	}

	return kubeconfigs, nil
}
