package talos

import (
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/go-cty/cty"
	"github.com/hashicorp/terraform-plugin-go/tfprotov5"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"github.com/hashicorp/terraform-plugin-sdk/v2/diag"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"

	"terraform-provider-talos/talos/internal/machineconfig"
)

// problemf makes an error or a warning about one argument.
func problemf(argument, format string, args ...any) error {
	return machineconfig.Problem{Argument: argument, Message: fmt.Sprintf(format, args...)}
}

// blame turns an error that names no argument into one about the given argument.
func blame(argument string, err error) error {
	var blamed []error

	for _, one := range split(err) {
		var problem machineconfig.Problem
		if errors.As(one, &problem) {
			one = errors.New(problem.Message)
		}

		blamed = append(blamed, problemf(argument, "%v", one))
	}

	return errors.Join(blamed...)
}

// split undoes errors.Join.
func split(err error) []error {
	if err == nil {
		return nil
	}

	joined, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return []error{err}
	}

	var parts []error

	var texts []string

	for _, part := range joined.Unwrap() {
		parts = append(parts, split(part)...)
		texts = append(texts, part.Error())
	}

	// fmt.Errorf with several %w unwraps alike, but has words of its own.
	if strings.Join(texts, "\n") != err.Error() {
		return []error{err}
	}

	return parts
}

// diagnostics reports each distinct warning and error once.
func diagnostics(arguments map[string]*schema.Schema, warnings []error, failure error) diag.Diagnostics {
	var diags diag.Diagnostics

	seen := map[string]bool{}
	add := func(severity diag.Severity, errs []error) {
		for _, err := range errs {
			if seen[err.Error()] {
				continue
			}

			seen[err.Error()] = true
			summary, detail, _ := strings.Cut(err.Error(), "\n")
			diags = append(diags, diag.Diagnostic{
				Severity: severity, Summary: summary, Detail: detail, AttributePath: sourceLine(arguments, err),
			})
		}
	}

	add(diag.Error, split(failure))
	add(diag.Warning, warnings)

	return diags
}

// sourceLine points at the argument in the HCL, unless Terraform would quote a secret from there.
func sourceLine(arguments map[string]*schema.Schema, err error) cty.Path {
	var problem machineconfig.Problem
	if !errors.As(err, &problem) {
		return nil
	}

	if argument, ok := arguments[problem.Argument]; !ok || argument.Sensitive || argument.WriteOnly {
		return nil
	}

	return cty.GetAttrPath(problem.Argument)
}

func protocolDiagnostics(diags diag.Diagnostics) []*tfprotov5.Diagnostic {
	converted := make([]*tfprotov5.Diagnostic, len(diags))

	for i, d := range diags {
		converted[i] = &tfprotov5.Diagnostic{Severity: tfprotov5.DiagnosticSeverityError, Summary: d.Summary, Detail: d.Detail}
		if d.Severity == diag.Warning {
			converted[i].Severity = tfprotov5.DiagnosticSeverityWarning
		}

		for _, step := range d.AttributePath {
			if attribute, ok := step.(cty.GetAttrStep); ok {
				converted[i].Attribute = tftypes.NewAttributePath().WithAttributeName(attribute.Name)
			}
		}
	}

	return converted
}
