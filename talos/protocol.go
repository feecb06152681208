package talos

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/go-cty/cty"
	"github.com/hashicorp/go-cty/cty/msgpack"
	"github.com/hashicorp/terraform-plugin-go/tfprotov5"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"
)

// protocolServer adds to the SDK's server what the SDK cannot do: warnings at plan, null list
// elements, and moves from another resource type.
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
		resp.ServerCapabilities.MoveResourceState = true
	}

	return resp, err
}

func (s *protocolServer) GetProviderSchema(
	ctx context.Context, req *tfprotov5.GetProviderSchemaRequest,
) (*tfprotov5.GetProviderSchemaResponse, error) {
	resp, err := s.GRPCProviderServer.GetProviderSchema(ctx, req)
	if err == nil {
		resp.ServerCapabilities.MoveResourceState = true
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
	resp, err := s.GRPCProviderServer.ReadResource(ctx, req)
	if err == nil {
		resp.NewState = s.resourceShapes[req.TypeName].respelled(resp.NewState, req.CurrentState)
	}

	return resp, err
}

func (s *protocolServer) ApplyResourceChange(
	ctx context.Context, req *tfprotov5.ApplyResourceChangeRequest,
) (*tfprotov5.ApplyResourceChangeResponse, error) {
	resp, err := s.GRPCProviderServer.ApplyResourceChange(ctx, req)
	if err == nil {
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

	if config == nil {
		return s.GRPCProviderServer.PlanResourceChange(ctx, req)
	}

	// OpenTofu crashes when it prints a planned list that holds both a null and an unknown.
	c := &call{session: sessionOf(s.provider.Meta()), prior: prior, config: fillNullElements(config)}
	failure := resource.runPlan(ctx, c)
	planned, err := shape.encode(c.next)

	resp := &tfprotov5.PlanResourceChangeResponse{
		PlannedState:   planned,
		PlannedPrivate: req.PriorPrivate,
		Diagnostics:    protocolDiagnostics(diagnostics(resource.attributes, c.warnings, failure)),
		// As in any SDK provider: it allows defaults, and an empty list in state for a null in the HCL.
		UnsafeToUseLegacyTypeSystem: true,
	}

	for _, name := range c.replacedBy {
		resp.RequiresReplace = append(resp.RequiresReplace, tftypes.NewAttributePath().WithAttributeName(name))
	}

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
