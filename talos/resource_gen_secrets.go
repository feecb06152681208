package talos

import (
	"context"
	"fmt"
	"os"

	"terraform-provider-talos/talos/internal/machineconfig"
)

const noRotation = "Running nodes do not take new secrets, and cannot be managed without the old ones. A replacement is no CA rotation, " +
	"and this release has no rotate_ca: use `talosctl rotate-ca`."

func genSecretsResource() resourceType {
	return resourceType{
		description: "Makes a cluster's secrets, as `talosctl gen secrets` does, for `with_secrets`. No argument changes or replaces them.",
		attributes: attributes{
			"talos_version": filledIn(optionalString("Talos version that the kinds of keys must suit. It counts only at create. " +
				"Defaults to `" + machineconfig.DefaultFormat.String() + "`.")),
			"secrets": secret(outputString("The secrets, as the text of a `secrets.yaml`.")),
		},
		plan:        planGenSecrets,
		planDestroy: planDestroyGenSecrets,
		create:      createGenSecrets,
		adopt:       adoptGenSecrets,
	}
}

func planGenSecrets(_ context.Context, c *call) error {
	if c.creating() && !c.config.isSet("talos_version") {
		c.next.setStr("talos_version", machineconfig.DefaultFormat.String())
	}

	_, err := machineconfig.ParseFormat(c.config.str("talos_version"))

	return blame("talos_version", err)
}

func planDestroyGenSecrets(_ context.Context, c *call) error {
	c.warnf("talos_gen_secrets: the secrets are discarded\nIf the resource was only renamed, add a moved block.")

	return nil
}

func createGenSecrets(_ context.Context, c *call) error {
	format, err := machineconfig.ParseFormat(c.next.str("talos_version"))
	if err != nil {
		return blame("talos_version", err)
	}

	secrets, err := machineconfig.NewSecrets(format)
	if err != nil {
		return err
	}

	c.next.setStr("id", newID())
	c.next.setStr("secrets", secrets.YAML())

	return nil
}

func adoptGenSecrets(_ context.Context, c *call, path string) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("the import ID must be the path of a secrets.yaml or a control plane config: %w", unreadable(err))
	}

	secrets, err := machineconfig.ParseSecrets(string(content))
	if err != nil {
		return blame(path, err)
	}

	c.next.setStr("secrets", secrets.YAML())

	return nil
}
