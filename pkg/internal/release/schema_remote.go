package release

import (
	"net/url"
	"slices"
	"strings"

	"github.com/go-openapi/jsonpointer"
)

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
