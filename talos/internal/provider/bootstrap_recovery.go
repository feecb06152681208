package provider

import (
	"context"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/problem"
)

// warnOfUnusedSnapshot holds back at plan unless the node has etcd data: Terraform plans an update before a
// replacement too, and shows that update's warnings.
func (s *session) warnOfUnusedSnapshot(ctx context.Context, c *bootstrapCall) {
	machine := s.plannedMachine(c.Prior.connection, c.Config.connection)
	if machine.Target == (node.Target{}) || machine.Credentials.Cluster() == "" {
		return
	}

	if hasData, _ := ask(ctx, machine, refreshLimit, (*node.Client).HasEtcdData); hasData {
		c.Warn(errUnusedSnapshot)
	}
}

var errUnusedSnapshot = problem.New("recover_from", "restores nothing on an existing talos_bootstrap; a restore needs -replace, and control planes that have no etcd data")

func snapshotAdded(c *bootstrapCall) bool {
	return !c.Creating() && c.Next.RecoverFrom.IsSet() && !c.Next.RecoverFrom.Equal(c.Prior.RecoverFrom)
}
