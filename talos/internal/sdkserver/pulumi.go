package sdkserver

import (
	"github.com/hashicorp/go-cty/cty"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"
)

// pulumiBridge is what Pulumi's bridge gives as its Terraform version.
const pulumiBridge = "pulumi-terraform-bridge"

// UnderPulumi reports whether Pulumi is the caller. It stores each result at once, and ends the provider by killing it.
func (o *Operation) UnderPulumi() bool { return o.underPulumi }

// fillNullTimeouts turns each timeout that is not set into "", which means the default too. Pulumi's bridge drops the
// nulls of this one block, then finds that its copy of the result differs, and stores nothing of the finished work.
func fillNullTimeouts(planned object) object {
	timeouts := objectOf(planned[schema.TimeoutsConfigKey])

	for name, limit := range timeouts {
		if limit.IsNull() {
			timeouts[name] = cty.StringVal("")
			planned[schema.TimeoutsConfigKey] = cty.ObjectVal(timeouts)
		}
	}

	return planned
}
