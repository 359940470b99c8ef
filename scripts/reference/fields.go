package main

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

type schema = apiextensionsv1.JSONSchemaProps

const apiIntro = `# Kinds and fields

This page lists the fields of every CustomResourceDefinition.
Fields that several kinds share are described once, where they first appear.

| Kind | API version | Purpose |
|---|---|---|
`

// firstKinds are the kinds that people write most. The others follow by name.
var firstKinds = []string{"HelmOp", "GitRepo", "HelmChart", "HelmChartConfig", "Cluster", "ClusterGroup", "Policy", "Bundle"}

// kubernetesFields hold types that Kubernetes documents.
var kubernetesFields = []string{
	"agentAffinity", "agentEnvVars", "agentPullSecrets", "agentResources", "agentTolerations",
	"authSecret", "dockerRegistrySecret", "podSecurityContext", "repoCAConfigMap", "securityContext",
}

// minShared is how many fields an object must share with an earlier one before a single row stands for them.
const minShared = 4

func apiPage(definitions []*apiextensionsv1.CustomResourceDefinition) string {
	rank := func(definition *apiextensionsv1.CustomResourceDefinition) int {
		if i := slices.Index(firstKinds, definition.Spec.Names.Kind); i >= 0 {
			return i
		}
		return len(firstKinds)
	}
	slices.SortStableFunc(definitions, func(a, b *apiextensionsv1.CustomResourceDefinition) int {
		return cmp.Compare(rank(a), rank(b))
	})

	var index, sections strings.Builder
	described := describedFields{}
	for _, definition := range definitions {
		kind, version := definition.Spec.Names.Kind, definition.Spec.Versions[0]
		root := *version.Schema.OpenAPIV3Schema
		for _, name := range []string{"apiVersion", "kind", "metadata"} {
			delete(root.Properties, name)
		}
		index.WriteString(row(kindLink(kind), code(definition.Spec.Group+"/"+version.Name), root.Description))
		fmt.Fprintf(&sections, "\n## %s\n\n| Field | Type | Meaning |\n|---|---|---|\n", kind)
		sections.WriteString(described.rows(location{kind: kind}, root))
	}
	return apiIntro + index.String() + sections.String()
}

func kindLink(kind string) string { return fmt.Sprintf("[%s](#%s)", kind, strings.ToLower(kind)) }

// A location is an object within a kind.
type location struct{ kind, path string }

func (l location) child(name string) location {
	return location{l.kind, strings.TrimPrefix(l.path+"."+name, ".")}
}

func (l location) String() string {
	if l.path == "" {
		return kindLink(l.kind)
	}
	return code(l.path) + " of " + kindLink(l.kind)
}

type describedField struct {
	parent location
	schema schema
}

// describedFields holds the fields that have a row already, by name.
type describedFields map[string][]describedField

// sharedWith returns the earlier object that has the most of this object's fields, and their names.
func (d describedFields) sharedWith(object schema) (best location, names []string) {
	shared := map[location][]string{}
	for _, name := range slices.Sorted(maps.Keys(object.Properties)) {
		for _, earlier := range d[name] {
			if reflect.DeepEqual(earlier.schema, object.Properties[name]) {
				shared[earlier.parent] = append(shared[earlier.parent], name)
				if len(shared[earlier.parent]) > len(shared[best]) {
					best = earlier.parent
				}
			}
		}
	}
	return best, shared[best]
}

// rows returns the table rows for an object's fields, and for the fields below those.
func (d describedFields) rows(at location, object schema) (rows string) {
	earlier, shared := d.sharedWith(object)
	if len(shared) > 0 && len(shared) >= min(minShared, len(object.Properties)) {
		rows = row(code(at.child("…").path), "", fmt.Sprintf("%s: as in %s.", code(shared...), earlier))
	} else {
		shared = nil
	}
	for _, name := range slices.Sorted(maps.Keys(object.Properties)) {
		if slices.Contains(shared, name) {
			continue
		}
		field := object.Properties[name]
		d[name] = append(d[name], describedField{at, field})
		rows += row(code(at.child(name).path), typeName(field), meaning(field, slices.Contains(object.Required, name)))
		if slices.Contains(kubernetesFields, name) || isSelector(field) {
			continue
		}
		switch {
		case field.Items != nil:
			rows += d.rows(at.child(name+"[]"), *field.Items.Schema)
		case field.AdditionalProperties != nil && field.AdditionalProperties.Schema != nil:
			rows += d.rows(at.child(name+".KEY"), *field.AdditionalProperties.Schema)
		default:
			rows += d.rows(at.child(name), field)
		}
	}
	return rows
}

func isSelector(field schema) bool {
	_, found := field.Properties["matchLabels"]
	return found
}

func typeName(field schema) string {
	switch {
	case isSelector(field):
		return "label selector"
	case field.XIntOrString:
		return "integer or string"
	case field.Items != nil:
		return "list of " + typeName(*field.Items.Schema)
	case field.AdditionalProperties != nil && field.AdditionalProperties.Schema != nil:
		return "map of " + typeName(*field.AdditionalProperties.Schema)
	case field.Format == "date-time":
		return "time"
	case field.Format == "byte":
		return "base64"
	}
	return cmp.Or(field.Type, "any")
}

func meaning(field schema, required bool) string {
	text := field.Description
	var choices []string
	for _, choice := range field.Enum {
		choices = append(choices, string(choice.Raw))
	}
	if len(choices) > 0 {
		text += " One of " + code(choices...) + "."
	}
	if field.Default != nil {
		text += " Defaults to " + code(string(field.Default.Raw)) + "."
	}
	if required {
		text += " Required."
	}
	return text
}
