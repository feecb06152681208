package talos

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"

	"terraform-provider-talos/talos/internal/rollout"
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

func planReboot(ctx context.Context, c *call) error {
	if err := c.checkConnection(); err != nil || !rebootDue(c) {
		return err
	}

	member := c.plannedMember()

	switch {
	case !c.config.known(addressArguments...):
		c.warnf("a node whose address is known only after apply may reboot")
	case c.creating() || c.config.known("triggers"):
		c.warnf("node %s will reboot", member.Target)

		return c.coordinator.PlanDisruption(ctx, member, new(rebootImpact(c)), c.failure())
	default:
		c.warnf("node %s will reboot if its triggers change", member.Target)
	}

	return nil
}

func rebootImpact(c *call) rollout.Impact {
	return rollout.RebootImpact(fmt.Sprint(c.next.strMap("triggers")))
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

	report, err := c.coordinator.Reboot(ctx, rollout.Disruption{
		Member: member, Change: rebootImpact(c), Failure: c.failure(), Timeout: c.timeout(c.operation()),
	})
	c.record(report)

	return err
}
