package talos

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/go-cty/cty"
	"github.com/hashicorp/go-cty/cty/msgpack"
	"github.com/hashicorp/terraform-plugin-go/tfprotov5"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"
)

// protocolServer adds to the SDK's server what the SDK cannot do: warnings at plan, plans of
// destroys, private state, null list elements, and moves from another resource type.
type protocolServer struct {
	*schema.GRPCProviderServer

	provider           *schema.Provider
	types, dataSources map[string]resourceType
	// The shapes are kept because the SDK derives one anew at each use.
	resourceShapes, dataSourceShapes map[string]shape
}

func newProtocolServer(provider *schema.Provider, types, dataSources map[string]resourceType) *protocolServer {
	return &protocolServer{
		GRPCProviderServer: schema.NewGRPCProviderServer(provider),
		provider:           provider,
		types:              types,
		dataSources:        dataSources,
		resourceShapes:     shapesOf(provider.ResourcesMap),
		dataSourceShapes:   shapesOf(provider.DataSourcesMap),
	}
}

func (s *protocolServer) GetMetadata(ctx context.Context, req *tfprotov5.GetMetadataRequest) (*tfprotov5.GetMetadataResponse, error) {
	resp, err := s.GRPCProviderServer.GetMetadata(ctx, req)
	if err == nil {
		resp.ServerCapabilities.MoveResourceState, resp.ServerCapabilities.PlanDestroy = true, true
	}

	return resp, err
}

func (s *protocolServer) GetProviderSchema(
	ctx context.Context, req *tfprotov5.GetProviderSchemaRequest,
) (*tfprotov5.GetProviderSchemaResponse, error) {
	resp, err := s.GRPCProviderServer.GetProviderSchema(ctx, req)
	if err == nil {
		resp.ServerCapabilities.MoveResourceState, resp.ServerCapabilities.PlanDestroy = true, true
	}

	return resp, err
}

func (s *protocolServer) ValidateResourceTypeConfig(
	ctx context.Context, req *tfprotov5.ValidateResourceTypeConfigRequest,
) (*tfprotov5.ValidateResourceTypeConfigResponse, error) {
	req.Config = s.resourceShapes[req.TypeName].withoutNullElements(req.Config)

	return s.GRPCProviderServer.ValidateResourceTypeConfig(ctx, req)
}

func (s *protocolServer) ValidateDataSourceConfig(
	_ context.Context, req *tfprotov5.ValidateDataSourceConfigRequest,
) (*tfprotov5.ValidateDataSourceConfigResponse, error) {
	source := s.dataSources[req.TypeName]

	config, err := s.dataSourceShapes[req.TypeName].decode(req.Config)
	if err == nil {
		err = source.checkPresence(config)
	}

	return &tfprotov5.ValidateDataSourceConfigResponse{Diagnostics: protocolDiagnostics(diagnostics(source.attributes, nil, err))}, nil
}

func (s *protocolServer) ReadDataSource(ctx context.Context, req *tfprotov5.ReadDataSourceRequest) (*tfprotov5.ReadDataSourceResponse, error) {
	source, c := s.dataSources[req.TypeName], &call{session: sessionOf(s.provider.Meta())}
	state, err := source.runRead(ctx, c, s.dataSourceShapes[req.TypeName], req.Config)

	return &tfprotov5.ReadDataSourceResponse{State: state, Diagnostics: protocolDiagnostics(diagnostics(source.attributes, c.warnings, err))}, nil
}

func (s *protocolServer) ReadResource(ctx context.Context, req *tfprotov5.ReadResourceRequest) (*tfprotov5.ReadResourceResponse, error) {
	n := readNotes(req.Private)
	n.passing = passing{}

	resp, err := s.GRPCProviderServer.ReadResource(withNotes(ctx, n), req)
	if err == nil {
		resp.Private = n.into(resp.Private)
		resp.NewState = s.resourceShapes[req.TypeName].respelled(resp.NewState, req.CurrentState)
	}

	return resp, err
}

func (s *protocolServer) ApplyResourceChange(
	ctx context.Context, req *tfprotov5.ApplyResourceChangeRequest,
) (*tfprotov5.ApplyResourceChangeResponse, error) {
	n := readNotes(req.PlannedPrivate)

	resp, err := s.GRPCProviderServer.ApplyResourceChange(withNotes(ctx, n), req)
	if err == nil {
		n.passing = passing{}
		resp.Private = n.into(resp.Private)
		resp.NewState = s.resourceShapes[req.TypeName].respelled(resp.NewState, req.PlannedState)
	}

	return resp, err
}

func (s *protocolServer) PlanResourceChange(
	ctx context.Context, req *tfprotov5.PlanResourceChangeRequest,
) (*tfprotov5.PlanResourceChangeResponse, error) {
	resource, shape := s.types[req.TypeName], s.resourceShapes[req.TypeName]
	prior, priorErr := shape.decode(req.PriorState)
	config, configErr := shape.decode(req.Config)

	if err := errors.Join(priorErr, configErr); err != nil {
		return nil, fmt.Errorf("planning %s: %w", req.TypeName, err)
	}

	c := &call{session: sessionOf(s.provider.Meta()), notes: readNotes(req.PriorPrivate), prior: prior}
	// As in any SDK provider, this allows defaults, and an empty list in state for a null in the HCL.
	resp := &tfprotov5.PlanResourceChangeResponse{PlannedState: req.ProposedNewState, UnsafeToUseLegacyTypeSystem: true}

	var failure, err error

	switch {
	case config != nil:
		if c.creating() {
			c.notes.Failures, c.notes.RefreshedFiles = nil, nil
		}

		// OpenTofu crashes when it prints a planned list that holds both a null and an unknown.
		c.config = fillNullElements(config)
		failure = resource.runPlan(ctx, c)
		c.relayWarnings(failure)
		c.notes.Updated, c.notes.Created = !c.creating(), c.creating()
		resp.PlannedState, err = shape.encode(c.next)
	case resource.planDestroy != nil && prior != nil:
		c.next = prior
		failure = resource.planDestroy(ctx, c)
	}

	resp.PlannedPrivate = c.notes.into(req.PriorPrivate)
	resp.Diagnostics = protocolDiagnostics(diagnostics(resource.attributes, c.warnings, failure))

	return resp, err
}

func (s *protocolServer) MoveResourceState(
	ctx context.Context, req *tfprotov5.MoveResourceStateRequest,
) (*tfprotov5.MoveResourceStateResponse, error) {
	// OpenTofu sends no usable provider address, so the type and the state's shape decide.
	if req.SourceTypeName != "talos_machine_secrets" || req.TargetTypeName != "talos_gen_secrets" || req.SourceState == nil {
		return s.GRPCProviderServer.MoveResourceState(ctx, req)
	}

	moved, err := secretsFromOfficialState(req.SourceState.JSON)
	if err != nil {
		return &tfprotov5.MoveResourceStateResponse{Diagnostics: protocolDiagnostics(diagnostics(nil, nil, err))}, nil
	}

	state, err := s.resourceShapes[req.TargetTypeName].encode(moved)

	return &tfprotov5.MoveResourceStateResponse{TargetState: state}, err
}

// shape is the type of a resource's values on the wire.
type shape struct{ cty.Type }

func shapesOf(resources map[string]*schema.Resource) map[string]shape {
	shapes := map[string]shape{}
	for name, resource := range resources {
		shapes[name] = shape{resource.CoreConfigSchema().ImpliedType()}
	}

	return shapes
}

func (s shape) decode(wire *tfprotov5.DynamicValue) (object, error) {
	if wire == nil || s.Type == cty.NilType {
		return nil, errors.New("no value of a known type")
	}

	value, err := msgpack.Unmarshal(wire.MsgPack, s.Type)

	return objectOf(value), err
}

func (s shape) encode(o object) (*tfprotov5.DynamicValue, error) {
	packed, err := msgpack.Marshal(cty.ObjectVal(o), s.Type)

	return &tfprotov5.DynamicValue{MsgPack: packed}, err
}

// rewrite leaves a value that it cannot read as it is: the SDK or Terraform reports that.
func (s shape) rewrite(wire *tfprotov5.DynamicValue, change func(object) object) *tfprotov5.DynamicValue {
	decoded, err := s.decode(wire)
	if err != nil || decoded == nil {
		return wire
	}

	encoded, err := s.encode(change(decoded))
	if err != nil {
		return wire
	}

	return encoded
}

// respelled gives back the nulls that the SDK turned into zero values.
func (s shape) respelled(result, reference *tfprotov5.DynamicValue) *tfprotov5.DynamicValue {
	spelling, err := s.decode(reference)
	if err != nil {
		return result
	}

	return s.rewrite(result, func(o object) object { return preferSpelling(o, spelling) })
}

// withoutNullElements turns null list elements, which the SDK refuses, into "".
func (s shape) withoutNullElements(config *tfprotov5.DynamicValue) *tfprotov5.DynamicValue {
	return s.rewrite(config, fillNullElements)
}

func fillNullElements(o object) object {
	for name, value := range o {
		if !value.Type().IsListType() || len(elements(value)) == 0 {
			continue
		}

		items := elements(value)
		for i, item := range items {
			if item.Type() == cty.String && item.IsNull() {
				items[i] = cty.StringVal("")
			} else if item.Type().IsObjectType() && present(item) {
				items[i] = cty.ObjectVal(fillNullElements(objectOf(item)))
			}
		}

		o[name] = cty.ListVal(items)
	}

	return o
}
