package provider

import (
	"context"
	"fmt"
	"slices"
	"time"

	"terraform-provider-talos/talos/internal/genconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/plan"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/internal/roster"
)

// planNodeIDs leaves them to the apply when that may meet a machine that state does not know.
func (c *cluster) planNodeIDs() {
	nodes, states := c.after, c.earlier

	switch {
	case !c.Next.Nodes.IsSet():
		c.Next.NodeIDs.Set(nil)
	case len(nodes) != len(states) || len(nodes) == 0,
		slices.ContainsFunc(nodes, func(n nodeSpec) bool { return states[n.address].takesAnyMachine() }):
		c.Next.NodeIDs.SetUnknown()
	}
}

// planNodes enters the node blocks into the roster, and says what the apply will do to running nodes.
func (c *cluster) planNodes(ctx context.Context) error {
	if !c.Next.Nodes.IsSet() && !c.Prior.Nodes.IsSet() && !c.Replacing() {
		return c.planIntent(ctx, c.Operation, plan.Intent{KeyPlan: roster.KeyPlan{Keys: c.keys()}})
	}

	credentials, err := c.plannedWorkingCredentials()
	if err != nil {
		return err
	}

	wanted, err := c.wanted(credentials)
	if err != nil {
		return err
	}

	c.planPendingReboot(wanted)

	return c.planIntent(ctx, c.Operation, plan.Intent{
		Name: c.rosterName(), KeyPlan: roster.KeyPlan{Keys: c.keys()}, Wanted: wanted,
		Releases: c.removalsOf(c.removedNodes(), credentials), Holds: c.removalsOf(c.before, credentials),
	})
}

func (c *cluster) planPendingReboot(wanted []plan.Wanted) {
	warnOfPendingReboot(c.Operation, c.Prior.PendingReboot.Value...)

	changes := !c.Next.Nodes.IsKnown() || slices.ContainsFunc(c.removedNodes(), func(n nodeSpec) bool { return c.earlier[n.address].pendingReboot })
	for i, n := range c.after {
		changes = changes || n.mayChangePendingReboot(wanted[i].Pending, c.earlier[n.address])
	}

	if changes {
		c.Next.PendingReboot.SetUnknown()
	}
}

// plannedWorkingCredentials come from the stored secrets while the planned ones are unknown. They are zero without either.
func (c *cluster) plannedWorkingCredentials() (node.Credentials, error) {
	switch {
	case c.Next.Secrets.Value != "":
		return c.workingCredentials()
	case c.Prior.Secrets.Value != "":
		stored := c.generator.Prior

		return genconfig.New(stored, stored).WorkingCredentials(time.Now())
	default:
		return node.Credentials{}, nil
	}
}

func (c *cluster) rosterName() string {
	return fmt.Sprintf("a node block of the talos_gen_config of cluster %q", c.Config.ClusterName.Value)
}

func (c *cluster) wanted(credentials node.Credentials) ([]plan.Wanted, error) {
	if !c.Next.Nodes.IsKnown() && len(c.after) == 0 {
		return []plan.Wanted{{Change: rollout.Change{Machine: observe.Machine{Credentials: credentials}, New: true}, Pending: true}}, nil
	}

	nodes, states, before := c.after, c.earlier, byAddress(c.before)
	moves := c.possibleMoves(c.generator.Drafts())
	wanted := make([]plan.Wanted, len(nodes))

	for i, n := range nodes {
		config, digest := c.generator.Drafts()[n.address], ""
		if !c.Next.Secrets.IsKnown() {
			config = "" // The draft holds placeholders.
		}

		if config != "" {
			var err error

			digest, err = c.generator.Fingerprint(config)
			if err != nil {
				return nil, err
			}
		}

		wanted[i] = n.wanted(credentials, config, digest, states[n.address])
		wanted[i].Draft, wanted[i].From = c.generator.Drafts()[n.address], c.machineAt(moves[n.address], credentials)
		wanted[i].SyncUserManifests, wanted[i].UserDisks = c.Next.SyncManifests.Value, n.editedDisks(before[n.address])
		wanted[i].Pending = wanted[i].Pending && (n.insecure || !c.Creating())

		// Where the blocks are no more than before, an unknown address stands for one that is missing.
		if n.address == "" {
			wanted[i].New = len(nodes) > len(states)
		}
	}

	return wanted, nil
}

func (c *cluster) planDestroy(ctx context.Context) error {
	if !c.Prior.WithSecrets.IsSet() || c.generator.OutdatedSecrets() {
		c.Warnf("talos_gen_config: the secrets of cluster %q are discarded\n"+
			"Nodes that stay cannot be managed without them. If the resource was only renamed, add a moved block.", c.Prior.ClusterName.Value)
	}

	holds, err := c.holds()
	if err != nil {
		return err
	}

	return c.planIntent(ctx, c.Operation, plan.Intent{Name: c.rosterName(), KeyPlan: roster.KeyPlan{Keys: c.keys(), Destroys: true}, Releases: holds, Holds: holds})
}

// holds gives the machines in state.
func (c *cluster) holds() ([]rollout.Removal, error) {
	if !c.Prior.Nodes.IsSet() {
		return nil, nil
	}

	credentials, err := c.workingCredentials()

	return c.removalsOf(c.before, credentials), err
}
