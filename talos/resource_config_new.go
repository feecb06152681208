package talos

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"terraform-provider-talos/talos/internal/machineconfig"
)

var clientCertificateOutputs = []string{"machine_ca", "machine_crt", "machine_key", "expires_at"}

func configNewResource() resourceType {
	return resourceType{
		description: "Makes a talosconfig with the given roles, as `talosctl config new` does, but offline from the cluster's secrets. " +
			"Talos cannot revoke a certificate, so it stays valid after destroy until it expires.",
		attributes: renewalAttributes().with(attributes{
			"with_secrets": secret(requiredString("Text of a `secrets.yaml` or of a control plane config, whose CA signs the certificate.")),
			"roles":        optionalList("Roles of the certificate, such as `os:reader`, `os:operator` or `os:etcd:backup`. Defaults to `os:admin`."),
			"endpoints":    optionalList("Addresses that talosctl dials by default."),
			"nodes":        optionalList("Nodes that talosctl means by default."),
			"context":      optionalString("Name of the talosconfig's context. Defaults to the first role without `os:`."),

			"talos_config": secret(outputString("The talosconfig.")),
			"machine_ca":   outputString("CA certificate of the Talos API, as PEM."),
			"machine_crt":  outputString("The client certificate, as PEM."),
			"machine_key":  secret(outputString("Key of the client certificate, as PEM.")),
			"expires_at":   outputString("When the certificate expires, in RFC 3339."),
		}),
		plan:   planConfigNew,
		create: createConfigNew,
		read:   readConfigNew,
		update: updateConfigNew,
	}
}

func planConfigNew(_ context.Context, c *call) error {
	_, endpointsErr := addressesOf(c.next, "endpoints")
	_, nodesErr := addressesOf(c.next, "nodes")
	ca, trialErr := tryIssue(c.config)

	if err := errors.Join(checkRenewal(c.next), endpointsErr, nodesErr, trialErr); err != nil {
		return err
	}

	switch {
	// with_secrets may be a whole config, which changes for many reasons other than a new CA.
	case c.creating(), ca != c.prior.str("machine_ca"), c.changed("roles", "crt_ttl", "renew_before"):
		c.next.setUnknown(append([]string{"talos_config"}, clientCertificateOutputs...)...)
	case !c.next.known("endpoints", "nodes", "context"):
		c.next.setUnknown("talos_config")
	case c.changed("endpoints", "nodes", "context"):
		return writeClientConfig(c.next)
	}

	return nil
}

// tryIssue checks the secrets and the roles as far as they are known, and gives the CA if that is.
func tryIssue(config object) (ca string, err error) {
	// The default is the strongest role, so a list that came out empty must not fall back to it.
	if config.known("roles") && !config.isNull("roles") && len(config.nonEmptyStrs("roles")) == 0 {
		return "", problemf("roles", "is empty; name at least one, such as os:reader")
	}

	if config.known("with_secrets") {
		certificate, err := issueClient(config, time.Now())

		return certificate.CA, err
	}

	placeholders, err := machineconfig.PlaceholderSecrets(machineconfig.DefaultFormat)
	if err == nil {
		_, err = placeholders.IssueClient(rolesOf(config), time.Now(), defaultCrtTTL)
	}

	return "", blame("roles", err)
}

func createConfigNew(_ context.Context, c *call) error {
	c.next.setStr("id", newID())

	return renewClientConfig(c.next, time.Now())
}

// readConfigNew renews at refresh, so that the new certificate is known to the plan of all that use it.
func readConfigNew(_ context.Context, c *call) error {
	if now := time.Now(); renewalDue(c.next, c.next.str("machine_crt"), now) {
		c.warn(renewClientConfig(c.next, now))
	}

	return nil
}

func updateConfigNew(_ context.Context, c *call) error {
	if c.next.known("machine_crt") {
		return nil
	}

	return renewClientConfig(c.next, time.Now())
}

func rolesOf(o object) []string {
	if roles := o.nonEmptyStrs("roles"); len(roles) > 0 {
		return roles
	}

	return slices.Clone(adminRoles)
}

func issueClient(o object, now time.Time) (machineconfig.ClientCertificate, error) {
	ttl, ttlErr := o.duration("crt_ttl", defaultCrtTTL)
	secrets, secretsErr := machineconfig.ParseSecrets(o.str("with_secrets"))

	if err := errors.Join(ttlErr, blame("with_secrets", secretsErr)); err != nil {
		return machineconfig.ClientCertificate{}, err
	}

	certificate, err := secrets.IssueClient(rolesOf(o), now, ttl)

	return certificate, blame("roles", err)
}

func renewClientConfig(o object, now time.Time) error {
	certificate, err := issueClient(o, now)
	if err != nil {
		return err
	}

	setPEMs(o, certificate)
	o.setStr("expires_at", parseCertificate(certificate.Crt).NotAfter.UTC().Format(time.RFC3339))

	return writeClientConfig(o)
}

func writeClientConfig(o object) error {
	name := cmp.Or(o.str("context"), strings.TrimPrefix(rolesOf(o)[0], "os:"))

	talosconfig, err := pemsOf(o).Talosconfig(name, o.nonEmptyStrs("endpoints"), o.nonEmptyStrs("nodes"))
	if err == nil {
		o.setStr("talos_config", talosconfig)
	}

	return err
}
