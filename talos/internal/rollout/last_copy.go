package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"terraform-provider-talos/talos/internal/machineconfig"
)

// KeptBootstrap is a talos_bootstrap that the HCL has.
type KeptBootstrap struct {
	Member
	InState bool
	// UnknownCredentials is set if the plan does not know its next ones.
	UnknownCredentials bool
}

// KeepCluster tells the roster that the cluster is still wanted.
func (c *Coordinator) KeepCluster(ctx context.Context, bootstrap KeptBootstrap) error {
	member := bootstrap.Member
	if bootstrap.InState {
		c.clusterOf(member.Credentials).bootstrapped.Store(true)
	}
	entry := &claim{Member: member, owner: c.roster.newOwner(), name: "a talos_bootstrap", cluster: c.clusterKey(member.Credentials), fate: wanted}

	var dependents []dependent
	if bootstrap.UnknownCredentials && entry.located() {
		dependents = []dependent{{Target: member.Target}}
	}

	return errors.Join(c.enter([]*claim{entry}), c.checkKeys(ctx, dependents, false))
}

// checkLastCopy refuses to wipe every member of etcd while anything of the cluster stays. At apply a destroy can run
// before the create that was to succeed it.
func checkLastCopy(claims []*claim, cluster string) error {
	var leaving, staying []*claim

	for _, c := range claims {
		switch {
		case c.cluster != cluster:
		case c.fate == wiped && (c.memberID != 0 || c.unasked) && !c.ordered:
			leaving = append(leaving, c)
		case c.fate == kept && c.role == machineconfig.ControlPlane:
			staying = slices.Insert(staying, 0, c)
		case c.fate == kept, c.fate == wanted:
			staying = append(staying, c)
		}
	}

	if len(staying) == 0 || len(leaving) == 0 || mayKeepVoter(leaving, staying) {
		return nil
	}

	return fmt.Errorf("node %s: this plan would wipe etcd's last copy, while the cluster is still wanted by %s\n"+
		"If a resource was renamed, add a moved block; if the machine goes to another resource, apply reset_on_destroy = false first. "+
		"To replace every control plane, take two steps: add the new ones "+
		"and apply, then remove the old ones. To start from nothing, destroy the cluster first", leaving[len(leaving)-1].Target, staying[0].name)
}

// mayKeepVoter takes each control plane that could not be asked for one more voter that leaves.
func mayKeepVoter(leaving, staying []*claim) bool {
	asked := filter(leaving, func(c *claim) bool { return !c.unasked })

	// With no member list, the node of a talos_bootstrap is the one voter that is known.
	if len(asked) == 0 {
		return !slices.ContainsFunc(staying, func(c *claim) bool {
			return c.fate == wanted && slices.ContainsFunc(leaving, func(gone *claim) bool { return !gone.deliberate && gone.is(c.Member) })
		})
	}

	remaining := filter(asked[0].voters, func(id uint64) bool {
		return !slices.ContainsFunc(asked, func(c *claim) bool { return c.memberID == id })
	})

	return len(remaining) > len(leaving)-len(asked)
}
