package talos

import (
	"context"
	"maps"

	"github.com/hashicorp/go-cty/cty"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	frameworkdiag "github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/ephemeral"
	ephemeralschema "github.com/hashicorp/terraform-plugin-framework/ephemeral/schema"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	providerschema "github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tfprotov5"
	"github.com/hashicorp/terraform-plugin-sdk/v2/diag"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"
)

// ephemeralTypes are served by their read step, like data sources.
func ephemeralTypes() map[string]resourceType {
	return map[string]resourceType{
		"talos_gen_config": genConfigEphemeral(),
		"talos_kubeconfig": kubeconfigEphemeral(),
	}
}

// ephemeralProvider serves through the framework what the SDK cannot. It takes its
// schema and its configuration from the SDK's provider, beside which it is muxed.
type ephemeralProvider struct {
	sdk     *schema.Provider
	version string
}

var _ provider.ProviderWithEphemeralResources = ephemeralProvider{}

func (p ephemeralProvider) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName, resp.Version = "talos", p.version
}

// Schema repeats the SDK's, since the mux wants both to be the same.
func (p ephemeralProvider) Schema(_ context.Context, _ provider.SchemaRequest, resp *provider.SchemaResponse) {
	resp.Schema.Attributes = map[string]providerschema.Attribute{}

	for name, a := range p.sdk.Schema {
		if a.Type == schema.TypeInt {
			resp.Schema.Attributes[name] = providerschema.NumberAttribute{Optional: a.Optional, Description: a.Description}
		} else {
			resp.Schema.Attributes[name] = providerschema.StringAttribute{Optional: a.Optional, Sensitive: a.Sensitive, Description: a.Description}
		}
	}
}

func (ephemeralProvider) Configure(context.Context, provider.ConfigureRequest, *provider.ConfigureResponse) {
}

func (ephemeralProvider) DataSources(context.Context) []func() datasource.DataSource { return nil }

func (ephemeralProvider) Resources(context.Context) []func() resource.Resource { return nil }

func (p ephemeralProvider) EphemeralResources(context.Context) []func() ephemeral.EphemeralResource {
	var constructors []func() ephemeral.EphemeralResource

	for name, kind := range ephemeralTypes() {
		constructors = append(constructors, func() ephemeral.EphemeralResource {
			return ephemeralResource{resourceType: kind, name: name, provider: p.sdk}
		})
	}

	return constructors
}

// ephemeralResource serves a resourceType as an ephemeral resource.
type ephemeralResource struct {
	resourceType

	name     string
	provider *schema.Provider
}

func (e ephemeralResource) Metadata(_ context.Context, _ ephemeral.MetadataRequest, resp *ephemeral.MetadataResponse) {
	resp.TypeName = e.name
}

func (e ephemeralResource) Schema(_ context.Context, _ ephemeral.SchemaRequest, resp *ephemeral.SchemaResponse) {
	resp.Schema = ephemeralschema.Schema{Description: e.documentation(), Attributes: map[string]ephemeralschema.Attribute{}}

	for name, attribute := range e.attributes {
		resp.Schema.Attributes[name] = ephemeralAttribute(attribute)
	}

	if len(e.timeouts) > 0 {
		resp.Schema.Blocks = map[string]ephemeralschema.Block{
			schema.TimeoutsConfigKey: ephemeralschema.SingleNestedBlock{Attributes: map[string]ephemeralschema.Attribute{
				schema.TimeoutRead: ephemeralAttribute(optionalString("How long to wait.")),
			}},
		}
	}
}

func ephemeralAttribute(a *schema.Schema) ephemeralschema.Attribute {
	computed := a.Computed || a.Default != nil

	switch a.Type {
	case schema.TypeBool:
		return ephemeralschema.BoolAttribute{Optional: a.Optional, Computed: computed, Description: a.Description}
	case schema.TypeList:
		return ephemeralschema.ListAttribute{ElementType: types.StringType, Optional: a.Optional, Sensitive: a.Sensitive, Description: a.Description}
	case schema.TypeMap:
		return ephemeralschema.MapAttribute{ElementType: types.StringType, Optional: a.Optional, Sensitive: a.Sensitive, Description: a.Description}
	default:
		return ephemeralschema.StringAttribute{
			Required: a.Required, Optional: a.Optional, Computed: computed, Sensitive: a.Sensitive, Description: a.Description,
		}
	}
}

func (e ephemeralResource) Open(ctx context.Context, req ephemeral.OpenRequest, resp *ephemeral.OpenResponse) {
	c := &call{session: sessionOf(e.provider.Meta())}

	wire, err := tfprotov5.NewDynamicValue(req.Config.Raw.Type(), req.Config.Raw)
	result := &wire

	if err == nil {
		result, err = e.runRead(ctx, c, e.form(), result)
	}

	if err == nil {
		resp.Result.Raw, err = result.Unmarshal(req.Config.Raw.Type())
	}

	resp.Diagnostics = frameworkDiagnostics(diagnostics(e.attributes, c.warnings, err))
}

// form is the data source's shape, without the id that the SDK adds.
func (e ephemeralResource) form() shape {
	fields := maps.Clone(e.sdkDataSource().CoreConfigSchema().ImpliedType().AttributeTypes())
	delete(fields, "id")

	return shape{cty.Object(fields)}
}

func frameworkDiagnostics(diags diag.Diagnostics) frameworkdiag.Diagnostics {
	converted := make(frameworkdiag.Diagnostics, len(diags))

	for i, d := range diags {
		converted[i] = frameworkdiag.NewErrorDiagnostic(d.Summary, d.Detail)
		if d.Severity == diag.Warning {
			converted[i] = frameworkdiag.NewWarningDiagnostic(d.Summary, d.Detail)
		}

		for _, step := range d.AttributePath {
			if attribute, ok := step.(cty.GetAttrStep); ok {
				converted[i] = frameworkdiag.WithPath(path.Root(attribute.Name), converted[i])
			}
		}
	}

	return converted
}
