package provider

import (
	"context"
	"errors"
	"strings"
	"time"

	"terraform-provider-talos/talos/internal/attr"
	"terraform-provider-talos/talos/internal/node"
	"terraform-provider-talos/talos/internal/problem"
	"terraform-provider-talos/talos/internal/sdkserver"
)

type getModel struct {
	readConnection

	Type            attr.String `attr:"type"`
	ResourceID      attr.String `attr:"resource_id"`
	Namespace       attr.String `attr:"namespace"`
	Insecure        attr.Bool   `attr:"insecure"`
	CertFingerprint attr.List   `attr:"cert_fingerprint"`

	ID            attr.String `attr:"id"`
	JSON          attr.String `attr:"json"`
	Sensitive     attr.Bool   `attr:"sensitive"`
	SensitiveJSON attr.String `attr:"sensitive_json"`
}

func (s *session) getDataSource() sdkserver.DataSource[getModel] {
	return sdkserver.DataSource[getModel]{
		Description: "Reads a node's resources, such as its disks or links, as `talosctl get -o json` does. With `insecure` it " +
			"works in maintenance mode. Give credentials as well, and the same block still works once the node is configured.",
		Schema: readConnectionSchema().With(sdkserver.Schema{
			"type":        requiredString("Type of the resources, or one of its aliases, such as `disks` or `links`. `rd` lists the types."),
			"resource_id": optionalString("ID of the one resource to read. Defaults to all of the type."),
			"namespace":   optionalString("Namespace of the resources. Defaults to that of the type."),
			"insecure":    optionalBool("If the node is in maintenance mode, read it over unverified TLS."),

			"cert_fingerprint": nodeSchema()["cert_fingerprint"],

			"json": outputString("JSON array of the resources, each with `metadata`, `spec` and `node`. Empty if `sensitive` is true."),
			"sensitive": output(optionalBool(
				"Whether the type can hold secrets: Talos marks it so, or it holds manifests, environment values or tokens.")),
			"sensitive_json": secret(outputString("In place of `json`, if `sensitive` is true. Like any data source, it is stored in state.")),
		}),
		Timeouts: sdkserver.Timeouts{Read: true, Default: time.Minute},
		Read:     s.readGet,
	}
}

func (s *session) readGet(ctx context.Context, c *sdkserver.Call[getModel]) error {
	query := node.Query{Type: c.Config.Type.Value, Namespace: c.Config.Namespace.Value, ID: c.Config.ResourceID.Value}

	reader, err := s.reader(c.Config)
	if query.Type == "" {
		err = errors.Join(err, problem.New("type", `is empty; name one, such as "disks"`))
	}

	if err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, c.Timeout())
	defer cancel()

	resources, err := reader.Get(ctx, query)
	if err != nil {
		return err
	}

	plain, hidden := resources.JSON, ""
	if resources.Sensitive {
		plain, hidden = hidden, plain
	}

	c.Next.JSON.Set(plain)
	c.Next.SensitiveJSON.Set(hidden)
	c.Next.Sensitive.Set(resources.Sensitive)
	c.Next.ID.Set(strings.Join([]string{reader.Target.String(), query.Namespace, query.Type, query.ID}, "/"))

	return nil
}

func (s *session) reader(m getModel) (node.Reader, error) {
	spec, err := parseNode("node", m.nodeAddress, attr.String{}, attr.String{}, nodeOptions{Insecure: m.Insecure, CertFingerprint: m.CertFingerprint})
	reader := node.Reader{Target: spec.target, Insecure: spec.insecure, Fingerprints: spec.fingerprints}

	own := m.full().ownCredentials
	credentials, credentialsErr := s.credentials(own)

	switch {
	case credentialsErr == nil:
		reader.Credentials = &credentials
	case spec.insecure && !own.given():
		// The provider's are missing, or are yet to be made from what this read finds.
	default:
		err = errors.Join(err, credentialsErr)
	}

	return reader, err
}
