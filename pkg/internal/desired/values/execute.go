package values

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"text/template"
	"text/template/parse"
)

const (
	// MaxSteps is how many loop rounds, template calls and pieces of output one
	// template may have.
	MaxSteps = 1_000_000
	// maxWork is how many bytes the functions of one template may return in all.
	maxWork = 8 * MaxSize
)

var (
	errTooLong   = fmt.Errorf("the template runs past the limit of %d steps", MaxSteps)
	errTooCostly = fmt.Errorf("the template builds more than the limit of %d MiB", maxWork>>20)
	identifier   = regexp.MustCompile(`[A-Za-z_][A-Za-z0-9_]*`)
	number       = regexp.MustCompile(`[0-9]+`)
)

// run is one execution of a template. Templates come from tenants and run inside
// the server, so it bounds their output, their steps and what they allocate.
type run struct {
	output      bytes.Buffer
	steps, work int
	random      randomSource
	// namesRandom says that the text names a random or time function, and seeded that one was called.
	namesRandom, seeded bool
}

func (r *run) compile(name, text string, cluster Cluster) (*template.Template, error) {
	// Registering only the functions that the text names saves most of the cost of
	// a short template.
	r.random = randomSource{seed: cluster.Seed + "\x00" + name, sequences: map[string]*rand.ChaCha8{}}
	seeded := seededFunctions(&r.random, cluster.Now)
	functions := template.FuncMap{}
	for _, word := range identifier.FindAllString(text, -1) {
		function, isSeeded := seeded[word]
		if !isSeeded {
			function = sharedFunctions()[word]
		}
		if function != nil && functions[word] == nil {
			functions[word] = r.metered(word, function, isSeeded)
		}
	}
	return template.New("t").Delims(openAction, closeAction).Option("missingkey=error").Funcs(functions).Parse(text)
}

func execute(name, text string, cluster Cluster) ([]byte, error) {
	if !strings.Contains(text, openAction) {
		return []byte(text), nil
	}
	r := &run{}
	parsed, err := r.compile(name, text, cluster)
	if err != nil {
		return nil, err
	}
	if name == valuesName && !cluster.OneSequence && r.namesRandom {
		if err := r.random.followKeys(parsed, text); err != nil {
			return nil, err
		}
	}
	for _, defined := range parsed.Templates() {
		countRounds(defined.Root, true)
	}
	// Copies, because set and merge write to their argument.
	err = parsed.Execute(r, Tree{
		"ClusterName":        cluster.Name,
		"ClusterNamespace":   cluster.Namespace,
		"ClusterLabels":      asTree(cluster.Labels),
		"ClusterAnnotations": asTree(cluster.Annotations),
		"ClusterValues":      ForHelm(cluster.Values),
	})
	if r.seeded && cluster.Seeded != nil {
		*cluster.Seeded = true
	}
	return r.output.Bytes(), err
}

func asTree(in map[string]string) Tree {
	out := make(Tree, len(in))
	for key, value := range in {
		out[key] = value
	}
	return out
}

func (r *run) Write(p []byte) (int, error) {
	if r.steps++; r.steps > MaxSteps {
		return 0, errTooLong
	}
	if r.output.Len()+len(p) > MaxSize {
		return 0, fmt.Errorf("the output is %w", errTooLarge)
	}
	return r.output.Write(p)
}

// countRounds makes every loop body and template start with an empty write.
// The writer is the only hook that text/template has for stopping an execution.
func countRounds(list *parse.ListNode, repeats bool) {
	if list == nil {
		return
	}
	for _, node := range list.Nodes {
		var branch *parse.BranchNode
		switch n := node.(type) {
		case *parse.IfNode:
			branch = &n.BranchNode
		case *parse.WithNode:
			branch = &n.BranchNode
		case *parse.RangeNode:
			branch = &n.BranchNode
		default:
			continue
		}
		countRounds(branch.List, branch.NodeType == parse.NodeRange)
		countRounds(branch.ElseList, false)
	}
	if repeats {
		list.Nodes = append([]parse.Node{&parse.TextNode{NodeType: parse.NodeText}}, list.Nodes...)
	}
}

// metered charges a function's result to the run. It panics past the limit, which
// text/template turns into an error.
func (r *run) metered(name string, function any, seeded bool) any {
	r.namesRandom = r.namesRandom || seeded
	original := reflect.ValueOf(function)
	call := original.Call
	if original.Type().IsVariadic() {
		call = original.CallSlice
	}
	return reflect.MakeFunc(original.Type(), func(args []reflect.Value) []reflect.Value {
		if predictSize(name, args) > float64(maxWork-r.work) {
			panic(errTooCostly)
		}
		r.seeded = r.seeded || seeded
		results := call(args)
		r.charge(results[0], 0)
		return results
	}).Interface()
}

// charge also finds a map that set has put inside itself, on which printing
// would overflow the stack.
func (r *run) charge(value reflect.Value, depth int) {
	if value.Kind() == reflect.Interface {
		value = value.Elem()
	}
	r.work += 16
	if value.Kind() == reflect.String {
		r.work += value.Len()
	}
	if r.work > maxWork {
		panic(errTooCostly)
	}
	if depth > MaxDepth {
		panic(errTooDeep)
	}
	switch value.Kind() {
	case reflect.Slice:
		for i := range value.Len() {
			r.charge(value.Index(i), depth+1)
		}
	case reflect.Map:
		for entry := value.MapRange(); entry.Next(); {
			r.charge(entry.Key(), depth+1)
			r.charge(entry.Value(), depth+1)
		}
	}
}

// predictSize bounds the result of the functions that can make far more than they
// are given, so that they are refused before they allocate it.
func predictSize(name string, args []reflect.Value) float64 {
	count := func(i int) float64 { return float64(args[i].Int()) }
	length := func(i int) float64 { return float64(args[i].Len()) }
	span := func(from, to, step float64) float64 { return 16 * max(to-from, from-to) / max(step, -step, 1) }
	switch name {
	case "repeat":
		return count(0) * length(1)
	case "indent", "nindent":
		return count(0) * float64(1+strings.Count(args[1].String(), "\n"))
	case "randAlphaNum", "randAlpha", "randAscii", "randNumeric", "randBytes":
		return count(0)
	case "until":
		return span(0, count(0), 1)
	case "untilStep":
		// A counter that overflows never reaches its end.
		return span(count(0), count(1), count(2)) + max(count(1), -count(1), count(2), -count(2))/(1<<32)
	case "seq":
		bounds := args[0].Interface().([]int)
		if len(bounds) == 0 {
			return 0
		}
		first, last, step := float64(bounds[0]), float64(bounds[len(bounds)-1]), 1.0
		if len(bounds) == 1 {
			first = 0
		} else if len(bounds) == 3 {
			step = float64(bounds[1])
		}
		return span(first, last, step) + max(last, -last, step, -step)/(1<<32)
	case "replace":
		return length(1) * float64(strings.Count(args[2].String(), args[0].String()))
	case "wrapWith":
		return length(1) * length(2) / max(count(0), 1)
	case "regexReplaceAll", "mustRegexReplaceAll", "regexReplaceAllLiteral", "mustRegexReplaceAllLiteral":
		return length(1) * length(2)
	case "join":
		if list := args[1].Elem(); list.Kind() == reflect.Slice {
			return length(0) * float64(list.Len())
		}
	case "printf":
		total := 1e6 * float64(strings.Count(args[0].String(), "*"))
		for _, digits := range number.FindAllString(args[0].String(), -1) {
			// fmt ignores a width above a million.
			width, _ := strconv.ParseFloat(digits, 64)
			total += min(width, 1e6)
		}
		return min(total, 1e6*float64(strings.Count(args[0].String(), "%")))
	}
	return 0
}
