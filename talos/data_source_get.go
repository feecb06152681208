package talos

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"

	"terraform-provider-talos/talos/internal/node"
)

func getDataSource() resourceType {
	return resourceType{
		description: "Reads a node's resources, such as its disks or links, as `talosctl get -o json` does. With `insecure` it " +
			"works in maintenance mode. Give credentials as well, and the same block still works once the node is configured.",
		attributes: connectionAttributes().with(attributes{
			"type":        requiredString("Type of the resources, or one of its aliases, such as `disks` or `links`. `rd` lists the types."),
			"resource_id": optionalString("ID of the one resource to read. Defaults to all of the type."),
			"namespace":   optionalString("Namespace of the resources. Defaults to that of the type."),
			"insecure":    optionalBool("If the node is in maintenance mode, read it over unverified TLS."),

			"cert_fingerprint": nodeAttributes()["cert_fingerprint"],

			"json": outputString("JSON array of the resources, each with `metadata`, `spec` and `node`. Empty if `sensitive` is true."),
			"sensitive": output(optionalBool(
				"Whether the type can hold secrets: Talos marks it so, or it holds manifests, environment values or tokens.")),
			"sensitive_json": secret(outputString("That array, for a sensitive type alone. Like any data source, it is stored in state.")),
		}),
		timeouts:       []string{schema.TimeoutRead},
		defaultTimeout: time.Minute,
		read:           readGet,
	}
}

func readGet(ctx context.Context, c *call) error {
	query := node.Query{Type: c.config.str("type"), Namespace: c.config.str("namespace"), ID: c.config.str("resource_id")}

	reader, err := readerOf(c)
	if query.Type == "" {
		err = errors.Join(err, problemf("type", `is empty; name one, such as "disks"`))
	}

	if err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, c.timeout(schema.TimeoutRead))
	defer cancel()

	resources, err := reader.Get(ctx, query)
	if err != nil {
		return err
	}

	plain, hidden := resources.JSON, ""
	if resources.Sensitive {
		plain, hidden = hidden, plain
	}

	c.next.setStr("json", plain)
	c.next.setStr("sensitive_json", hidden)
	c.next.setFlag("sensitive", resources.Sensitive)
	c.next.setStr("id", strings.Join([]string{reader.Target.String(), query.Namespace, query.Type, query.ID}, "/"))

	return nil
}

func readerOf(c *call) (node.Reader, error) {
	spec, err := decodeNode(c.config, "node")
	reader := node.Reader{Target: spec.target, Insecure: spec.insecure, Fingerprints: spec.fingerprints}

	credentials, credentialsErr := c.credentialsOf(c.config)

	switch {
	case credentialsErr == nil:
		reader.Credentials = &credentials
	case spec.insecure && !hasOwnCredentials(c.config):
		// The provider's are missing, or are yet to be made from what this read finds.
	default:
		err = errors.Join(err, credentialsErr)
	}

	return reader, err
}
