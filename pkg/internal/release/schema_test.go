package release

import (
	"strings"
	"testing"
)

func TestSchemaElsewhereRefusesNoValidValue(t *testing.T) {
	object := map[string]any{"a": 1.0}
	for _, c := range []struct {
		schema string
		value  any
		valid  bool
	}{
		{`{"oneOf": [REMOTE, {"type": "string"}]}`, "text", true},
		{`{"oneOf": [REMOTE, {"type": "string"}]}`, object, true},
		{`{"oneOf": [{"$ref": "#/$defs/a"}, {"type": "string"}], "$defs": {"a": {"allOf": [REMOTE]}}}`, "text", true},
		{`{"oneOf": [{"type": "array", "items": REMOTE}, {"type": "string"}]}`, true, false},
		{`{"oneOf": [REMOTE, {"type": "string"}], "anyOf": [{"type": "number"}]}`, "text", false},
		{`{"oneOf": [{"type": "string"}, {"minLength": 1}], "$defs": {"a": REMOTE}}`, "text", false},
		{`{"not": REMOTE}`, "text", true},
		{`{"if": REMOTE, "then": {"type": "number"}}`, "text", true},
		{`{"if": REMOTE, "then": {"type": "number"}, "else": {"type": "boolean"}}`, "text", false},
		{`{"allOf": [REMOTE], "unevaluatedProperties": false}`, object, true},
		{`{"contains": REMOTE, "maxContains": 1}`, []any{1.0, 2.0}, true},
		{`{"properties": {"not": REMOTE}, "additionalProperties": false}`, map[string]any{"not": 1.0}, true},
	} {
		schema, err := compileSchema([]byte(strings.ReplaceAll(c.schema, "REMOTE", `{"$ref": "https://schemas.example.com/a.json#/b"}`)))
		if err != nil {
			t.Fatalf("%s: %v", c.schema, err)
		}
		if err := schema.Validate(c.value); (err == nil) != c.valid {
			t.Errorf("%s with %v: got %v", c.schema, c.value, err)
		}
	}
}
