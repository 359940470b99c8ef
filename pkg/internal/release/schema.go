package release

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"
	"k8s.io/utils/lru"

	"github.com/drover-io/drover/pkg/internal/base/fault"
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
		c.Name(), joinSome(slices.Compact(violations), maxListedErrors, "; "))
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
	if field == "" {
		field = "the top level"
	}
	return []string{field + ": " + problem}
}
