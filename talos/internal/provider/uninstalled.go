package provider

import (
	"context"
	"fmt"

	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/sdkserver"
)

// The create of a talos_gen_config must store its secrets, so it can only warn of a node block that failed.
// It leaves the error to talos_bootstrap.

func uninstalledIn(credentials node.Credentials) string {
	return "uninstalled " + credentials.Cluster()
}

// noteUninstalled takes nil for none.
func (c *cluster) noteUninstalled(err error) {
	var text string
	if err != nil {
		text = err.Error()
	}

	credentials, _ := c.workingCredentials() // Without them no node was tried.
	c.coordinator.Roster.Notices.Post(uninstalledIn(credentials), text)
}

// thenUninstalled fails a step, after its work, for the node blocks that this run could not install.
func (s *session) thenUninstalled(step sdkserver.Step[bootstrapModel]) sdkserver.Step[bootstrapModel] {
	return func(ctx context.Context, c *bootstrapCall) error {
		if err := step(ctx, c); err != nil {
			return err
		}

		credentials, _ := s.credentials(c.Config.ownCredentials) // Without them there is no cluster to look up.
		if trouble := s.coordinator.Roster.Notices.Read(uninstalledIn(credentials)); trouble != "" {
			return fmt.Errorf("the cluster is up, but not every node block of its talos_gen_config got its config\n%s\n"+
				"The secrets are stored. Correct that and apply again; etcd is not bootstrapped twice", trouble)
		}

		return nil
	}
}
