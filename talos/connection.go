package talos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"terraform-provider-talos/talos/internal/machineconfig"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/rollout"
)

// refreshLimit is how long a refresh waits for a node.
const refreshLimit = 5 * time.Second

var (
	addressArguments    = []string{"endpoint", "node"}
	pemArguments        = []string{"machine_ca", "machine_crt", "machine_key"}
	credentialArguments = []string{"machine_ca", "machine_crt", "machine_key", "talos_config", "talos_config_wo"}
)

// connectionAttributes say which node is meant and how to prove who asks.
func connectionAttributes() attributes {
	return attributes{
		"endpoint": optionalString("Address that is dialled: a name, IPv4 or IPv6, with or without a port. Defaults to `node`."),
		"node":     optionalString("Address of the node that is meant. Defaults to `endpoint`; set at least one."),
		// All three are sensitive because they are usually cut from a sensitive talosconfig, and an
		// argument that turns sensitive is planned as an update.
		"machine_ca":  secret(optionalString("CA certificate of the Talos API, as PEM.")),
		"machine_crt": secret(optionalString("Client certificate, as PEM.")),
		"machine_key": secret(optionalString("Key of the client certificate, as PEM.")),
		"talos_config": secret(optionalString(
			"Text of a talosconfig, in place of the three PEM arguments. With neither, the provider's credentials are used.")),
	}
}

// managedConnectionAttributes adds the write-only form, which only managed resources can have.
func managedConnectionAttributes() attributes {
	return connectionAttributes().with(attributes{
		"talos_config_wo": writeOnly(optionalString(
			"Like `talos_config`, but never stored. Refresh and destroy then use the provider's credentials.")),
	})
}

// arguments is the configuration where there is one, and else state.
func (c *call) arguments() object {
	if c.config != nil {
		return c.config
	}

	return c.next
}

// member gives the node that the call is about, with credentials for it.
func (c *call) member() (rollout.Member, error) { return c.memberOf(c.arguments()) }

func (s *session) memberOf(o object) (rollout.Member, error) {
	target, targetErr := targetOf(o, "node")
	credentials, credentialsErr := s.credentialsOf(o)

	return rollout.Member{Target: target, Credentials: credentials}, errors.Join(targetErr, credentialsErr)
}

// checkConnection refuses at plan what can be known to be wrong. It reads no file and dials nothing.
func (c *call) checkConnection() error {
	var errs []error

	if c.config.known(addressArguments...) && (c.creating() || c.changed(addressArguments...)) {
		_, err := targetOf(c.config, "node")
		errs = append(errs, err)
	}

	switch {
	case !c.config.known(credentialArguments...):
	case hasOwnCredentials(c.config):
		_, err := c.credentialsOf(c.config)
		errs = append(errs, err)
	case c.creating() && !c.hasCredentials():
		errs = append(errs, errNoCredentials)
	}

	return errors.Join(errs...)
}

// plannedCredentials are those of the HCL, or of state while the HCL's are unknown. They are zero if neither can be
// read yet, which is the apply's to report.
func (c *call) plannedCredentials() node.Credentials {
	source := c.config
	if !source.known(credentialArguments...) {
		if source = c.prior; !hasOwnCredentials(source) {
			return node.Credentials{}
		}
	}

	credentials, _ := c.credentialsOf(source)

	return credentials
}

// plannedMember has no target while the address is unknown.
func (c *call) plannedMember() rollout.Member {
	member := rollout.Member{Credentials: c.plannedCredentials()}
	if c.config.known(addressArguments...) {
		member.Target, _ = targetOf(c.config, "node") // checkConnection reports a bad one.
	}

	return member
}

// talosconfigEndpoints are the control planes, or the ways to them, that the call's credentials came with.
func (c *call) talosconfigEndpoints() (addresses []node.Address) {
	certificate, _, _ := c.certificateOf(c.arguments()) // Bad credentials are reported where they are used.

	for _, endpoint := range certificate.Endpoints {
		if address, err := node.ParseAddress(endpoint); err == nil && endpoint != placeholderEndpoint {
			addresses = append(addresses, address)
		}
	}

	return addresses
}

// failure is that of a resource's one node.
func (c *call) failure() *rollout.Failure { return c.notes.Failures[""] }

// record keeps what the rollout to a resource's one node had to say.
func (c *call) record(report rollout.Report) {
	c.warnAll(report.Warnings)
	c.notes.setFailure("", report.Machines[0].Failure)
}

// warnUnrefreshed says why a refresh keeps state: unreachable is not deleted.
func (c *call) warnUnrefreshed(err error) {
	if !errors.Is(err, errCredentialsUnknown) {
		c.warnf("%w\nThe node could not be read, so its state is kept as it was.", err)
	}
}

func targetOf(o object, nodeArgument string) (node.Target, error) {
	if o.str("endpoint") == "" && o.str(nodeArgument) == "" {
		return node.Target{}, problemf(nodeArgument, "is missing; give the node's address")
	}

	for _, name := range []string{"endpoint", nodeArgument} {
		if o.str(name) == "" {
			continue
		}

		if _, err := node.ParseAddress(o.str(name)); err != nil {
			return node.Target{}, blame(name, err)
		}
	}

	target, err := node.NewTarget(o.str("endpoint"), o.str(nodeArgument))

	return target, blame(nodeArgument, err)
}

// movedToAnotherNode reports whether the plan has, or may have, another address than state.
func (c *call) movedToAnotherNode() bool {
	if c.creating() || !c.changed(addressArguments...) {
		return false
	}

	if !c.next.known("node") || c.next.str("node") == "" && !c.next.known("endpoint") {
		return true
	}

	meant := func(o object) node.Address {
		address, _ := node.ParseAddress(cmp.Or(o.str("node"), o.str("endpoint")))

		return address
	}

	return meant(c.prior) != meant(c.next)
}

func addressesOf(o object, name string) ([]node.Address, error) {
	var addresses []node.Address

	for i, item := range o.strs(name) {
		if item == "" {
			continue
		}

		address, err := node.ParseAddress(item)
		if err != nil {
			return nil, blame(indexed(name, i), err)
		}

		addresses = append(addresses, address)
	}

	return addresses, nil
}

func hasOwnCredentials(o object) bool { return !o.sameAs(nil, credentialArguments...) }

// certificateOf takes the object's own credentials, or else the provider's. source names the
// talosconfig that they came from, and is empty for the PEM arguments.
func (s *session) certificateOf(o object) (certificate machineconfig.ClientCertificate, source string, err error) {
	var given []string

	for _, name := range []string{"talos_config", "talos_config_wo"} {
		if o.isSet(name) {
			given = append(given, name)
		}
	}

	if o.sameAs(nil, pemArguments...) && len(given) == 0 {
		return s.certificate()
	}

	if len(given) == 0 {
		for _, name := range pemArguments {
			if !o.isSet(name) {
				err = errors.Join(err, problemf(name, "is missing; machine_ca, machine_crt and machine_key go together"))
			}
		}

		return pemsOf(o), "", err
	}

	if source = given[0]; len(given) > 1 || !o.sameAs(nil, pemArguments...) {
		return certificate, source, problemf(source, "cannot be set together with other credentials; keep one form")
	}

	certificate, err = machineconfig.ParseTalosconfig(o.str(source), "")

	return certificate, source, blame(source, err)
}

func pemsOf(o object) machineconfig.ClientCertificate {
	return machineconfig.ClientCertificate{CA: o.str("machine_ca"), Crt: o.str("machine_crt"), Key: o.str("machine_key")}
}

func setPEMs(o object, certificate machineconfig.ClientCertificate) {
	o.setStr("machine_ca", certificate.CA)
	o.setStr("machine_crt", certificate.Crt)
	o.setStr("machine_key", certificate.Key)
}

func (s *session) credentialsOf(o object) (node.Credentials, error) {
	certificate, source, err := s.certificateOf(o)
	if err != nil {
		return node.Credentials{}, err
	}

	credentials, err := node.NewCredentials(certificate.CA, certificate.Crt, certificate.Key)

	var bad *node.PEMError
	if errors.As(err, &bad) {
		return credentials, blame(cmp.Or(source, "machine_"+bad.Part), err)
	}

	return credentials, err
}

// adoptNode reads an import ID, NODE or NODE@ENDPOINT. An import has only the provider's credentials.
func (c *call) adoptNode(id string) (rollout.Member, error) {
	address, endpoint, _ := strings.Cut(id, "@")

	target, err := node.NewTarget(endpoint, address)
	if err != nil {
		return rollout.Member{}, fmt.Errorf("the import ID must be a node's address, or NODE@ENDPOINT: %w", err)
	}

	if !c.hasCredentials() {
		return rollout.Member{}, errors.New("an import needs the provider's credentials: set TALOSCONFIG, or the provider's talos_config_path")
	}

	if _, stored := c.next["endpoint"]; stored {
		c.next.setStr("node", address)

		if endpoint != "" {
			c.next.setStr("endpoint", endpoint)
		}
	}

	credentials, err := c.credentialsOf(nil)

	return rollout.Member{Target: target, Credentials: credentials}, err
}

// ask runs one question to a node within a time limit.
func ask[T any](
	ctx context.Context, member rollout.Member, limit time.Duration, question func(*node.Client, context.Context) (T, error),
) (answer T, err error) {
	client, err := node.Dial(member.Target, member.Credentials)
	if err != nil {
		return answer, err
	}
	defer client.Close()

	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()

	return question(client, ctx)
}
