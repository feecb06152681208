package talos

import (
	"context"
	"time"

	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"
)

func rebootResource() resourceType {
	return resourceType{
		description: "Reboots a node, as `talosctl reboot` does: at create, and when `triggers` or the node change. " +
			"Control planes reboot one at a time, and workers `max_unavailable` at a time. It does not drain, and destroy does nothing.",
		attributes: managedConnectionAttributes().with(attributes{
			"triggers": optionalMap("Any values, such as the `applied` of a staged config. When one changes, the node reboots again."),
		}),
		timeouts:       []string{schema.TimeoutCreate, schema.TimeoutUpdate},
		defaultTimeout: 20 * time.Minute,
		plan:           planReboot,
		create:         createReboot,
		update:         applyReboot,
	}
}

func rebootDue(c *call) bool { return c.creating() || c.changed("triggers") || c.movedToAnotherNode() }

func planReboot(_ context.Context, c *call) error {
	if target, err := targetOf(c.config, "node"); err == nil && c.config.known(addressArguments...) && rebootDue(c) {
		if c.creating() || c.config.known("triggers") {
			c.warnf("node %s will reboot", target)
		} else {
			c.warnf("node %s will reboot if its triggers change", target)
		}
	}

	return c.checkConnection()
}

func createReboot(ctx context.Context, c *call) error {
	c.next.setStr("id", newID())

	return applyReboot(ctx, c)
}

func applyReboot(ctx context.Context, c *call) error {
	if !rebootDue(c) {
		return nil
	}

	member, err := c.member()
	if err != nil {
		return err
	}

	warnings, err := c.coordinator.Reboot(ctx, member, c.timeout(c.operation()))
	c.warnAll(warnings)

	return err
}
