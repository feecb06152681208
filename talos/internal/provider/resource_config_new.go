package provider

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/genconfig"
	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/problem"
	"terraform-provider-talos/talos/internal/sdkserver"
)

type configNewModel struct {
	genconfig.Renewal
	clientConfig
}

// clientConfig is what the resource and its ephemeral form share.
type clientConfig struct {
	genconfig.PEMs
	clientContext

	WithSecrets attr.String `attr:"with_secrets"`
	Roles       attr.List   `attr:"roles"`
	TalosConfig attr.String `attr:"talos_config"`
	ExpiresAt   attr.String `attr:"expires_at"`
}

// clientContext is the part of a talosconfig that needs no new certificate.
type clientContext struct {
	Endpoints attr.List   `attr:"endpoints"`
	Nodes     attr.List   `attr:"nodes"`
	Context   attr.String `attr:"context"`
}

type configNewCall = sdkserver.Call[configNewModel]

func clientConfigSchema() sdkserver.Schema {
	return sdkserver.Schema{
		"with_secrets": secret(requiredString("Text or `@file` of a `secrets.yaml` or of a control plane config, whose CA signs the certificate.")),
		"roles":        optionalList("Roles of the certificate, such as `os:reader`, `os:operator` or `os:etcd:backup`. Defaults to `os:admin`."),
		"endpoints":    optionalList("Addresses that talosctl connects to by default."),
		"nodes":        optionalList("Nodes that talosctl acts on by default."),
		"context":      optionalString("Name of the talosconfig's context. Defaults to the first role without `os:`."),

		"talos_config": secret(outputString("The talosconfig.")),
		"machine_ca":   outputString("CA certificate of the Talos API, as PEM."),
		"machine_crt":  outputString("The client certificate, as PEM."),
		"machine_key":  secret(outputString("Key of the client certificate, as PEM.")),
		"expires_at":   outputString("When the certificate expires, in RFC 3339."),
	}
}

func (s *session) configNewResource() sdkserver.Resource[configNewModel] {
	return sdkserver.Resource[configNewModel]{
		Description: "Makes a talosconfig with the given roles, as `talosctl config new` does, but offline from the cluster's secrets. " +
			"Talos cannot revoke a certificate, so it stays valid after destroy until it expires.",
		Schema: renewalSchema().With(clientConfigSchema()),
		Plan:   planConfigNew,
		Create: s.applyConfigNew,
		Read:   s.readConfigNew,
		Update: s.applyConfigNew,
	}
}

func planConfigNew(_ context.Context, c *configNewCall) error {
	prior, next := c.Prior, &c.Next

	ca, trialErr := next.tryIssue()

	if err := errors.Join(next.check(), trialErr); err != nil {
		return err
	}

	switch {
	// with_secrets may be a whole config, which changes for many reasons other than a new CA.
	case c.Creating(), ca != prior.MachineCA.Value && !next.WithSecrets.Equal(prior.WithSecrets),
		!next.Roles.Equal(prior.Roles), !attr.FieldsEqual(next.Renewal, prior.Renewal):
		attr.SetFieldsUnknown(&next.PEMs)
		attr.SetUnknown(&next.TalosConfig, &next.ExpiresAt)
	case !attr.FieldsKnown(next.clientContext):
		next.TalosConfig.SetUnknown()
	case !attr.FieldsEqual(next.clientContext, prior.clientContext):
		return next.writeTalosconfig()
	}

	return nil
}

func (m *configNewModel) check() error {
	_, endpointsErr := addressesOf("endpoints", m.Endpoints)
	_, nodesErr := addressesOf("nodes", m.Nodes)
	err := errors.Join(m.Check(), endpointsErr, nodesErr)

	// The default is the strongest role, so a list that came out empty must not fall back to it.
	if m.Roles.State == attr.Present && len(attr.NonEmpty(m.Roles)) == 0 {
		err = errors.Join(err, problem.New("roles", "is empty; name at least one, such as os:reader"))
	}

	return err
}

// tryIssue checks the secrets and the roles as far as they are known, and gives the CA if that is.
func (m *configNewModel) tryIssue() (ca string, err error) {
	if !m.WithSecrets.IsKnown() {
		return "", problem.Blame("roles", machineconfig.CheckRoles(m.roles()))
	}

	certificate, err := m.issue(time.Now())

	return certificate.CA, err
}

func (s *session) applyConfigNew(_ context.Context, c *configNewCall) error {
	if c.Next.MachineCrt.IsKnown() {
		return nil
	}

	return c.Next.renew(s.now())
}

// readConfigNew renews at refresh, so that the new certificate is known to the plan of all that use it.
func (s *session) readConfigNew(_ context.Context, c *configNewCall) error {
	if now := s.now(); c.Next.Due(c.Next.MachineCrt.Value, now) {
		c.Warn(c.Next.renew(now))
	}

	return nil
}

func (m *configNewModel) roles() []string {
	if roles := attr.NonEmpty(m.Roles); len(roles) > 0 {
		return roles
	}

	return []string{genconfig.AdminRole}
}

func (m *configNewModel) issue(now time.Time) (machineconfig.ClientCertificate, error) {
	ttl, ttlErr := m.TTL()
	secrets, secretsErr := machineconfig.ParseSecrets(m.WithSecrets.Value)
	text, _, _ := machineconfig.Dereference(m.WithSecrets.Value) // That has had its error.

	if err := errors.Join(ttlErr, problem.Blame("with_secrets", secretsErr)); err != nil {
		return machineconfig.ClientCertificate{}, err
	}

	certificate, err := secrets.IssueClient(m.roles(), now, ttl)

	// A config has the other CA of a rotation among those that it accepts, and not among its secrets.
	if config, err := machineconfig.Parse(text); err == nil && config.MachineCA() != "" {
		certificate.CA = config.Trust().TalosCAs()
	}

	return certificate, problem.Blame("roles", err)
}

func (m *configNewModel) renew(now time.Time) error {
	certificate, err := m.issue(now)
	if err != nil {
		return err
	}

	m.PEMs = genconfig.PEMsOf(certificate)
	m.ExpiresAt.Set(genconfig.ParseCertificate(certificate.Crt).NotAfter.UTC().Format(time.RFC3339))

	return m.writeTalosconfig()
}

func (m *configNewModel) writeTalosconfig() error {
	name := cmp.Or(m.Context.Value, strings.TrimPrefix(m.roles()[0], "os:"))

	talosconfig, err := m.Certificate().Talosconfig(name, attr.NonEmpty(m.Endpoints), attr.NonEmpty(m.Nodes))
	if err == nil {
		m.TalosConfig.Set(talosconfig)
	}

	return err
}
