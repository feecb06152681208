package roster

import (
	"fmt"
	"slices"
	"strings"

	"github.com/siderolabs/gen/xslices"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/safety"
)

const movedExample = "moved {\n  from = talos_apply_config.NAME[\"OLD\"]\n  to   = talos_apply_config.NAME[\"NEW\"]\n}"

func contradiction(a, b *Claim) error {
	if a.Fate != Wiped && b.Fate != Wiped && a.Image.IsSet() && a.Image.String() < b.Image.String() && !a.Image.Same(b.Image) && a.sameMachine(b) && !a.mayBeApart(b) {
		return fmt.Errorf("node %s: two resources give this machine different images\n"+
			"One is %s, with %s, and the other is %s, with %s. Keep one of them", b.Target, a.Name, a.Image, b.Name, b.Image)
	}
	if b.Fate != Kept {
		return nil
	}

	switch same := a.sameMachine(b); {
	case a.Fate == Kept && same && a.Digest != "" && a.Digest < b.Digest:
		return fmt.Errorf("node %s: two resources give this machine different configs\n"+
			"One is %s, and the other is %s. Remove one, or merge their patches", b.Target, a.describe(), b.describe())
	case a.Fate == Kept && same && a.Owner != b.Owner && a.New && (!b.New || a.Owner < b.Owner) && (a.Digest == "" || b.Digest == "") && !a.mayBeApart(b):
		return fmt.Errorf("node %s: two resources name this machine, with configs that are known only after apply\n"+
			"One is %s, and the other is %s. Remove one, or correct its address", b.Target, a.describe(), b.describe())
	case a.Installs && b.Installs && !same && a.Maintenance.Host != "" && a.Maintenance.Same(b.Maintenance) && a.Target.String() < b.Target.String():
		return fmt.Errorf("nodes %s and %s have the same maintenance_address, %s; give each its own", a.Target, b.Target, a.Maintenance)
	case a.Fate == Kept && !same && a.Target.String() < b.Target.String():
		return sharedNames(a, b)
	case a.Fate == Wiped && a.Owner != b.Owner:
		return wipesKept(a, b)
	default:
		return nil
	}
}

// sharedNames holds two machines of one cluster against each other, if this plan changes either.
func sharedNames(a, b *Claim) error {
	if !a.Pending && !b.Pending || a.Cluster != b.Cluster || a.Cluster == "" && a.Owner != b.Owner {
		return nil
	}

	if a.Hostname != "" && strings.EqualFold(a.Hostname, b.Hostname) {
		return fmt.Errorf("nodes %s and %s get the same hostname, so they would be one Node in Kubernetes, and one member in etcd\n"+
			"Set the hostname in a patch of each node, and not in a shared one", a.Target, b.Target)
	}
	for _, address := range a.Addresses {
		if slices.Contains(b.Addresses, address) {
			return fmt.Errorf("nodes %s and %s get the same static address, %s\n"+
				"Set the address in a patch of each node, and not in a shared one", a.Target, b.Target, address)
		}
	}
	return nil
}

// wipesKept holds a wipe against what another resource keeps.
func wipesKept(wipe, keep *Claim) error {
	switch {
	case wipe.sameMachine(keep):
		return fmt.Errorf("node %s: this plan would wipe a machine that it also keeps\n"+
			"It is reset by %s, and kept by %s. If a resource was renamed or its key changed, say so:\n\n%s\n\n"+
			"Otherwise take two steps: first apply reset_on_destroy = false on the old one, then make this edit. "+
			"To wipe it on purpose, apply the removal alone first. If a create_before_destroy failed halfway, "+
			"run `terraform state rm` on the resource", wipe.Target, wipe.describe(), keep.describe(), movedExample)
	case !keep.Located() && wipe.mayShareCluster(keep) && (keep.Role == "" || wipe.Role == keep.Role) && (keep.New || !wipe.Replaced):
		return fmt.Errorf("node %s: this plan may wipe a machine that it also keeps\n"+
			"It is reset by %s, while the address of %s is known only after apply and may lead to the same machine. "+
			"If a resource was renamed, add a moved block. Otherwise take two steps: first apply what makes that address, "+
			"with -target, then the rest", wipe.Target, wipe.describe(), keep.Name)
	default:
		return nil
	}
}

func checkAliases(wipes, keeps, allWipes []*Claim) error {
	for _, wipe := range wipes {
		// The command destroy first plans to keep everything, and then plans again.
		if slices.ContainsFunc(keeps, func(keep *Claim) bool {
			return keep.Fate == Kept && keep.Resource == wipe.Resource && keep.sameMachine(wipe)
		}) {
			continue
		}

		for _, keep := range xslices.Filter(keeps, func(keep *Claim) bool { return keep.Fate == Kept && keep.Resource != wipe.Resource }) {
			if err := wipesKept(wipe, keep); err != nil {
				return err
			}
		}
		if wipe.Role == machineconfig.ControlPlane {
			if err := checkEtcd(slices.Concat(allWipes, keeps), wipe.Cluster); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkEtcd refuses wipes that leave too little of etcd while anything of the cluster stays. At apply a destroy can run
// before the create that was to succeed it.
func checkEtcd(claims []*Claim, cluster string) error {
	var leaving, controlPlanes, staying []*Claim

	for _, c := range claims {
		switch {
		case c.Cluster != cluster:
		case c.Fate == Wiped && (c.MemberID != 0 || c.Unasked) && !c.Ordered:
			leaving = append(leaving, c)
		case c.KeepsControlPlane() && !slices.ContainsFunc(controlPlanes, c.sameMachine):
			controlPlanes = append(controlPlanes, c)
		case c.Fate == Kept, c.Fate == Bootstrap:
			staying = append(staying, c)
		}
	}
	if staying = slices.Concat(controlPlanes, staying); len(staying) == 0 || len(leaving) == 0 {
		return nil
	}

	switch size, remaining := votersLeft(leaving, staying); {
	case remaining <= 0:
		return fmt.Errorf("node %s: this plan would wipe etcd's last copy, while the cluster is still wanted by %s\n"+
			"If a resource was renamed, add a moved block; if the machine goes to another resource, apply reset_on_destroy = false first. "+
			"To replace every control plane, take two steps: add the new ones "+
			"and apply, then remove the old ones. To start from nothing, destroy the cluster first", leaving[len(leaving)-1].Target, staying[0].Name)
	case size > 0 && !safety.MayShrink(size, remaining, len(controlPlanes)):
		return fmt.Errorf("node %s: this plan could take etcd from %d voters to %d before their successors vote\n"+
			"Replace one control plane in each apply. Or add the new ones and apply until they vote, then remove the old ones",
			leaving[len(leaving)-1].Target, size, remaining)
	default:
		return nil
	}
}

// votersLeft takes each control plane that could not be asked for one more voter that leaves. The size is 0 if unknown.
func votersLeft(leaving, staying []*Claim) (size, remaining int) {
	asked := xslices.Filter(leaving, func(c *Claim) bool { return !c.Unasked })
	if len(asked) > 0 {
		left := xslices.Filter(asked[0].Voters, func(id uint64) bool {
			return !slices.ContainsFunc(asked, func(c *Claim) bool { return c.MemberID == id })
		})
		return asked[0].Size, len(left) - (len(leaving) - len(asked))
	}

	// With no member list, the node of a talos_bootstrap is the one voter that is known.
	if slices.ContainsFunc(staying, func(c *Claim) bool {
		return c.Fate == Bootstrap && slices.ContainsFunc(leaving, func(gone *Claim) bool { return !gone.Replaced && gone.MayBe(c.Machine) })
	}) {
		return 0, 0
	}
	return 0, 1
}

// checkUnwell refuses a disruption that the rules permit only because its apply cannot see another resource's node,
// which the refresh found unwell. An apply hears nothing of the resources that it has not started.
func checkUnwell(all, added []*Claim) error {
	if slices.ContainsFunc(added, func(c *Claim) bool { return c.Unwell != nil }) {
		added = all
	}

	for _, c := range xslices.Filter(added, func(c *Claim) bool { return c.Outlook != nil }) {
		unwell := xslices.Filter(all, func(other *Claim) bool { return other.Unwell != nil && other.Cluster == c.Cluster })
		if verdict := c.Outlook.Verdict(xslices.Map(unwell, func(other *Claim) safety.Node { return *other.Unwell })...); verdict.Step != safety.Go {
			return node.Errorf(c.Target, "is %s", verdict.Reason).WithHint(verdict.Fix)
		}
	}
	return nil
}
