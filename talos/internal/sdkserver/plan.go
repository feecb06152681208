package sdkserver

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/hashicorp/terraform-plugin-go/tfprotov5"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"
)

// PlanResourceChange takes the place of the SDK's diff and CustomizeDiff, which cannot warn, refuse null list
// elements, and blank a list that holds an unknown.
func (s *server) PlanResourceChange(ctx context.Context, req *tfprotov5.PlanResourceChangeRequest) (*tfprotov5.PlanResourceChangeResponse, error) {
	r := s.resources[req.TypeName]
	prior, priorErr := r.unmarshal(req.PriorState)
	config, configErr := r.unmarshal(req.Config)

	if err := errors.Join(priorErr, configErr); err != nil {
		return nil, fmt.Errorf("planning %s: %w", req.TypeName, err)
	}

	notes := readPrivate(s.name, req.PriorPrivate)
	// As in any SDK provider, this allows defaults, and an empty list in state for a null in the HCL.
	resp := &tfprotov5.PlanResourceChangeResponse{PlannedState: req.ProposedNewState, UnsafeToUseLegacyTypeSystem: true}
	op := r.newOperation(schema.TimeoutDelete, prior, notes)

	var failure, err error

	switch {
	case config != nil:
		var planned object

		op = r.newOperation(schema.TimeoutUpdate, config, notes)
		planned, failure = s.planChange(ctx, r, op, prior, fillNullElements(config))
		resp.PlannedState, err = r.marshal(planned)
	case prior != nil:
		_, failure = s.run(ctx, r.planDestroy, op, values{prior: prior, config: prior, next: prior})
	}

	resp.PlannedPrivate = notes.into(req.PriorPrivate)
	resp.Diagnostics = protocolDiagnostics(diagnostics(r.schema, op.warnings, failure))

	return resp, err
}

func (s *server) planChange(ctx context.Context, r *resource, op *Operation, prior, config object) (object, error) {
	if prior == nil {
		op.name = schema.TimeoutCreate
		clear(op.private.lasting)
	}

	proposed := r.propose(config, prior)

	for name := range r.schema {
		op.edited = op.edited || !config[name].IsNull() && !equivalent(proposed[name], prior[name])
	}

	planned, err := s.run(ctx, r.plan, op, values{prior: prior, config: config, next: proposed})
	err = errors.Join(checkTimeouts(config), err)

	if op.Replacing() && err == nil {
		s.relay.put(op.warnings)
	} else {
		op.Warn(s.relay.take()...)
	}

	plannedUpdate.Set(op, !op.Creating())
	plannedCreate.Set(op, op.Creating())

	planned = preserveNulls(planned, prior)
	if s.underPulumi.Load() {
		planned = fillNullTimeouts(planned)
	}

	return planned, err
}

// relay hands the warnings of a replacement to the next resource that is planned. Both CLIs plan a replacement's
// create in a second call, whose warnings they drop unless it fails.
type relay struct {
	mu       sync.Mutex
	warnings []error
}

func (r *relay) put(warnings []error) {
	r.mu.Lock()
	defer r.mu.Unlock()

	for _, warning := range warnings {
		r.warnings = append(r.warnings, errors.New(warning.Error())) // It is about no argument of that resource.
	}
}

func (r *relay) take() []error {
	r.mu.Lock()
	defer r.mu.Unlock()

	warnings := r.warnings
	r.warnings = nil

	return warnings
}
