package release

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/go-openapi/jsonpointer"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"
	"k8s.io/utils/lru"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// Values are checked here and not by Helm, whose validator follows a $ref to the
// server's files and network, and quotes the values that it refuses.

const schemaURL = "file:///values.schema.json"

var compiledSchemas = lru.New(32)

func hasSchema(c *chart.Chart) bool {
	return len(c.Schema) > 0 || slices.ContainsFunc(c.Dependencies(), hasSchema)
}

func validateValues(c *chart.Chart, given map[string]any) error {
	final, err := chartutil.CoalesceValues(c, given)
	if err != nil {
		return withoutValue(err)
	}
	violations, err := violationsIn(c, final.AsMap(), nil)
	if err != nil || len(violations) == 0 {
		return err
	}
	slices.Sort(violations)
	return fault.Permanent("the values do not meet the schema of chart %s: %s",
		c.Name(), status.JoinSome(slices.Compact(violations), maxListedErrors, "; "))
}

func violationsIn(c *chart.Chart, values map[string]any, path []string) (violations []string, err error) {
	if len(c.Schema) > 0 {
		schema, err := compileSchema(c.Schema)
		if err != nil {
			return nil, fault.Permanent("values.schema.json of chart %s: %w", c.Name(), err)
		}
		if invalid := new(jsonschema.ValidationError); errors.As(schema.Validate(values), &invalid) {
			violations = describeViolations(invalid, path)
		}
	}
	for _, sub := range c.Dependencies() {
		if subValues, ok := values[sub.Name()].(map[string]any); ok {
			more, err := violationsIn(sub, subValues, append(slices.Clone(path), sub.Name()))
			if err != nil {
				return nil, err
			}
			violations = append(violations, more...)
		}
	}
	return violations, nil
}

func compileSchema(text []byte) (*jsonschema.Schema, error) {
	key := sha256.Sum256(text)
	if cached, ok := compiledSchemas.Get(key); ok {
		return cached.(*jsonschema.Schema), nil
	}
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(values.DecodeText(text)))
	if err != nil {
		return nil, err
	}
	dropRemoteRefs(document)
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(refusingLoader{})
	if err := compiler.AddResource(schemaURL, document); err != nil {
		return nil, err
	}
	schema, err := compiler.Compile(schemaURL)
	if err != nil {
		return nil, err
	}
	compiledSchemas.Add(key, schema)
	return schema, nil
}

type refusingLoader struct{}

func (refusingLoader) Load(string) (any, error) {
	return nil, errors.New("a $ref to another file is refused, since the server's disk is never read: " +
		"inline it, or skip schema validation")
}

func describeViolations(invalid *jsonschema.ValidationError, path []string) (violations []string) {
	for _, cause := range invalid.Causes {
		violations = append(violations, describeViolations(cause, path)...)
	}
	if len(invalid.Causes) > 0 {
		return violations
	}
	var problem string
	switch cause := invalid.ErrorKind.(type) {
	case *kind.Type, *kind.Required, *kind.AdditionalProperties, *kind.Enum, *kind.Const:
		// These name types, keys and the schema's own values.
		problem = cause.LocalizedString(message.NewPrinter(language.English))
	case *kind.Minimum:
		problem = "must be at least " + cause.Want.RatString()
	case *kind.Maximum:
		problem = "must be at most " + cause.Want.RatString()
	case *kind.Pattern:
		problem = "must match the pattern " + cause.Want
	default:
		problem = "fails the schema's " + strings.Join(append(cause.KeywordPath(), "rule"), " ")
	}
	field := strings.Join(slices.Concat(path, invalid.InstanceLocation), ".")
	return []string{cmp.Or(field, "the top level") + ": " + problem}
}

// dropRemoteRefs leaves unchecked what a schema elsewhere describes. Charts point at
// Kubernetes' own schemas that way, and the API server checks those fields anyway.
//
// A schema without its $ref matches more. That refuses valid values wherever a match counts
// against them, so those keywords are loosened first: what could be valid passes.
func dropRemoteRefs(document any) {
	var schemas []map[string]any
	eachSchema(document, func(schema map[string]any) { schemas = append(schemas, schema) })
	if !slices.ContainsFunc(schemas, hasRemoteRef) {
		return
	}
	// Every change is decided before any is made, since each takes a $ref out of sight.
	var changes []func()
	unknown := func(node any) bool { return reachesRemote(document, node, map[string]bool{}) }
	for _, schema := range schemas {
		drop := func(keywords ...string) {
			changes = append(changes, func() {
				for _, keyword := range keywords {
					delete(schema, keyword)
				}
			})
		}
		requireAny := func(branches any) {
			changes = append(changes, func() {
				all, _ := schema["allOf"].([]any)
				schema["allOf"] = append(all, map[string]any{"anyOf": branches})
			})
		}
		if hasRemoteRef(schema) {
			drop("$ref")
		}
		if unknown(schema["oneOf"]) {
			requireAny(schema["oneOf"])
			drop("oneOf")
		}
		if unknown(schema["not"]) {
			drop("not")
		}
		if unknown(schema["if"]) {
			if schema["then"] != nil && schema["else"] != nil {
				requireAny([]any{schema["then"], schema["else"]})
			}
			drop("if")
		}
		if unknown(schema["contains"]) {
			drop("maxContains")
		}
		if (schema["unevaluatedProperties"] != nil || schema["unevaluatedItems"] != nil) && unknown(schema) {
			drop("unevaluatedProperties", "unevaluatedItems")
		}
	}
	for _, change := range changes {
		change()
	}
}

func hasRemoteRef(schema map[string]any) bool {
	ref, _ := schema["$ref"].(string)
	scheme, _, _ := strings.Cut(ref, ":")
	return scheme == "http" || scheme == "https" || scheme == "urn"
}

// eachSchema visits the schemas in a node. It tells keywords from the names of properties, and from example values.
func eachSchema(node any, visit func(map[string]any)) {
	switch node := node.(type) {
	case []any:
		for _, child := range node {
			eachSchema(child, visit)
		}
	case map[string]any:
		visit(node)
		for keyword, child := range node {
			switch keyword {
			case "const", "enum", "default", "examples":
			case "properties", "patternProperties", "definitions", "$defs", "dependencies", "dependentSchemas":
				named, _ := child.(map[string]any)
				for _, schema := range named {
					eachSchema(schema, visit)
				}
			default:
				eachSchema(child, visit)
			}
		}
	}
}

// reachesRemote reports whether a node may depend on a schema elsewhere, also through references within the document.
func reachesRemote(document, node any, followed map[string]bool) (reaches bool) {
	eachSchema(node, func(schema map[string]any) {
		ref, _ := schema["$ref"].(string)
		if reaches || ref == "" || followed[ref] {
			return
		}
		followed[ref] = true
		target, found := pointedAt(document, ref)
		reaches = !found || reachesRemote(document, target, followed)
	})
	return reaches
}

// pointedAt follows a reference of the form #/a/b.
func pointedAt(document any, ref string) (any, bool) {
	unescaped, err := url.PathUnescape(ref)
	fragment, isLocal := strings.CutPrefix(unescaped, "#")
	pointer, pointerErr := jsonpointer.New(fragment)
	if err != nil || !isLocal || pointerErr != nil {
		return nil, false
	}
	node, _, err := pointer.Get(document)
	return node, err == nil && node != nil
}
