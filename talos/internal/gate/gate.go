// Package gate judges Kubernetes objects by a CEL expression, and says what it saw in those that fail.
package gate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"terraform-provider-talos/talos/internal/kube"
)

const (
	variable = "object"
	// costLimit is the one that Kubernetes gives an expression.
	costLimit = 1_000_000
	// maxShown bounds a value in a message.
	maxShown = 400
)

// Gate is a condition that the objects of a query must all meet.
type Gate struct {
	Name       string
	Objects    kube.Query
	Expression Expression
	Nodes      kube.Selector
	StableFor  time.Duration
}

// Check says why the gate is shut, or gives "". It asks once.
func (g Gate) Check(ctx context.Context, api *kube.Client) string {
	objects, err := api.Find(ctx, g.Objects)
	if err != nil {
		return err.Error()
	}
	return g.Judge(objects)
}

// Judge is Check for the objects that the query has found.
func (g Gate) Judge(objects []unstructured.Unstructured) string {
	if len(objects) == 0 {
		return "there is no " + g.Objects.String()
	}

	for _, object := range objects {
		name := g.Objects.Kind + " " + strings.TrimPrefix(object.GetNamespace()+"/"+object.GetName(), "/")

		switch result, _, err := g.Expression.program.Eval(map[string]any{variable: object.Object}); {
		case err == nil && result == types.True:
		// An error can quote a value too.
		case g.Objects.Kind == "Secret":
			return name + " does not meet the expression"
		case err != nil:
			return fmt.Sprintf("the expression fails on %s (%.*s)", name, maxShown, err)
		case result != types.False:
			return fmt.Sprintf("the expression gives a %s for %s, not true or false", result.Type().TypeName(), name)
		default:
			return name + " does not meet the expression" + g.Expression.seenIn(object)
		}
	}
	return ""
}

// Expression is compiled CEL over one object.
type Expression struct {
	program cel.Program
	// fields are those of the object that it reads.
	fields [][]string
}

// Compile refuses what cannot give true or false.
func Compile(text string) (Expression, error) {
	env, err := cel.NewEnv(cel.Variable(variable, cel.DynType), cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true))
	if err != nil {
		return Expression{}, err
	}

	checked, issues := env.Compile(text)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return Expression{}, fmt.Errorf(`is not valid CEL, at line %d, column %d: %s; write it like object.status.phase == "Ready"`,
			first.Location.Line(), first.Location.Column()+1, first.Message)
	}
	if result := checked.OutputType(); result != cel.BoolType && result != cel.DynType {
		return Expression{}, errors.New("gives a " + result.String() + ", and must give true or false; compare it with the value that is wanted")
	}

	program, err := env.Program(checked, cel.CostLimit(costLimit))
	return Expression{program: program, fields: fieldsRead(checked.NativeRep().Expr())}, err
}

// fieldsRead gives the longest paths from the variable, each once.
func fieldsRead(root ast.Expr) (fields [][]string) {
	ast.PreOrderVisit(root, ast.NewExprVisitor(func(e ast.Expr) {
		path, rooted := pathOf(e)
		if rooted && len(path) > 0 && !slices.ContainsFunc(fields, func(field []string) bool {
			return len(field) >= len(path) && slices.Equal(field[:len(path)], path)
		}) {
			fields = append(fields, path)
		}
	}))
	return fields
}

// pathOf reads object.a["b"] as a and b.
func pathOf(e ast.Expr) (path []string, rooted bool) {
	switch {
	case e.Kind() == ast.IdentKind:
		return nil, e.AsIdent() == variable
	case e.Kind() == ast.SelectKind:
		path, rooted = pathOf(e.AsSelect().Operand())
		return append(path, e.AsSelect().FieldName()), rooted
	case e.Kind() == ast.CallKind && slices.Contains([]string{operators.Index, operators.OptIndex, operators.OptSelect}, e.AsCall().FunctionName()):
		key, isText := e.AsCall().Args()[1].AsLiteral().(types.String)
		path, rooted = pathOf(e.AsCall().Args()[0])
		return append(path, string(key)), rooted && isText
	default:
		return nil, false
	}
}

func (e Expression) seenIn(object unstructured.Unstructured) string {
	var seen []string
	for _, field := range e.fields {
		shown := []byte("not set")
		if value, found, _ := unstructured.NestedFieldNoCopy(object.Object, field...); found {
			shown, _ = json.Marshal(value) // It came from JSON.
		}
		seen = append(seen, fmt.Sprintf("%s is %.*s", strings.Join(field, "."), maxShown, shown))
	}

	if len(seen) == 0 {
		return ""
	}
	return " (" + strings.Join(seen, ", ") + ")"
}
