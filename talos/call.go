package talos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/hashicorp/go-cty/cty"
	"github.com/hashicorp/terraform-plugin-sdk/v2/diag"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"

	"terraform-provider-talos/talos/internal/machineconfig"
)

// step is one operation of a resource type or data source.
type step func(context.Context, *call) error

// call is what a step works on.
type call struct {
	*session

	// prior is nil on create. config is nil on refresh and destroy, and alone holds write-only values.
	prior, config object
	// next is the result. It starts as the arguments with prior's outputs (plan), the plan (create,
	// update), prior (refresh) or the configuration (data source).
	next object

	// keepProgress stores next although an update fails. Without it, state stays as it was.
	keepProgress bool
	// notes are stored also when the step fails.
	notes *notes

	defaultTimeout time.Duration
	warnings       []error
}

// resourceType is an SDK resource with the steps that serve it. A step left out does nothing.
type resourceType struct {
	description string
	attributes  map[string]*schema.Schema
	// timeouts names the operations of the timeouts block, which default to defaultTimeout.
	timeouts       []string
	defaultTimeout time.Duration

	plan, create, read, update, destroy step
	// planDestroy finds state in both prior and next.
	planDestroy step
	// adopt fills next from an import ID.
	adopt func(ctx context.Context, c *call, id string) error
	// upgraders lead from each earlier state version to the next.
	upgraders []schema.StateUpgrader
}

func (c *call) creating() bool { return c.prior == nil }

// replacing reports whether a planned create follows the destroy of the same resource.
func (c *call) replacing() bool { return c.creating() && c.notes.Updated }

// operation names a create or an update, for its timeout.
func (c *call) operation() string {
	if c.creating() {
		return schema.TimeoutCreate
	}

	return schema.TimeoutUpdate
}

// changed reports whether one of the attributes differs from state, or may differ at apply.
func (c *call) changed(names ...string) bool { return !c.next.sameAs(c.prior, names...) }

func (c *call) warn(err error) { c.warnings = append(c.warnings, split(err)...) }

func (c *call) warnf(format string, args ...any) { c.warn(fmt.Errorf(format, args...)) }

func (c *call) warnAll(warnings []string) {
	for _, warning := range warnings {
		c.warn(errors.New(warning))
	}
}

func (c *call) warnProblems(problems []machineconfig.Problem) {
	for _, problem := range problems {
		c.warn(problem)
	}
}

// timeout gives an operation's limit. The plan has refused a malformed one.
func (c *call) timeout(operation string) time.Duration {
	limit, err := objectOf(c.next[schema.TimeoutsConfigKey]).duration(operation, c.defaultTimeout)
	if err != nil {
		return c.defaultTimeout
	}

	return limit
}

// documentation adds the default of the timeouts, whose block the SDK cannot describe.
func (r resourceType) documentation() string {
	if len(r.timeouts) == 0 {
		return r.description
	}

	return fmt.Sprintf("%s Its `timeouts` default to `%.0fm`.", r.description, r.defaultTimeout.Minutes())
}

// sdk uses the WithoutTimeout functions, since the SDK's clock would count time spent queueing.
func (r resourceType) sdk() *schema.Resource {
	resource := &schema.Resource{
		Description:          r.documentation(),
		Schema:               r.attributes,
		SchemaVersion:        len(r.upgraders),
		StateUpgraders:       r.upgraders,
		CreateWithoutTimeout: r.serve(r.create, (*schema.ResourceData).GetRawPlan),
		ReadWithoutTimeout:   r.serve(r.refresh, (*schema.ResourceData).GetRawState),
		UpdateWithoutTimeout: r.serve(r.update, (*schema.ResourceData).GetRawPlan),
		DeleteWithoutTimeout: r.serve(r.destroy, (*schema.ResourceData).GetRawState),
	}

	if r.adopt != nil {
		resource.Importer = &schema.ResourceImporter{StateContext: markImported}
	}

	if len(r.timeouts) > 0 {
		resource.Timeouts = &schema.ResourceTimeout{}
		fields := map[string]**time.Duration{
			schema.TimeoutCreate: &resource.Timeouts.Create, schema.TimeoutRead: &resource.Timeouts.Read,
			schema.TimeoutUpdate: &resource.Timeouts.Update, schema.TimeoutDelete: &resource.Timeouts.Delete,
		}

		for _, operation := range r.timeouts {
			*fields[operation] = &r.defaultTimeout
		}
	}

	return resource
}

// sdkDataSource gives the SDK the schema alone: runRead serves the read.
func (r resourceType) sdkDataSource() *schema.Resource {
	return &schema.Resource{Description: r.documentation(), Schema: r.attributes, Timeouts: r.sdk().Timeouts, ReadWithoutTimeout: schema.NoopContext}
}

// serve runs a step and stores what it changed. A create that fails stores nothing, so that
// nothing is tainted and then destroyed.
func (r resourceType) serve(
	run step, start func(*schema.ResourceData) cty.Value,
) func(context.Context, *schema.ResourceData, any) diag.Diagnostics {
	return func(ctx context.Context, data *schema.ResourceData, meta any) diag.Diagnostics {
		if run == nil {
			return nil
		}

		before := objectOf(start(data))
		c := &call{
			session: sessionOf(meta), notes: notesOf(ctx), defaultTimeout: r.defaultTimeout,
			prior: objectOf(data.GetRawState()), config: objectOf(data.GetRawConfig()), next: maps.Clone(before),
		}

		err := run(ctx, c)
		if err == nil || c.keepProgress {
			err = errors.Join(err, r.store(data, before, c.next))

			if c.config == nil {
				c.notes.RefreshedFiles = fileDigests(c.next)
			} else {
				c.notes.AppliedFiles = fileDigests(c.next)
			}
		} else {
			data.Partial(true)
		}

		return diagnostics(r.attributes, c.warnings, err)
	}
}

// store sets every output, because the SDK keeps the old value of one that is planned as empty.
func (r resourceType) store(data *schema.ResourceData, before, after object) error {
	data.SetId(after.str("id"))

	for name, value := range after {
		attribute := r.attributes[name]
		if attribute == nil || !value.IsWhollyKnown() || !attribute.Computed && equivalent(value, before[name]) {
			continue
		}

		if err := data.Set(name, sdkValue(value)); err != nil {
			// The SDK's text would quote the value.
			return fmt.Errorf("%s could not be stored; please report this as a bug in the provider", name)
		}
	}

	return nil
}

func sdkValue(value cty.Value) any {
	switch {
	case value.Type() == cty.String:
		return text(value)
	case value.Type() == cty.Bool:
		return present(value) && value.True()
	case value.Type().IsListType():
		items := []any{}
		for _, item := range elements(value) {
			items = append(items, sdkValue(item))
		}

		return items
	default:
		items := map[string]any{}
		for key, item := range objectOf(value) {
			items[key] = sdkValue(item)
		}

		return items
	}
}
