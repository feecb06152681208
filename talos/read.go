package talos

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-go/tfprotov5"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"
)

// runRead serves a data source or an ephemeral resource. It takes the place of the SDK's read, which
// refuses null list elements, and costs more than patching a config does.
func (r resourceType) runRead(ctx context.Context, c *call, form shape, config *tfprotov5.DynamicValue) (_ *tfprotov5.DynamicValue, err error) {
	if c.config, err = form.decode(config); err != nil {
		return nil, err
	}

	c.defaultTimeout, c.next = r.defaultTimeout, maps.Clone(c.config)

	if err = r.checkTimeouts(c.config); err != nil {
		return nil, err
	}

	if c.session == nil {
		return nil, errors.New("the provider is not configured yet")
	}

	if err = r.read(ctx, c); err != nil {
		return nil, err
	}

	// Terraform wants every argument back as it was given.
	result := maps.Clone(c.config)

	for name := range result {
		if attribute := r.attribute(name); result.isNull(name) && (attribute.Computed || attribute.Default != nil) {
			result[name] = c.next[name]
		}
	}

	return form.encode(result)
}

// checkPresence is all that the SDK would validate of a data source.
func (r resourceType) checkPresence(config object) error {
	var errs []error

	for _, name := range slices.Sorted(maps.Keys(r.attributes)) {
		switch attribute := r.attributes[name]; {
		case attribute.Required && config.isNull(name):
			errs = append(errs, problemf(name, "is required, and is null; give it a value"))
		case !attribute.Required && !attribute.Optional && !config.isNull(name):
			errs = append(errs, problemf(name, "is an output; remove it"))
		}
	}

	return errors.Join(errs...)
}

// attribute also knows the two that the SDK adds, id and timeouts.
func (r resourceType) attribute(name string) *schema.Schema {
	if attribute := r.attributes[name]; attribute != nil {
		return attribute
	}

	return &schema.Schema{Computed: name == "id"}
}

func (r resourceType) checkTimeouts(config object) error {
	var errs []error

	for _, operation := range r.timeouts {
		_, err := objectOf(config[schema.TimeoutsConfigKey]).duration(operation, r.defaultTimeout)
		errs = append(errs, blame(schema.TimeoutsConfigKey+"."+operation, err))
	}

	return errors.Join(errs...)
}
