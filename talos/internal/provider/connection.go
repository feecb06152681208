package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/observe"
	"terraform-provider-talos/talos/internal/problem"
	"terraform-provider-talos/talos/internal/sdkserver"
)

const (
	// refreshLimit is how long a refresh waits for a node.
	refreshLimit = 5 * time.Second
	// importLimit is how long an import does.
	importLimit = 30 * time.Second
)

// nodeAddress says which node a type is about.
type nodeAddress struct {
	Endpoint attr.String `attr:"endpoint"`
	Node     attr.String `attr:"node"`
}

// connection is how a managed resource reaches its node.
type connection struct {
	nodeAddress
	ownCredentials
}

// readConnection is that of a data source or an ephemeral resource.
type readConnection struct {
	nodeAddress
	credentialArguments
}

func (r readConnection) full() connection {
	return connection{r.nodeAddress, ownCredentials{credentialArguments: r.credentialArguments}}
}

func readConnectionSchema() sdkserver.Schema {
	return sdkserver.Schema{
		"endpoint": optionalString("Address to connect to: a name, IPv4 or IPv6, with or without a port. Defaults to `node`."),
		"node":     optionalString("Address of the node, to which `endpoint` forwards. Defaults to `endpoint`; set at least one."),
		// All three are sensitive because they are usually cut from a sensitive talosconfig, and an
		// argument that turns sensitive is planned as an update.
		"machine_ca":  secret(optionalString("CA certificate of the Talos API, as PEM.")),
		"machine_crt": secret(optionalString("Client certificate, as PEM.")),
		"machine_key": secret(optionalString("Key of the client certificate, as PEM.")),
		"talos_config": secret(optionalString(
			"Text of a talosconfig, in place of the three PEM arguments. With neither, the provider's credentials are used.")),
	}
}

func connectionSchema() sdkserver.Schema {
	return readConnectionSchema().With(sdkserver.Schema{
		"talos_config_wo": secret(writeOnly(optionalString(
			"Like `talos_config`, but never stored. Refresh and destroy then use the provider's credentials."))),
	})
}

func (a nodeAddress) known() bool { return attr.Known(a.Endpoint, a.Node) }

// spelled is the node as the HCL has it. It is "" before a create, and while the address is unknown.
func (a nodeAddress) spelled() string {
	if !a.Node.IsKnown() {
		return ""
	}

	return cmp.Or(a.Node.Value, a.Endpoint.Value)
}

// target reads the address. Messages call Node by the given name.
func (a nodeAddress) target(nodeArgument string) (node.Target, error) {
	if a.spelled() == "" {
		return node.Target{}, problem.New(nodeArgument, "is missing; give the node's address")
	}

	if _, err := optionalAddress("endpoint", a.Endpoint.Value); err != nil {
		return node.Target{}, err
	}

	if _, err := optionalAddress(nodeArgument, a.Node.Value); err != nil {
		return node.Target{}, err
	}

	target, err := node.NewTarget(a.Endpoint.Value, a.Node.Value)

	return target, problem.Blame(nodeArgument, err)
}

// movedFrom reports whether this is, or may be, another node than the one in state.
func (a nodeAddress) movedFrom(prior nodeAddress) bool {
	if prior.spelled() == "" || attr.FieldsEqual(a, prior) {
		return false
	}

	before, _ := node.ParseAddress(prior.spelled())
	after, _ := node.ParseAddress(a.spelled())

	return before != after
}

// optionalAddress gives the zero address for empty text.
func optionalAddress(argument, text string) (node.Address, error) {
	if text == "" {
		return node.Address{}, nil
	}

	address, err := node.ParseAddress(text)

	return address, problem.Blame(argument, err)
}

// addressesOf skips empty and unknown elements.
func addressesOf(argument string, list attr.List) ([]node.Address, error) {
	var addresses []node.Address

	for i, item := range list.Value {
		address, err := optionalAddress(problem.Index(argument, i), item)
		if err != nil {
			return nil, err
		}

		if item != "" {
			addresses = append(addresses, address)
		}
	}

	return addresses, nil
}

// machine gives the node with credentials for it.
func (s *session) machine(c connection) (observe.Machine, error) {
	target, targetErr := c.target("node")
	credentials, credentialsErr := s.credentials(c.ownCredentials)

	return observe.Machine{Target: target, Credentials: credentials}, errors.Join(targetErr, credentialsErr)
}

// checkConnection refuses at plan what can be known to be wrong. It reads no file and dials nothing.
func (s *session) checkConnection(prior, config connection) error {
	var targetErr, credentialsErr error

	creating := prior.spelled() == ""

	if config.nodeAddress.known() && (creating || !attr.FieldsEqual(config.nodeAddress, prior.nodeAddress)) {
		_, targetErr = config.target("node")
	}

	switch {
	case !config.ownCredentials.known():
	case config.given():
		_, credentialsErr = s.credentials(config.ownCredentials)
	case creating && !s.hasCredentials():
		credentialsErr = errNoCredentials
	}

	return errors.Join(targetErr, credentialsErr)
}

// plannedMachine has no target while the address is unknown.
func (s *session) plannedMachine(prior, config connection) observe.Machine {
	machine := observe.Machine{Credentials: s.plannedCredentials(prior.ownCredentials, config.ownCredentials)}
	if config.nodeAddress.known() {
		machine.Target, _ = config.target("node") // checkConnection reports a bad one.
	}

	return machine
}

// importedMachine reads an import ID, NODE or NODE@ENDPOINT. An import has only the provider's credentials.
func (s *session) importedMachine(id string) (nodeAddress, observe.Machine, error) {
	address, endpoint, _ := strings.Cut(id, "@")

	imported := nodeAddress{Node: attr.New(address)}
	if endpoint != "" {
		imported.Endpoint.Set(endpoint)
	}

	target, err := node.NewTarget(endpoint, address)
	if err != nil {
		return imported, observe.Machine{}, fmt.Errorf("the import ID must be a node's address, or NODE@ENDPOINT: %w", err)
	}

	if !s.hasCredentials() {
		return imported, observe.Machine{}, errors.New("an import needs the provider's credentials: set TALOSCONFIG, or the provider's talos_config_path")
	}

	credentials, err := s.credentials(ownCredentials{})

	return imported, observe.Machine{Target: target, Credentials: credentials}, err
}

// warnUnrefreshed says why a refresh keeps state: unreachable is not deleted.
func warnUnrefreshed(op *sdkserver.Operation, err error) {
	if !errors.Is(err, errCredentialsUnknown) {
		op.Warnf("%w\nThe node could not be read, so its state is kept as it was.", err)
	}
}

// ask is node.Visit for a machine and a method of the client.
func ask[T any](ctx context.Context, machine observe.Machine, limit time.Duration, question func(*node.Client, context.Context) (T, error)) (T, error) {
	return node.Visit(ctx, machine.Target, machine.Credentials, limit, func(ctx context.Context, client *node.Client) (T, error) {
		return question(client, ctx)
	})
}
