package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/roster"
	"terraform-provider-talos/talos/internal/safety"
)

// StaleKubeconfig is said of a new cluster endpoint.
const StaleKubeconfig = "the host and the kubeconfig of talos_bootstrap keep the old one until the next refresh, so apply twice"

// Preview is what a plan can tell of one node.
type Preview struct {
	NodeID string
	// Outlook is set if the change disrupts it.
	Outlook  *roster.Outlook
	Warnings []string
}

// Preview assesses a change as Apply would, and sends nothing. UpgradedTo is the Talos that the node will run by then, if
// another resource upgrades it. The error is for what the apply is sure to refuse.
func (c *Coordinator) Preview(ctx context.Context, change Change, upgradedTo *node.Version) (p Preview, err error) {
	j, err := c.newJob(change.Machine, 0)
	if err != nil {
		return p, err
	}
	defer j.close()

	change.MayBeAbsent = change.New
	u, err := newUpdate(j, change, Request{})
	if err != nil {
		return p, err
	}

	u.upgradedTo = upgradedTo
	effect, err := u.preview(ctx)
	if len(u.warnings) > 0 && u.NodeID != "" && !effect.Disrupts() && !u.unasked { // The outlook of a disruption reads it.
		hostname, _ := observe.Get(ctx, u.Machine, (*node.Client).KubernetesName)
		c.NoteHostname(u.Target, hostname)
	}
	return Preview{NodeID: u.NodeID, Outlook: c.Outlook(ctx, u.Machine, u.controlPlane(), effect), Warnings: u.warnings}, err
}

// Outlook gives what the rules would be asked about a disruption now, or nil if the node cannot be asked. A plan looks at
// each cluster once. During an apply nodes are down in their turns, which is not worth a warning.
func (c *Coordinator) Outlook(ctx context.Context, m observe.Machine, controlPlane bool, effect safety.Effect) *roster.Outlook {
	if !effect.Disrupts() || c.Applying() {
		return nil
	}

	j, err := c.newJob(m, 0)
	if err != nil {
		return nil
	}
	defer j.close()

	self, err := observe.Ask(ctx, m, func(ctx context.Context, client *node.Client) (observe.Health, error) {
		return j.cluster.Health(ctx, client, controlPlane)
	})
	if err != nil {
		return nil
	}

	look, _ := j.cluster.outlooks.LoadOrStore(controlPlane, sync.OnceValues(func() (safety.Facts, error) {
		first, facts, err := j.observe(ctx, controlPlane)
		facts.Others = append(facts.Others, first.Node)
		facts.JoinsWillEnd = slices.ContainsFunc(facts.Others, func(other safety.Node) bool { return m.SeesPromotion(ctx, other) })
		return facts, err
	}))
	facts, err := look.(func() (safety.Facts, error))() //nolint:forcetypeassert // Stored above.
	if err != nil {
		return nil
	}

	// The apply removes dead nodes and lifts leftover cordons first, and has the time to see pods and gates stay up and to wait out a join.
	others := facts.Others
	facts.JoinsOverdue, facts.Others, facts.Gates = true, nil, slices.Clone(facts.Gates)
	for _, other := range others {
		if other.Settling, other.Drained = false, false; safety.SameMachine(other.Machine, self.Machine) == safety.Yes {
			self.Unselected = other.Unselected
		} else if !other.Dead {
			facts.Others = append(facts.Others, other)
		}
	}
	for i := range facts.Gates {
		facts.Gates[i].Settling = false
	}
	return &roster.Outlook{Node: self.Node, Effect: effect, Facts: facts}
}

func (u *update) preview(ctx context.Context) (none safety.Effect, _ error) {
	if ca := u.wanted.MachineCA(); ca != "" && !u.Credentials.Trusts(ca) {
		if u.Credentials.IssuedBy(u.wanted.Trust().TalosCAs()) {
			return none, errOutdatedCredentials(u.Target)
		}
		return none, node.Errorf(u.Target, "its config is another cluster's: the Talos CA in it is not that of the credentials").
			WithHint("take the config and talos_config from the same talos_gen_config")
	}

	if err := u.prepareMove(ctx); err != nil {
		return none, err
	} else if u.moves() {
		u.warnf("will move to %s with this change", u.destination)
	}

	ctx, cancel := context.WithTimeout(ctx, observe.AnswerTimeout)
	defer cancel()

	switch s, err := u.assess(ctx, false); {
	case node.Is(err, node.Rejected) && u.upgradedTo != nil:
		u.warnf("may reboot; its present Talos does not take the config, so that is checked after its upgrade")
	case node.Is(err, node.Rejected, node.NeedsReboot), errors.As(err, new(invalid)), node.Is(err, node.ForeignCA) && u.change.Expected != "":
		return none, err
	case err != nil && !node.Is(err, node.Maintenance):
		u.unasked = true
		// A machine of another cluster takes no config.
		if risk := u.change.UnaskedRisk(u.change.New && !node.Is(err, node.ForeignCA)); risk != "" {
			u.warnf("%s; it could not be asked (%s)", risk, node.Problem(err))
		}
	case err == nil && u.upgrade != nil:
		if u.warnings = append(u.warnings, u.upgrade.forecast...); s != nil && s.talosFirst {
			u.warnf("may reboot again; its present Talos does not take the config, so that is checked after its upgrade")
		} else if s != nil {
			u.describe(ctx, s)
		}
		return u.upgrade.operation().effect, nil
	case err == nil && s != nil:
		u.describe(ctx, s)
		return s.effect(), nil
	case err == nil && u.change.New && u.controlPlane():
		// No refresh tells of it, as its create may have failed for this.
		warnings, _ := u.JoinWarnings(ctx, u.client)
		u.warnings = append(u.warnings, warnings...)
	}
	return none, nil
}

func (u *update) describe(ctx context.Context, s *step) {
	oldEndpoint, _ := s.active.Kubernetes()
	if newEndpoint, _ := s.next.Kubernetes(); u.controlPlane() && oldEndpoint != newEndpoint {
		u.warnf("gets a new cluster endpoint; %s", StaleKubeconfig)
	}
	if u.change.New && !u.moves() && len(s.paths) > 0 {
		u.warnf("runs another config, and these paths will change: %s", ListPaths(s.paths))
	}

	switch {
	case s.upgrade != nil: // That has announced the reboot.
	case s.reboots && len(s.bootOnly) > 0:
		u.warnf("will reboot to take this change, as Talos reads these only at boot: %s", ListPaths(s.bootOnly))
	case s.reboots:
		u.warnf("will reboot to take this change")
	case u.moves() && u.controlPlane():
		u.warnf(`can be out of etcd for minutes after a move, as its peers keep dialling the old address; mode = "reboot" avoids that`)
	case s.staged() && u.change.Mode == ModeStagedIfReboot:
		u.warnf("needs a reboot for this change, so it will only be staged")
	}

	u.warnings = append(u.warnings, s.doubts...)
	u.warnOfPendingReboot(s)
	u.warnOfUnsynced(ctx, s)

	// The Node may hold labels and volumes, so it is not deleted.
	if s.active.Hostname() != s.next.Hostname() {
		if name, _ := u.client.KubernetesName(ctx); name != "" && !observe.SameName(name, s.next.Hostname()) {
			u.warnf("gets another hostname, which leaves its Kubernetes Node %s behind\n"+
				"The cluster is not healthy while that Node exists. Once the new one is ready, run `kubectl delete node %[1]s`.", name)
		}
	}
}

// UnaskedRisk says what a config may do to a node that the plan could not ask, or is "" for nothing of note.
// The summary of a node that is new to state has nothing to be compared with, so there every change is unseen.
func (c Change) UnaskedRisk(isNew bool) string {
	switch mayReboot := c.Mode == "" || c.Mode == ModeAuto || c.Mode == ModeReboot || c.Image.IsSet() || c.UnknownImage; {
	case isNew && mayReboot:
		return "whatever it runs will be overwritten, and it may reboot"
	case isNew:
		return "whatever it runs will be overwritten"
	case mayReboot:
		return "may reboot, if it runs another config"
	default:
		return ""
	}
}

// ListPaths keeps a warning readable when a node's config is far from the wanted one.
func ListPaths(paths []string) string {
	const most = 20

	if len(paths) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(paths[:most], ", "), len(paths)-most)
	}
	return strings.Join(paths, ", ")
}
