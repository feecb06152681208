package sdkserver

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"

	"terraform-provider-talos/talos/internal/problem"
)

// Step is one operation of a resource type or data source with the model M.
type Step[M any] func(context.Context, *Call[M]) error

// Call is what a step works on.
type Call[M any] struct {
	*Operation

	// Prior is state. It is zero on create.
	Prior M
	// Config is the HCL as written, and alone holds write-only values. On refresh and destroy it is state.
	Config M
	// Next is the result. It starts as the arguments with their defaults and Prior's outputs (plan, data source),
	// the plan (create, update) or state (refresh, destroy).
	Next M
}

// Operation is the part of a call that does not depend on the model.
type Operation struct {
	// KeepProgress stores Next although an update fails. Without it, state stays as it was.
	KeepProgress bool

	name           string // as in the timeouts block
	edited         bool
	underPulumi    bool
	timeouts       object
	defaultTimeout time.Duration
	private        *private
	warnings       []error
}

// Creating reports whether there is no state yet.
func (o *Operation) Creating() bool { return o.name == schema.TimeoutCreate }

// Replacing reports whether a planned create, or an applied destroy, is one half of a replacement.
func (o *Operation) Replacing() bool {
	return o.Creating() && plannedUpdate.Get(o) || o.name == schema.TimeoutDelete && plannedCreate.Get(o)
}

// Edited reports, at plan, whether an argument in the HCL differs from state, or may differ at apply.
func (o *Operation) Edited() bool { return o.edited }

// Timeout gives the limit of this operation.
func (o *Operation) Timeout() time.Duration { return o.timeoutOf(o.name) }

// DeleteTimeout gives the limit of a destroy, for an update that removes something.
func (o *Operation) DeleteTimeout() time.Duration { return o.timeoutOf(schema.TimeoutDelete) }

func (o *Operation) timeoutOf(name string) time.Duration {
	limit, err := problem.Duration(name, text(o.timeouts[name]), o.defaultTimeout)
	if err != nil {
		return o.defaultTimeout // The plan refuses a malformed one.
	}

	return limit
}

// Warn adds a warning for each part of each error. Its first line is the summary.
func (o *Operation) Warn(warnings ...error) {
	o.warnings = append(o.warnings, problem.Split(errors.Join(warnings...))...)
}

// Warnf adds a formatted warning.
func (o *Operation) Warnf(format string, args ...any) { o.Warn(fmt.Errorf(format, args...)) }

// WarnAll adds a warning for each text.
func (o *Operation) WarnAll(warnings []string) {
	for _, warning := range warnings {
		o.Warn(errors.New(warning))
	}
}

// Adviser is a model, or a group of arguments in one, that can tell by itself that its HCL is doubtful.
// It is asked whenever a resource is planned or a data source is read.
type Adviser interface{ Advise() error }

func (s Step[M]) advised() Step[M] {
	return func(ctx context.Context, c *Call[M]) error {
		if adviser, ok := any(c.Config).(Adviser); ok {
			c.Warn(adviser.Advise())
		}

		if s == nil {
			return nil
		}

		return s(ctx, c)
	}
}

// values are a call's three objects as Terraform sent them.
type values struct{ prior, config, next object }

// step is a Step with its model's type erased. It gives the next object also when it fails.
type step func(context.Context, *Operation, values) (object, error)

func (s Step[M]) untyped() step {
	return func(ctx context.Context, op *Operation, v values) (object, error) {
		if s == nil {
			return v.next, nil
		}

		c := &Call[M]{Operation: op, Prior: decode[M](v.prior), Config: decode[M](v.config), Next: decode[M](v.next)}
		err := s(ctx, c)

		return encode(c.Next, v.next), err
	}
}
