// Package plan says what an apply will do to the nodes that answer, and what it may do to the rest. It enters each
// resource into the roster, and changes no node.
package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/siderolabs/gen/xslices"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/parallel"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/internal/roster"
	"terraform-provider-talos/talos/internal/safety"
)

// Planner plans the resources of one run. It is safe for concurrent use.
type Planner struct {
	run *rollout.Coordinator
	// refreshed is set once a resource was. An apply plans again, without a refresh.
	refreshed atomic.Bool

	mu    sync.Mutex
	holds map[roster.Ticket][]rollout.Removal // by owner
	// unplanned are the resets of resources that were refreshed and not planned since.
	unplanned  []rollout.Removal
	bootstraps []rollout.BootstrapRequest
	rotations  map[string]Rotation     // by cluster
	upgrades   map[string]node.Version // by address
}

// New gives the Planner of a run.
func New(run *rollout.Coordinator) *Planner {
	return &Planner{run: run, holds: map[roster.Ticket][]rollout.Removal{}, rotations: map[string]Rotation{}, upgrades: map[string]node.Version{}}
}

// Wanted is a machine that a resource wants to hold a config. What the plan does not know yet is zero.
type Wanted struct {
	rollout.Change
	Role   machineconfig.Role
	Digest string
	// CAs are the Talos CAs of a config that comes from outside the resource.
	CAs []string
	// Draft is the config with placeholders for secrets that are yet to be made. It is never sent.
	Draft string
	// UserDisks are those that its reset is to wipe, if that list is edited.
	UserDisks []string
	// Pending is set if the apply will, or may, send the config.
	Pending bool
	// WasConfigured is set if an earlier run saw the machine with its config.
	WasConfigured bool
	// Installed is set if an earlier run of this resource sent it a first config, and failed before state had its address.
	Installed bool
}

// Intent is what the plan of one resource wants of machines.
type Intent struct {
	roster.KeyPlan
	// Name describes the resource in messages. Terraform does not tell a provider its address.
	Name string
	// Resource tells it from the resources of every provider alias, for as long as it is in state.
	Resource string
	Wanted   []Wanted
	// Releases are the machines at the addresses that the resource gives up. Those with a Wipe are reset.
	Releases []rollout.Removal
	// Holds are all of its machines in state, as they would be removed.
	Holds []rollout.Removal
	// Swaps is set if it has one node, whose address changes or may change.
	Swaps bool
}

// Plan enters a resource into the roster, and gives its warnings. Its error is for what a node or the roster refuses.
func (p *Planner) Plan(ctx context.Context, intent Intent) (roster.Ticket, []string, error) {
	// Only the destroy that follows a create_before_destroy is planned during an apply, and its reset knows of that create.
	if len(intent.Wanted) == 0 && p.run.Applying() {
		return 0, nil, nil
	}

	r := &resource{Planner: p, Intent: intent, owner: p.run.Roster.NewTicket()}
	r.announce()
	if err := p.run.Roster.PlanKeys(ctx, r.owner, intent.KeyPlan, r.dependents()...); err != nil {
		return 0, nil, err
	}

	err := r.planWanted(ctx)
	if intent.Creates {
		r.planReplacement(ctx)
	} else {
		r.planReleases(ctx)
	}
	r.askRules()

	return r.owner, r.warnings, errors.Join(err, r.checkDead(ctx), p.run.Roster.Enter(r.claims...), p.checkBootstraps(ctx, p.plannedBootstraps(), r.claims))
}

// resource is one call of Plan.
type resource struct {
	*Planner
	Intent
	owner    roster.Ticket
	claims   []*roster.Claim
	warnings []string
}

func (r *resource) warnf(target node.Target, format string, args ...any) {
	r.warnings = append(r.warnings, Describe(target)+": "+fmt.Sprintf(format, args...))
}

// Describe names a node in a message, also in a plan that does not know its address.
func Describe(target node.Target) string {
	if target.Node.Host == "" {
		return "a node whose address is known only after apply"
	}
	return "node " + target.String()
}

func (r *resource) claim(m observe.Machine, role machineconfig.Role, fate roster.Fate) *roster.Claim {
	return &roster.Claim{Machine: m, Owner: r.owner, Resource: r.Resource, Name: r.Name, Cluster: r.run.ClusterKey(m.Credentials), Role: role, Fate: fate}
}

// announce comes before any node is dialled. An apply plans each resource as it starts it, and the control planes that
// are already at work must not wait for a slow machine to hear of it.
func (r *resource) announce() {
	for _, w := range r.Wanted {
		if cluster := r.run.Cluster(w.Credentials); w.Role == machineconfig.ControlPlane && w.Located() && w.New && !r.refreshed.Load() {
			cluster.Name(observe.Named{Machine: w.Machine, ControlPlane: true})
		} else if w.Role == machineconfig.ControlPlane {
			cluster.AddRoutes(w.Target)
		}
	}
}

func (r *resource) dependents() (dependents []roster.Dependent) {
	for _, w := range xslices.Filter(r.Wanted, func(w Wanted) bool { return w.Pending || w.New }) {
		if w.Located() {
			dependents = append(dependents, roster.Dependent{Target: w.Target, CAs: w.CAs})
			continue
		}
		for _, held := range r.Holds {
			dependents = append(dependents, roster.Dependent{Target: held.Target, CAs: w.CAs})
		}
	}
	return dependents
}

func (r *resource) planWanted(ctx context.Context) (err error) {
	for i, f := range parallel.Map(r.Wanted, func(w Wanted) forecast { return r.forecast(ctx, w) }) {
		w := r.Wanted[i]
		c := r.claim(w.Machine, w.Role, roster.Kept)
		c.NodeID, c.Config, c.Digest, c.Outlook = cmp.Or(f.NodeID, w.NodeID), w.Config, w.Digest, f.Outlook
		c.New, c.Pending, c.WasConfigured, c.Installs = w.New, w.Pending, w.WasConfigured, w.Insecure && c.NodeID == "" && c.Located()
		if config, err := machineconfig.Parse(cmp.Or(w.Config, w.Draft)); err == nil {
			c.Hostname, c.Addresses = config.Hostname(), config.ExclusiveAddresses(w.Target.Node.Host)
		}
		if address := w.Target.String(); r.run.Describe(address) == address {
			r.run.NoteHostname(w.Target, c.Hostname)
		}
		r.claims, r.warnings, err = append(r.claims, c), append(r.warnings, f.Warnings...), errors.Join(err, f.err)

		unwell := observe.Named{Machine: c.Machine, ControlPlane: w.Role == machineconfig.ControlPlane, Unconfirmed: w.Unconfirmed}.Node()
		unwell.Faults = r.run.FaultsAtRefresh(w.Target)

		switch dead := r.run.IsDead(w.Target.Node); {
		case dead && c.Installs:
			r.warnf(w.Target, "is listed in dead_nodes, so a blank machine there is installed, whatever its hardware")
		case dead:
			r.warnf(w.Target, "is listed in dead_nodes, but the HCL still has it; remove it there too, "+
				"unless a new machine has the address: then take it out of dead_nodes after this apply")
		// One that answers may have its repair in this plan, which must not fail for it.
		case unwell.Faults[safety.Talos] != "", unwell.Faults != safety.Faults{} && f.Outlook == nil && (w.Config != "" || !w.Pending):
			c.Unwell = &unwell
		}
	}
	return err
}

// askRules prints the verdict on each disruption, by what the resource's own apply will see.
func (r *resource) askRules() {
	var unwell, joining []safety.Node
	for _, c := range r.claims {
		if c.Unwell != nil {
			unwell = append(unwell, *c.Unwell)
		} else if c.KeepsControlPlane() && c.New && c.Located() {
			joining = append(joining, observe.Named{Machine: c.Machine, ControlPlane: true}.Node())
		}
	}

	for _, c := range xslices.Filter(r.claims, func(c *roster.Claim) bool { return c.Outlook != nil }) {
		switch verdict := c.Outlook.Verdict(unwell...); {
		case verdict.Step != safety.Go:
			c.Outlook = nil
			r.warnf(c.Target, "is %s\nUnless that has changed by then, the apply waits and fails: %s.", strings.TrimPrefix(verdict.Reason, "is "), verdict.Fix)
		// A disruption that waits for a new voter finds a larger cluster.
		case verdict.Reason != "" && c.Outlook.Verdict(joining...).Step == safety.Go:
			r.warnings = append(r.warnings, node.Errorf(c.Target, "%s", verdict.Reason).WithHint(verdict.Fix).Error())
		}
	}
}

// checkDead looks for dead nodes by the routes of the resource's own nodes.
func (r *resource) checkDead(ctx context.Context) (err error) {
	for _, w := range r.Wanted {
		err = cmp.Or(err, r.run.Cluster(w.Credentials).CheckDead(ctx, w.Machine))
	}
	for _, held := range r.Holds {
		err = cmp.Or(err, r.run.Cluster(held.Credentials).CheckDead(ctx, held.Machine))
	}
	return err
}

// Disruption asks the rules about a reboot or an upgrade, and enters it into the roster.
func (p *Planner) Disruption(ctx context.Context, m observe.Machine) ([]string, error) {
	r := &resource{Planner: p, owner: p.run.Roster.NewTicket()}
	c := r.claim(m, "", roster.Used)
	c.Image = node.Image{} // KeepImage has entered it.

	if active, err := observe.Ask(ctx, m, observe.ActiveConfig); err == nil {
		c.Outlook = p.run.Outlook(ctx, m, active.Role() == machineconfig.ControlPlane, rollout.RebootEffect)
	}

	r.claims = []*roster.Claim{c}
	r.askRules()
	return r.warnings, p.run.Roster.Enter(c)
}

// KeepImage enters the machine's Image into the roster, whether or not it needs an upgrade.
func (p *Planner) KeepImage(m observe.Machine) error {
	r := &resource{Planner: p, owner: p.run.Roster.NewTicket(), Intent: Intent{Name: "a talos_upgrade"}}
	return p.run.Roster.Enter(r.claim(m, "", roster.Used))
}

// GetsConfig reports whether a resource that was planned so far may send the machine a config.
func (p *Planner) GetsConfig(m observe.Machine) bool {
	return len(p.run.Roster.Claims(func(c *roster.Claim) bool { return c.Pending && (!c.Located() || c.MayBe(m)) })) > 0
}

// PlannedConfigs gives the config that such a resource will send, or none if that is not known yet.
func (p *Planner) PlannedConfigs(m observe.Machine) (configs []*machineconfig.Config, planned bool) {
	for _, c := range p.run.Roster.Claims(func(c *roster.Claim) bool { return c.Pending && c.Located() && c.MayBe(m) }) {
		if config, err := machineconfig.Parse(c.Config); err == nil {
			configs = append(configs, config)
		}
	}
	return configs, p.GetsConfig(m)
}

// Upgrade notes the Talos that a node is to get, or "" if the plan does not know it. Terraform plans a resource after
// those that it depends on, so a config that depends on a talos_upgrade finds it here. The apply goes by the live node.
func (p *Planner) Upgrade(m observe.Machine, version node.Version) {
	p.mu.Lock()
	defer p.mu.Unlock()

	for _, address := range m.Identity().Addresses {
		p.upgrades[address] = version
	}
}

// upgradeOf gives nil for a node that is not upgraded.
func (p *Planner) upgradeOf(m observe.Machine) *node.Version {
	p.mu.Lock()
	defer p.mu.Unlock()

	for _, address := range m.Identity().Addresses {
		if version, planned := p.upgrades[address]; planned {
			return &version
		}
	}
	return nil
}
