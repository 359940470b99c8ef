package readiness

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/interpreter"

	"github.com/drover-io/drover/pkg/internal/base/isolate"
)

// CEL's cost counts steps, and one step can double a string or compare two huge lists. Checking types has no limit
// at all. So both run in child processes, which are stopped at a limit of time and memory.
var (
	compiling  = isolate.Define("compiling the expression", compileRule)
	evaluating = isolate.Define("evaluating the expression", evaluate)
)

var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(cel.Variable("self", cel.DynType), cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true))
})

// expressions are those of one rule, with their programs once a child has compiled them.
type expressions struct {
	Ready, Failed string

	ready, failed cel.Program
}

func compileRule(e *expressions, _ struct{}, _ isolate.Get) (nothing struct{}, err error) {
	if e.ready == nil {
		if e.ready, err = compile("ready", e.Ready); err != nil {
			return nothing, err
		}
	}
	if e.failed == nil && e.Failed != "" {
		e.failed, err = compile("failed", e.Failed)
	}
	return nothing, err
}

func compile(field, expression string) (cel.Program, error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	ast, issues := env.Compile(expression)
	if found := issues.Errors(); len(found) > 0 {
		at := found[0].Location
		return nil, fmt.Errorf("%s does not compile: line %d, column %d: %.300s",
			field, max(at.Line(), 1), max(at.Column(), 0)+1, found[0].Message)
	}
	if result := ast.OutputType(); !result.IsAssignableType(cel.BoolType) {
		return nil, fmt.Errorf("%s gives a value of type %.100s, and must give true or false", field, result)
	}
	program, err := env.Program(ast, cel.CostLimit(MaxCost), cel.EvalOptions(cel.OptOptimize))
	if err != nil {
		return nil, fmt.Errorf("%s does not compile: %w", field, err)
	}
	return program, nil
}

func evaluate(e *expressions, self isolate.Tree, _ isolate.Get) (Verdict, error) {
	if _, err := compileRule(e, struct{}{}, nil); err != nil {
		return Verdict{}, err
	}
	if e.failed != nil {
		if failed, _, err := run("failed", e.failed, self); failed || err != nil {
			return Verdict{Failed: true, Message: "it has failed by its readiness rule: " + oneLine(e.Failed)}, err
		}
	}
	ready, unknown, err := run("ready", e.ready, self)
	if ready || err != nil {
		return Verdict{Ready: ready}, err
	}
	message := "waiting for its readiness rule: " + oneLine(e.Ready)
	if unknown != nil && self["kind"] != "Secret" {
		message += fmt.Sprintf(" (%.150s)", unknown.Error())
	}
	return Verdict{Message: message}, nil
}

// run returns as unknown what a later state of the object may mend, such as a field that is not there yet.
func run(field string, program cel.Program, self map[string]any) (holds bool, unknown, err error) {
	value, _, unknown := program.Eval(map[string]any{"self": self})
	if errors.As(unknown, new(interpreter.EvalCancelledError)) {
		return false, nil, fmt.Errorf("%s passes the cost limit of %d: make it loop over less", field, MaxCost)
	}
	if unknown != nil || value.Type() == cel.NullType {
		return false, unknown, nil
	}
	holds, isBool := value.Value().(bool)
	if !isBool {
		err = fmt.Errorf("%s gives a value of type %s, and must give true or false", field, value.Type().TypeName())
	}
	return holds, nil, err
}

func oneLine(expression string) string {
	return fmt.Sprintf("%.300s", strings.Join(strings.Fields(expression), " "))
}
