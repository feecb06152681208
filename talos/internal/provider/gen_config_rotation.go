package provider

import (
	"context"
	"time"

	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/genconfig"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/plan"
	"terraform-provider-talos/talos/internal/sdkserver"
)

const givenCAsDescription = "Text or `@file` of a `secrets.yaml` or of a control plane config to take the new CAs from. Its other secrets are ignored."

func rotateCABlock(withSecrets *schema.Schema) *schema.Schema {
	block := optionalBlocks("Replaces the cluster's CAs, as `talosctl rotate-ca` does. Apply each phase in turn, then remove the block. "+
		"The guide to rotating the CAs has the steps.", sdkserver.Schema{
		"phase": requiredString("`accept` (nodes also trust the new CAs), then `issue` (the new CAs sign), then `drop` " +
			"(the old ones are refused). Until `drop`, a phase can be taken back."),
		"talos":        optionalBool("Rotate the CA of the Talos API. Defaults to true."),
		"kubernetes":   optionalBool("Rotate the CA of the Kubernetes API. Defaults to true."),
		"with_secrets": secret(withSecrets),
	})
	block.MaxItems = 1

	return block
}

// retiredSecrets is the generator's Retired.
var retiredSecrets = sdkserver.Note[[]string]{Name: "retired_secrets"}

const podsLoseKubernetes = "rotate_ca: another Kubernetes CA issues in this phase, so pods lose the API until they restart\n" +
	"The apply restarts CoreDNS, kube-proxy and Flannel, if they are Talos's own. " +
	"Once the control planes are done, restart every other pod that calls Kubernetes, beginning with the CNI."

// planRotation has the nodes that are planned from here on checked against the phase. As -target can leave any of
// them out, a new phase is also held against the cluster itself.
func (c *cluster) planRotation(ctx context.Context) error {
	change, err := c.generator.PhaseChange(time.Now())
	if change == nil || err != nil {
		return err
	}

	rotation := c.enterPhase(c.Operation, change, change.ChangesNodes())

	if change.Phase == machineconfig.PhaseDrop && change.ChangesNodes() {
		c.Warnf("rotate_ca: the old CAs are dropped, which cannot be taken back\n" +
			"Talosconfigs, kubeconfigs and machines that have not followed the rotation are locked out.")
	}

	if change.From == change.Phase || change.From == machineconfig.NoPhase {
		return nil
	}

	var known []node.Target
	for _, n := range c.before {
		known = append(known, n.target)
	}

	kubeconfigs, err := c.generator.Kubeconfigs(time.Now())
	if err != nil {
		return err
	}

	doubt, err := c.planner.CheckCluster(ctx, rotation, kubeconfigs, known)

	switch {
	case err != nil || change.Phase != machineconfig.NoPhase:
	case doubt == "":
		retiredSecrets.Set(c.Operation, nil)
	default:
		retiredSecrets.Set(c.Operation, append(c.generator.Retired, c.Prior.Secrets.Value))
		c.Warnf("rotate_ca: the keys that leave the secrets stay in this resource's private state, as a node may still need them\n"+
			"Not every node was seen (%s). The guide to rotating the CAs says how to use them, or to be rid of them.", doubt)
	}

	return err
}

func (s *session) enterPhase(op *sdkserver.Operation, change *genconfig.PhaseChange, begins bool) plan.Rotation {
	rotation := plan.Rotation{
		Trust: change.Trust, Before: change.Before, After: change.After, Other: change.Other, WayBack: change.WayBack,
		Begins: begins, Reversible: change.Phase == machineconfig.PhaseAccept || !change.ChangesNodes(),
	}
	s.planner.Rotate(rotation)

	if change.NewKubernetesIssuer {
		op.Warnf(podsLoseKubernetes)
	}

	return rotation
}

// issuerChanged reports whether a rotation has another Kubernetes CA issue in the planned control plane config than in
// the stored one. The node cannot tell that once it has taken the planned one, in a run that was killed.
func issuerChanged(stored, planned attr.String) bool {
	if stored.Equal(planned) {
		return false
	}

	before, beforeErr := machineconfig.Parse(stored.Value)
	after, afterErr := machineconfig.Parse(planned.Value)

	return beforeErr == nil && afterErr == nil && !before.SameKubernetesIssuer(after) && len(before.Trust().Skips(after.Trust())) == 0
}

// mayOweRestart reports whether Talos's own workloads may be running with another Kubernetes CA than the planned one.
func (c *cluster) mayOweRestart() bool {
	return c.Prior.manifests().restartPending() || issuerChanged(c.Prior.ControlPlaneConfig, c.Next.ControlPlaneConfig)
}

// mayOweRestart is the same for a control plane's own resource. Of a config_wo, state only tells that the node took it unrecorded.
func mayOweRestart(c *applyConfigCall, config *machineconfig.Config) bool {
	unrecorded := !c.Prior.Config.IsSet() && !c.Next.ConfigDigest.Equal(c.Prior.ConfigDigest) && c.Next.ConfigDigest.Equal(c.Prior.Applied)

	return config.Role() == machineconfig.ControlPlane &&
		(c.Prior.manifests().restartPending() || issuerChanged(c.Prior.Config, c.Next.Config) || unrecorded && len(config.Trust().KubernetesCAs()) > 1)
}
