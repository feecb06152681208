package preflight

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
)

// Change is the next config of a running node.
type Change struct {
	Active, Next *machineconfig.Config
	// Talos gives the release that will run it.
	Talos func(context.Context) (node.Version, error)
	// Moves is set if the node is expected at another address afterwards.
	Moves bool
	// Tried is set if the node undoes a change that cuts it off, and Staged if the change is to wait for a boot.
	Tried, Staged bool
}

// Check refuses what is sure to stop the node or to cut it off, and warns of what may. What the machine does not say passes.
func (ch Change) Check(ctx context.Context, c *node.Client) (warnings []string, err error) {
	for _, check := range []func(context.Context, *node.Client) (doubt, certainty *node.Error){
		ch.checkRelease, ch.checkAddress, ch.checkEncryption, ch.checkIssuer, ch.checkInstallDisk,
	} {
		doubt, certainty := check(ctx, c)
		if certainty != nil {
			return warnings, certainty
		}
		if doubt != nil {
			warnings = append(warnings, doubt.Error())
		}
	}
	return warnings, nil
}

func (ch Change) checkRelease(ctx context.Context, c *node.Client) (_, certainty *node.Error) {
	talos, _ := ch.Talos(ctx)
	return nil, errorOfFaults(c.Target(), talos, without(faultsOn(ch.Next, talos), faultsOn(ch.Active, talos)))
}

func faultsOn(config *machineconfig.Config, talos node.Version) []string {
	if release, known := releaseOf(talos); known {
		return config.FaultsOn(release)
	}
	return nil
}

func errorOfFaults(target node.Target, talos node.Version, faults []string) *node.Error {
	if len(faults) == 0 {
		return nil
	}
	return node.Errorf(target, "its config does not work on Talos %s: %s", talos, strings.Join(faults, "; and "))
}

func without(all, known []string) []string {
	return slices.DeleteFunc(all, func(one string) bool { return slices.Contains(known, one) })
}

func (ch Change) checkAddress(ctx context.Context, c *node.Client) (doubt, certainty *node.Error) {
	if ch.Moves || !slices.ContainsFunc(ch.Active.ChangedPaths(ch.Next), machineconfig.SetsLinks) {
		return nil, nil
	}

	doubt, certainty = checkAddress(ctx, c, c.Target(), ch.Active, ch.Next, "to move it, change its address in the HCL in the same edit")
	if ch.Tried && certainty != nil {
		return certainty, nil
	}
	return doubt, certainty
}

// checkAddress holds next against the address at which the node is reached. Active is nil in maintenance mode.
func checkAddress(ctx context.Context, c *node.Client, target node.Target, active, next *machineconfig.Config, toMove string) (doubt, certainty *node.Error) {
	at, err := c.Attachment(ctx, target.Node.IPs(ctx))
	if at == nil || err != nil || slices.Contains(slices.Concat(next.StaticAddresses(), next.VirtualIPs()), at.Address.String()) {
		return nil, nil //nolint:nilerr // What cannot be read refuses nothing.
	}

	wasStatic := active != nil && slices.Contains(active.StaticAddresses(), at.Address.String())
	wasLeased := at.Address.Is4() && (active == nil && at.Link.Physical || active != nil && active.MayLease(at.Link, at.Others))

	switch link, leases := at.Link.Names[0], at.Address.Is4() && next.MayLease(at.Link, at.Others); {
	case leases && wasStatic && !wasLeased:
		return node.Errorf(target, "its config gives up the static address %s, which it keeps only if DHCP hands out the same", at.Address).WithHint(toMove), nil
	case leases:
		return nil, nil
	case wasStatic:
		return nil, node.Errorf(target, "its config gives up %s, the address at which it is reached", at.Address).WithHint("keep that address; " + toMove)
	case wasLeased:
		return nil, node.Errorf(target, "its config would end DHCP on %s, and so take away %s, the address at which it is reached", link, at.Address).
			WithHint(fmt.Sprintf("any setting for a link ends its default DHCP, and any link document that of all, so add dhcp: true to the interface, "+
				"or a DHCPv4Config named %s, or the address itself; %s", link, toMove))
	default:
		return nil, nil
	}
}

// checkEncryption knows that Talos encrypts only an empty volume, and cannot open one whose keys have left the config.
func (ch Change) checkEncryption(ctx context.Context, c *node.Client) (doubt, certainty *node.Error) {
	before, after := ch.Active.Encryption(), ch.Next.Encryption()

	for _, id := range slices.Sorted(maps.Keys(before)) {
		wanted, stays := after[id]
		if !stays || wanted == before[id] {
			continue
		}
		if volume, _ := c.Volume(ctx, id); volume != nil && (!volume.Exists || volume.Encrypted == wanted) {
			continue
		}

		turn := map[bool]string{true: "on", false: "off"}[wanted]
		fault := node.Errorf(c.Target(), "its config turns encryption %s for the volume %s, which is in use, so that it would not be mounted at the next boot", turn, id)
		if ch.Staged {
			return fault.WithHint("wipe that volume with `talosctl reset` or `talosctl wipe disk`, before any other reboot"), nil
		}
		return nil, fault.WithHint("only an empty volume can change, so take one node at a time: apply reset_on_destroy = true, remove the node, " +
			`and add it again with this config; or apply this with mode = "staged", and wipe that volume with talosctl before any other reboot`)
	}
	return nil, nil
}

func (ch Change) checkIssuer(ctx context.Context, c *node.Client) (doubt, certainty *node.Error) {
	loss := ch.Active.LosesIssuer(ch.Next)
	if loss == nil {
		return nil, nil
	}
	if hasData, _ := c.HasEtcdData(ctx); !hasData {
		return nil, nil
	}

	if loss.Chosen {
		return node.Errorf(c.Target(), "gets another service account issuer, which voids the token of every running pod").
			WithHint("restart the pods afterwards, or keep the old issuer in the list"), nil
	}
	return nil, node.Errorf(c.Target(), "its new cluster endpoint would void the token of every running pod, as the endpoint is their issuer").
		WithHint(fmt.Sprintf("keep the issuer with this patch for the control planes: %q", loss.Patch))
}

func (ch Change) checkInstallDisk(ctx context.Context, c *node.Client) (doubt, _ *node.Error) {
	if disk := ch.Next.Install().Disk; disk != ch.Active.Install().Disk {
		disks, _ := c.Disks(ctx)
		return idleInstallDisk(c.Target(), disks, disk), nil
	}
	return nil, nil
}
