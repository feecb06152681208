// Package sdkserver serves a provider through terraform-plugin-sdk/v2, and adds what the SDK lacks: typed models
// that tell unknown, null and empty apart, plans that warn, plans of destroys, private state, null list elements
// and moves between types. Ephemeral resources and functions go through the framework, behind a mux.
package sdkserver

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/function"
	"github.com/hashicorp/terraform-plugin-go/tfprotov5"
	"github.com/hashicorp/terraform-plugin-mux/tf5muxserver"
	"github.com/hashicorp/terraform-plugin-sdk/v2/diag"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"
)

// Provider describes a provider whose own arguments have the model M.
type Provider[M any] struct {
	Name, Version string
	Schema        Schema
	// Configure runs before any step.
	Configure func(*Operation, M) error
	// StepContext, if set, gives the context in which each step runs.
	StepContext func(context.Context) context.Context
	// Warnings, if set, gives what is shown of each step's warnings.
	Warnings func([]error) []error

	Resources   map[string]AnyResource
	DataSources map[string]AnyDataSource
	Ephemerals  map[string]AnyDataSource
	Functions   []func() function.Function
}

// NewServer fails if a model and its schema disagree, or a schema has a field that would be ignored.
func NewServer[M any](p Provider[M]) (tfprotov5.ProviderServer, error) {
	sdk := &schema.Provider{Schema: p.Schema, ResourcesMap: map[string]*schema.Resource{}, DataSourcesMap: map[string]*schema.Resource{}}
	s := &server{
		GRPCProviderServer: schema.NewGRPCProviderServer(sdk), name: p.Name, stepContext: p.StepContext, warnings: p.Warnings,
		own:       newDefinition[M](kindProvider, "", p.Schema, Timeouts{}),
		resources: map[string]*resource{}, dataSources: map[string]*dataSource{},
	}
	framework := frameworkProvider{server: s, version: p.Version, ephemerals: map[string]*dataSource{}, functions: p.Functions}
	errs := []error{s.own.check("provider")}

	for name, typed := range p.Resources {
		r := typed.untyped()
		s.resources[name], sdk.ResourcesMap[name] = r, r.sdk(s)
		errs = append(errs, r.check(name))
	}

	for name, typed := range p.DataSources {
		d := typed.untyped(kindDataSource)
		s.dataSources[name], sdk.DataSourcesMap[name] = d, d.sdk(s)
		errs = append(errs, d.check("data."+name))
	}

	for name, typed := range p.Ephemerals {
		framework.ephemerals[name] = typed.untyped(kindEphemeral)
		errs = append(errs, framework.ephemerals[name].check("ephemeral."+name))
	}

	if err := errors.Join(errs...); err != nil {
		return nil, fmt.Errorf("the provider's definition is faulty:\n%w", err)
	}

	sdk.ConfigureContextFunc = func(_ context.Context, data *schema.ResourceData) (any, diag.Diagnostics) {
		op := &Operation{}
		err := p.Configure(op, decode[M](objectOf(data.GetRawConfig())))

		s.configured.Store(err == nil)
		s.relay.take()

		return nil, diagnostics(p.Schema, op.warnings, err)
	}

	mux, err := tf5muxserver.NewMuxServer(context.Background(), func() tfprotov5.ProviderServer { return s }, framework.serve)
	if err != nil {
		return nil, err
	}

	return mux.ProviderServer(), nil
}
