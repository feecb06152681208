package sdkserver

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/hashicorp/terraform-plugin-go/tfprotov5"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"
)

// server wraps the SDK's. The mux in front of it passes on only the names of types that it has.
type server struct {
	*schema.GRPCProviderServer

	name        string
	stepContext func(context.Context) context.Context
	warnings    func([]error) []error
	own         definition
	resources   map[string]*resource
	dataSources map[string]*dataSource

	configured  atomic.Bool
	underPulumi atomic.Bool
	relay       relay
}

func (s *server) run(ctx context.Context, run step, op *Operation, v values) (object, error) {
	if !s.configured.Load() {
		return v.next, errors.New("the provider is not configured yet")
	}

	if s.stepContext != nil {
		ctx = s.stepContext(ctx)
	}

	op.underPulumi = s.underPulumi.Load()

	next, err := run(ctx, op, v)
	if s.warnings != nil {
		op.warnings = s.warnings(op.warnings)
	}

	return next, err
}

func (s *server) GetMetadata(ctx context.Context, req *tfprotov5.GetMetadataRequest) (*tfprotov5.GetMetadataResponse, error) {
	resp, err := s.GRPCProviderServer.GetMetadata(ctx, req)
	if err == nil {
		resp.ServerCapabilities.MoveResourceState, resp.ServerCapabilities.PlanDestroy = true, true
	}

	return resp, err
}

func (s *server) GetProviderSchema(ctx context.Context, req *tfprotov5.GetProviderSchemaRequest) (*tfprotov5.GetProviderSchemaResponse, error) {
	resp, err := s.GRPCProviderServer.GetProviderSchema(ctx, req)
	if err == nil {
		resp.ServerCapabilities.MoveResourceState, resp.ServerCapabilities.PlanDestroy = true, true
	}

	return resp, err
}

func (s *server) PrepareProviderConfig(
	ctx context.Context, req *tfprotov5.PrepareProviderConfigRequest,
) (*tfprotov5.PrepareProviderConfigResponse, error) {
	return s.GRPCProviderServer.PrepareProviderConfig(ctx, &tfprotov5.PrepareProviderConfigRequest{Config: s.own.rewrite(req.Config, fillNullElements)})
}

func (s *server) ConfigureProvider(ctx context.Context, req *tfprotov5.ConfigureProviderRequest) (*tfprotov5.ConfigureProviderResponse, error) {
	req.Config = s.own.rewrite(req.Config, fillNullElements)
	s.underPulumi.Store(req.TerraformVersion == pulumiBridge)

	return s.GRPCProviderServer.ConfigureProvider(ctx, req)
}

func (s *server) ValidateResourceTypeConfig(
	ctx context.Context, req *tfprotov5.ValidateResourceTypeConfigRequest,
) (*tfprotov5.ValidateResourceTypeConfigResponse, error) {
	req.Config = s.resources[req.TypeName].rewrite(req.Config, fillNullElements)

	return s.GRPCProviderServer.ValidateResourceTypeConfig(ctx, req)
}

func (s *server) ReadResource(ctx context.Context, req *tfprotov5.ReadResourceRequest) (*tfprotov5.ReadResourceResponse, error) {
	notes := readPrivate(s.name, req.Private)
	clear(notes.transient)

	resp, err := s.GRPCProviderServer.ReadResource(withPrivate(ctx, notes), req)
	if err == nil {
		resp.Private = notes.into(resp.Private)
		resp.NewState = s.resources[req.TypeName].restoreNulls(resp.NewState, req.CurrentState)
	}

	return resp, err
}

func (s *server) ApplyResourceChange(ctx context.Context, req *tfprotov5.ApplyResourceChangeRequest) (*tfprotov5.ApplyResourceChangeResponse, error) {
	notes := readPrivate(s.name, req.PlannedPrivate)

	resp, err := s.GRPCProviderServer.ApplyResourceChange(withPrivate(ctx, notes), req)
	if err == nil {
		clear(notes.transient)
		resp.Private = notes.into(resp.Private)
		resp.NewState = s.resources[req.TypeName].restoreNulls(resp.NewState, req.PlannedState)
	}

	return resp, err
}

func (s *server) MoveResourceState(ctx context.Context, req *tfprotov5.MoveResourceStateRequest) (*tfprotov5.MoveResourceStateResponse, error) {
	r := s.resources[req.TargetTypeName]

	// OpenTofu sends no usable provider address, so the type and the state's shape decide.
	move := r.movedFrom[req.SourceTypeName]
	if move == nil || req.SourceState == nil {
		return s.GRPCProviderServer.MoveResourceState(ctx, req)
	}

	moved, err := move(req.SourceState.JSON)
	if err != nil {
		return &tfprotov5.MoveResourceStateResponse{Diagnostics: protocolDiagnostics(diagnostics(nil, nil, err))}, nil
	}

	state, err := r.marshal(moved)

	return &tfprotov5.MoveResourceStateResponse{TargetState: state}, err
}
