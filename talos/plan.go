package talos

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/hashicorp/go-cty/cty"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"

	"terraform-provider-talos/talos/internal/rollout"
)

// runPlan takes the place of the SDK's diff and CustomizeDiff, which cannot warn, refuse null list
// elements, and blank a list that holds an unknown. Terraform plans again at apply, so a plan step
// must not depend on the time or on chance.
func (r resourceType) runPlan(ctx context.Context, c *call) error {
	c.defaultTimeout = r.defaultTimeout
	c.next = make(object, len(c.config))

	for name := range c.config {
		c.next[name] = r.proposed(c, name)
	}

	if err := r.checkFilesAsPlanned(c); err != nil {
		return err
	}

	err := r.checkTimeouts(c.config)
	if r.plan != nil {
		err = errors.Join(err, r.plan(ctx, c))
	}

	c.next = preferSpelling(c.next, c.prior)

	return err
}

// planIntent enters what the resource wants of machines into the roster.
func (c *call) planIntent(ctx context.Context, intent rollout.Intent) error {
	if intent.Creates = c.creating(); c.replacing() {
		intent.Replaces = c.notes.Ticket
	}

	ticket, warnings, err := c.coordinator.Plan(ctx, intent)
	c.notes.Ticket = ticket
	c.warnAll(warnings)

	return err
}

// relayWarnings hands those of a replacement to the next resource that is planned. Both CLIs plan a replacement's
// create in a second call, whose warnings they drop unless it fails.
func (c *call) relayWarnings(failure error) {
	c.unshown.Lock()
	defer c.unshown.Unlock()

	if c.replacing() && failure == nil {
		for _, warning := range c.warnings {
			c.unshown.warnings = append(c.unshown.warnings, errors.New(warning.Error())) // It is about no argument there.
		}
	} else {
		c.warnings, c.unshown.warnings = slices.Concat(c.warnings, c.unshown.warnings), nil
	}
}

// proposed is an attribute's value before the plan step has its say.
func (r resourceType) proposed(c *call, name string) cty.Value {
	configured, attribute := c.config[name], r.attribute(name)

	switch {
	case attribute.WriteOnly:
		return cty.NullVal(configured.Type())
	case !configured.IsNull():
		return configured
	case attribute.Default != nil:
		return defaultOf(attribute)
	case attribute.Computed && c.creating():
		return cty.UnknownVal(configured.Type())
	case attribute.Computed:
		return c.prior[name]
	default:
		return configured
	}
}

func defaultOf(attribute *schema.Schema) cty.Value {
	if flag, ok := attribute.Default.(bool); ok {
		return cty.BoolVal(flag)
	}

	value, _ := attribute.Default.(string)

	return cty.StringVal(value)
}

// preferSpelling takes each attribute from reference where both mean the same, so that null
// against empty is never a diff.
func preferSpelling(result, reference object) object {
	result = maps.Clone(result)

	for name, value := range reference {
		if equivalent(result[name], value) {
			result[name] = value
		}
	}

	return result
}
