package talos

import (
	"crypto/x509"
	"slices"
	"time"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
)

// HCL written for tensor5/talos finds and replaces placeholderEndpoint. The provider never dials it.
const placeholderEndpoint = "127.0.0.1"

var adminRoles = []string{"os:admin"}

// planCredentials mints nothing: what needs a new certificate stays unknown until apply.
func (c *cluster) planCredentials() error {
	if c.prior.str("machine_crt") == "" && c.changed("secrets") {
		c.next.setUnknown("machine_ca", "machine_crt", "machine_key", "talos_config")

		return nil
	}

	if c.changed("crt_ttl", "renew_before") {
		c.next.setUnknown("machine_crt", "machine_key", "talos_config")

		return nil
	}

	if crt := parseCertificate(c.prior.str("machine_crt")); crt != nil && slices.Contains(crt.ExtKeyUsage, x509.ExtKeyUsageServerAuth) {
		c.warnf("talos_config: Talos 1.12 and later refuse this admin certificate, because it is also valid for servers\n" +
			"So do earlier releases once they run a config in the v1.3 format or later. " +
			`To reissue it from the same CA, set crt_ttl = "8760h" on this talos_gen_config and apply. No machine config changes.`)
	}

	if !c.next.known("cluster_name") || !c.endpointsKnown() {
		c.next.setUnknown("talos_config")

		return nil
	}

	if c.changed("cluster_name") || !slices.Equal(c.endpointsOf(c.prior), c.endpointsOf(c.next)) {
		return c.writeTalosconfig()
	}

	return nil
}

func (c *cluster) endpointsKnown() bool {
	return c.next.known("node") || present(c.next["node"]) && !slices.ContainsFunc(c.next.blocks("node"), func(block object) bool {
		return block == nil || !block.known("address", "endpoint", "role")
	})
}

func (c *cluster) endpointsOf(o object) []string {
	var endpoints []string

	for _, n := range c.nodesOf(o) {
		if endpoint := n.target.Endpoint.String(); n.role == machineconfig.ControlPlane && !slices.Contains(endpoints, endpoint) {
			endpoints = append(endpoints, endpoint)
		}
	}

	if len(endpoints) == 0 {
		return []string{placeholderEndpoint}
	}

	return endpoints
}

// fillCredentials settles at apply what the plan left unknown.
func (c *cluster) fillCredentials(now time.Time) error {
	if c.next.known("machine_crt", "talos_config") {
		return nil
	}

	if stored := c.prior.str("machine_crt"); stored == "" || c.changed("crt_ttl") || renewalDue(c.next, stored, now) {
		return c.issueAdmin(now)
	}

	c.next["machine_crt"], c.next["machine_key"] = c.prior["machine_crt"], c.prior["machine_key"]

	return c.writeTalosconfig()
}

// renewIfDue runs at refresh, so that the new certificate is known to the plan of all that use it.
func (c *cluster) renewIfDue(now time.Time) error {
	if !renewalDue(c.next, c.next.str("machine_crt"), now) {
		return nil
	}

	return c.issueAdmin(now)
}

func (c *cluster) issueAdmin(now time.Time) error {
	ttl, err := c.next.duration("crt_ttl", defaultCrtTTL)
	if err != nil {
		return err
	}

	certificate, err := c.issue(now, ttl)
	if err != nil {
		return err
	}

	setPEMs(c.next, certificate)

	return c.writeTalosconfig()
}

func (c *cluster) issue(from time.Time, ttl time.Duration) (machineconfig.ClientCertificate, error) {
	secrets, err := c.secrets()
	if err != nil {
		return machineconfig.ClientCertificate{}, err
	}

	return secrets.IssueClient(adminRoles, from, ttl)
}

func (c *cluster) writeTalosconfig() error {
	talosconfig, err := pemsOf(c.next).Talosconfig(c.next.str("cluster_name"), c.endpointsOf(c.next), nil)
	if err == nil {
		c.next.setStr("talos_config", talosconfig)
	}

	return err
}

// workingCredentials are made for one operation and never stored, so that an expired or outdated
// admin certificate locks nobody out. They are backdated for nodes whose clock is behind.
func (c *cluster) workingCredentials() (node.Credentials, error) {
	const backdating, lifetime = 24 * time.Hour, 8 * 24 * time.Hour

	certificate, err := c.issue(time.Now().Add(-backdating), lifetime)
	if err != nil {
		return node.Credentials{}, err
	}

	return node.NewCredentials(certificate.CA, certificate.Crt, certificate.Key)
}
