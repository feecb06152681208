package plan

import (
	"context"
	"slices"

	"github.com/siderolabs/gen/xslices"

	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/rollout"
	"terraform-provider-talos/talos/internal/roster"
	"terraform-provider-talos/talos/internal/safety"
)

// endsCluster reports whether the resource is destroyed together with every machine of its cluster, so that no workload
// is left to protect. It is asked only where that would change anything.
//
// The CLI plans a destroy before those of the resources that it depends on, so the rest cannot be waited for. But the
// command destroy has just planned all that it covers, in another process. With -target, that leaves machines out.
func (r *resource) endsCluster(ctx context.Context) bool {
	guarded := len(r.run.Selectors()) > 0
	i := slices.IndexFunc(r.Releases, func(release rollout.Removal) bool { return release.Wipes() && (release.Drain || guarded) })
	if !r.Destroys || i < 0 {
		return false
	}

	from := r.Releases[i].Machine
	going := xslices.Map(r.Releases, func(release rollout.Removal) observe.Machine { return release.Machine })

	earlier := r.run.Roster.PlannedEarlier(r.run.ClusterKey(from.Credentials))
	if !r.refreshed.Load() && slices.ContainsFunc(earlier, func(c *roster.Claim) bool { return c.Resource == r.Resource }) &&
		slices.ContainsFunc(earlier, func(c *roster.Claim) bool { return c.Fate == roster.Bootstrap }) {
		for _, c := range xslices.Filter(earlier, func(c *roster.Claim) bool { return c.Fate == roster.Kept }) {
			going = append(going, c.Machine)
		}
	}

	all := r.run.Cluster(from.Credentials).Machines(ctx, from)
	return len(all) > 0 && !slices.ContainsFunc(all, func(live safety.Machine) bool {
		return !slices.ContainsFunc(going, func(m observe.Machine) bool { return safety.SameMachine(live, m.Identity()) != safety.No })
	})
}

// EndsCluster reports whether the plan of a destroy found that the whole cluster goes.
func (p *Planner) EndsCluster(ticket roster.Ticket) bool {
	return len(p.run.Roster.Claims(func(c *roster.Claim) bool { return c.Owner == ticket && c.EndsCluster })) > 0
}
