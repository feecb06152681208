package rollout

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/siderolabs/gen/xslices"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
)

// CheckPhase refuses to give a node CAs that are more than one phase from its own. A wayBack replaces the usual advice.
func CheckPhase(target node.Target, active *machineconfig.Config, next machineconfig.Trust, wayBack string) error {
	skipped := active.Trust().Skips(next)
	if len(skipped) == 0 {
		return nil
	}
	return invalid{node.Errorf(target, "would skip a phase in the rotation of its %s", strings.Join(skipped, " and ")).
		WithHint(cmp.Or(wayBack, `apply the rotate_ca phase in between, without -target, until every node has it; in mode "staged" that takes a reboot`))}
}

// checkTrust refuses a change of CAs that cuts the node off from its peers, or from this provider.
func (u *update) checkTrust(s *step) error {
	wants := s.next.Trust()
	if err := CheckPhase(u.Target, s.active, wants, ""); err != nil {
		return err
	}
	if !s.active.Trust().SameTalosCAs(wants) && (!u.Credentials.Trusts(s.next.MachineCA()) || !u.Credentials.IssuedBy(wants.TalosCAs())) {
		return errOutdatedCredentials(u.Target)
	}
	return nil
}

func errOutdatedCredentials(target node.Target) error {
	return invalid{node.Errorf(target, "its credentials would not reach it once it has the Talos CAs of its new config").
		WithHint("finish the last phase of rotate_ca, and use the talos_config that it gave")}
}

// changesCAs reports whether the survey found other Talos CAs on the node than it is to have, or another Kubernetes issuer.
func (u *update) changesCAs() bool {
	return u.surveyed != nil && (!u.surveyed.Trust().SameTalosCAs(u.wanted.Trust()) || !u.surveyed.SameKubernetesIssuer(u.wanted))
}

// awaitSigners holds a worker's new CAs back until the control planes have them. The worker then asks any one of
// them for a certificate, and for the CAs of its clients, and does not ask again for twelve hours.
func (u *update) awaitSigners(ctx context.Context, s *step) error {
	if u.controlPlane() || s.staged() || s.outdated == nil && s.active.Trust().SameTalosCAs(s.next.Trust()) {
		return nil
	}

	for last := u.request.Whole; ; {
		signers := u.cluster.ControlPlanes(ctx, u.cluster.FindControlPlane(ctx, u.Machine))
		lagging := slices.IndexFunc(signers, func(signer observe.Peer) bool { return s.isAheadOf(signer.Config()) })

		switch configs := configsOf(signers); {
		case lagging < 0 && len(configs) > 0:
			s.signed, s.cutOff = true, s.onlyRejoins(configs)
			return nil
		case lagging < 0 && last:
			u.warnf("gets other CAs, although no control plane could be asked whether it has them; if one has not, reboot this node once it has")
			return nil
		case last:
			hint := "change the control planes first: add depends_on = [the control planes' talos_apply_config] to this resource"
			if u.request.Whole {
				hint = `give the control planes node blocks too, in a mode other than "staged"`
			}
			return refusal{node.Errorf(u.Target, "would get other CAs before control plane %s, which signs its certificate", signers[lagging].Machine).WithHint(hint)}
		}

		waited, err := u.queueBehind(ctx, u.pace.Siblings, changingControlPlane)
		if err != nil {
			return err
		}
		last = !waited
	}
}

// isAheadOf reports whether a control plane would sign other certificates than the worker is to get. A silent one signs none.
func (s *step) isAheadOf(signer *machineconfig.Config) bool {
	return signer != nil && (!signer.Trust().Signs(s.active.Trust(), s.next.Trust()) || s.outdated != nil && !signer.SameKubernetesIssuer(s.next))
}

// configsOf gives those of the control planes that answered.
func configsOf(controlPlanes []observe.Peer) []*machineconfig.Config {
	return xslices.Filter(xslices.Map(controlPlanes, observe.Peer.Config), func(config *machineconfig.Config) bool { return config != nil })
}

// checkServedCAs waits for a worker's API to follow its config. It takes the config at once, but goes on accepting the
// former CAs until a control plane has signed for it, and shows no sign of that on a connection that is open.
// Without the former ones, it must accept exactly those of the config.
func (u *update) checkServedCAs(ctx context.Context, config *machineconfig.Config, former string) error {
	switch served, err := u.client.ServedCAs(ctx); {
	case err != nil && !node.Is(err, node.NotFound):
		return node.Ignore(err, node.Unsupported)
	case config.Trust().IsServed(served, cmp.Or(former, served)):
		return nil
	default:
		return node.Pending(u.Target, "using its former Talos CAs, although its config has the new ones").
			WithHint("check that it reaches port 50001 of the control planes, and that they have the new CAs; if so, reboot it")
	}
}

// checkServedCAsAgain is for a retry, which does not know the former CAs. A worker serves those of its signer, so only
// one whose config has the same can be held to them.
func (u *update) checkServedCAsAgain(ctx context.Context) error {
	if u.controlPlane() {
		return nil
	}

	err := u.checkServedCAs(ctx, u.wanted, "")
	if err == nil {
		return nil
	}

	entry := u.cluster.FindControlPlane(ctx, u.Machine)
	if signer, _ := observe.Ask(ctx, entry.Machine, observe.ActiveConfig); !entry.Found || signer == nil || !signer.Trust().SameTalosCAs(u.wanted.Trust()) {
		return nil
	}
	return err
}
