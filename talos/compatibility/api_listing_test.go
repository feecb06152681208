package compatibility_test

import (
	"fmt"
	"go/types"
	"strings"
)

// exported gives one line for each thing that a program can use of a package.
func exported(pkg *types.Package) []string {
	var api []string

	add := func(format string, args ...any) { api = append(api, pkg.Name()+": "+fmt.Sprintf(format, args...)) }

	for _, name := range pkg.Scope().Names() {
		object := pkg.Scope().Lookup(name)
		if !object.Exported() {
			continue
		}

		switch object := object.(type) {
		case *types.Const:
			add("const %s %s = %s", name, spell(object.Type()), object.Val().ExactString())
		case *types.Var:
			add("var %s %s", name, spell(object.Type()))
		case *types.Func:
			add("func %s%s", name, spellSignature(object.Signature()))
		case *types.TypeName:
			listType(name, object.Type(), add)
		}
	}

	return api
}

func listType(name string, t types.Type, add func(format string, args ...any)) {
	if structure, ok := t.Underlying().(*types.Struct); ok {
		add("type %s struct", name)

		for field := range structure.Fields() {
			if field.Exported() {
				add("field %s.%s %s", name, field.Name(), spell(field.Type()))
			}
		}
	} else {
		add("type %s %s", name, spell(t.Underlying()))
	}

	for prefix, receiver := range map[string]types.Type{"": t, "*": types.NewPointer(t)} {
		for method := range types.NewMethodSet(receiver).Methods() {
			if function, ok := method.Obj().(*types.Func); ok && function.Exported() {
				add("method (%s%s) %s%s", prefix, name, function.Name(), spellSignature(function.Signature()))
			}
		}
	}
}

// spell leaves out the names that no program can depend on: of parameters, and of unexported types.
func spell(t types.Type) string {
	switch t := t.(type) {
	case *types.Signature:
		return "func" + spellSignature(t)
	case *types.Pointer:
		return "*" + spell(t.Elem())
	case *types.Slice:
		return "[]" + spell(t.Elem())
	case *types.Named:
		if t.Obj().Pkg() != nil && !t.Obj().Exported() {
			return "_"
		}
	}

	return types.TypeString(t, (*types.Package).Name)
}

func spellSignature(signature *types.Signature) string {
	parameters, results := spellEach(signature.Params()), spellEach(signature.Results())

	if last := len(parameters) - 1; signature.Variadic() {
		parameters[last] = "..." + strings.TrimPrefix(parameters[last], "[]")
	}

	returned := strings.Join(results, ", ")
	if len(results) > 1 {
		returned = "(" + returned + ")"
	}

	return strings.TrimSpace("(" + strings.Join(parameters, ", ") + ") " + returned)
}

func spellEach(tuple *types.Tuple) []string {
	var spelled []string
	for variable := range tuple.Variables() {
		spelled = append(spelled, spell(variable.Type()))
	}

	return spelled
}
