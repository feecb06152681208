package provider

import (
	"slices"
	"sync"
	"time"

	"terraform-provider-talos/talos/internal/genconfig"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
)

// lentCredentials are for the plans that follow, and never for an apply. A talosconfig that is yet to be issued is unknown
// to them, although the secrets that will sign it are known.
type lentCredentials struct {
	mu  sync.Mutex
	all []node.Credentials
}

func (l *lentCredentials) add(credentials node.Credentials) {
	l.mu.Lock()
	defer l.mu.Unlock()

	l.all = append(l.all, credentials)
}

// find gives those of the config's cluster.
func (l *lentCredentials) find(config *machineconfig.Config) (node.Credentials, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()

	i := slices.IndexFunc(l.all, func(lent node.Credentials) bool { return lent.Trusts(config.MachineCA()) })
	if i < 0 {
		return node.Credentials{}, false
	}

	return l.all[i], true
}

// lendCredentials lets the resources that wait for this talos_config reach their nodes at plan.
func (c *cluster) lendCredentials() error {
	if c.Next.TalosConfig.IsKnown() || c.Next.Secrets.Value == "" {
		return nil
	}

	credentials, err := c.workingCredentials()
	if err == nil {
		c.lent.add(credentials)
	}

	return err
}

// borrowCredentials stands in at plan for credentials that are not known yet. It gives zero ones if this run has not
// seen the secrets of the config's cluster.
func (s *session) borrowCredentials(text string, config *machineconfig.Config) node.Credentials {
	if credentials, found := s.lent.find(config); found {
		return credentials
	}

	// Only a control plane's config holds the secrets.
	secrets, err := machineconfig.ParseSecrets(text)
	if err != nil {
		return node.Credentials{}
	}

	credentials, err := genconfig.WorkingCredentials(secrets, time.Now())
	if err == nil {
		s.lent.add(credentials)
	}

	return credentials
}
