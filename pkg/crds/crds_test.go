package crds_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/drover-io/drover/pkg/crds"
)

func byKind(t *testing.T) map[string]*apiextensionsv1.CustomResourceDefinition {
	t.Helper()
	definitions, err := crds.List()
	if err != nil {
		t.Fatal(err)
	}
	found := map[string]*apiextensionsv1.CustomResourceDefinition{}
	for _, definition := range definitions {
		found[definition.Spec.Names.Kind] = definition
	}
	return found
}

// find follows a path in which [] is a list's item and {} a map's value.
func find(schema *apiextensionsv1.JSONSchemaProps, path string) *apiextensionsv1.JSONSchemaProps {
	for part := range strings.SplitSeq(strings.NewReplacer("[]", ".[]", "{}", ".{}").Replace(path), ".") {
		property, known := schema.Properties[part]
		switch {
		case known:
			schema = &property
		case part == "[]" && schema.Items != nil:
			schema = schema.Items.Schema
		case part == "{}" && schema.AdditionalProperties != nil:
			schema = schema.AdditionalProperties.Schema
		default:
			return nil
		}
	}
	return schema
}

// holds reports whether a schema keeps every value of a listed type.
func holds(schema *apiextensionsv1.JSONSchemaProps, listed string) bool {
	open := schema.XPreserveUnknownFields != nil && *schema.XPreserveUnknownFields
	name, _, _ := strings.Cut(listed, "(")
	switch name {
	case "string", "boolean", "integer":
		return schema.Type == name
	case "bool":
		return schema.Type == "boolean"
	case "int32":
		return schema.Type == "integer"
	case "metav1.Duration":
		return schema.Type == "string"
	case "IntOrString", "intstr.IntOrString":
		return schema.XIntOrString || open && schema.Type == ""
	case "object", "apiextensionsv1.JSON":
		return open
	}
	return schema.Type == "object" && (open || len(schema.Properties) > 0)
}

// testdata/fields.tsv lists the kind, path and type of each field of Fleet v0.16 and helm-controller v0.17.7.
func TestNoObjectLosesAField(t *testing.T) {
	data, err := os.ReadFile("testdata/fields.tsv")
	if err != nil {
		t.Fatal(err)
	}
	definitions := byKind(t)
	for line := range strings.Lines(string(data)) {
		row := strings.Fields(line)
		kind, path, listed := row[0], row[1], row[2]
		if definitions[kind] == nil {
			t.Fatalf("%s has no definition", kind)
		}
		if schema := find(definitions[kind].Spec.Versions[0].Schema.OpenAPIV3Schema, path); schema == nil {
			t.Errorf("%s lacks %s", kind, path)
		} else if !holds(schema, listed) {
			t.Errorf("%s %s is of type %q, want %s", kind, path, schema.Type, listed)
		}
	}
}

func TestKubectlShowsTheSameColumnsAndNames(t *testing.T) {
	definitions := byKind(t)
	for kind, want := range map[string]struct{ columns, shortNames, categories string }{
		"HelmOp":           {columns: "Repo Chart Version BundleDeployments-Ready Status", categories: "fleet"},
		"GitRepo":          {columns: "Repo Commit BundleDeployments-Ready Status", categories: "fleet"},
		"Bundle":           {columns: "BundleDeployments-Ready Status"},
		"BundleDeployment": {columns: "Deployed Monitored Status"},
		"Cluster":          {columns: "Bundles-Ready Last-Seen Status"},
		"ClusterGroup":     {columns: "Clusters-Ready Bundles-Ready Status", categories: "fleet"},
		"HelmChart":        {columns: "Repo Chart Version TargetNamespace Bootstrap Failed Ready Deployed Revision Job", shortNames: "hc"},
		"HelmChartConfig":  {shortNames: "hcc"},
	} {
		spec := definitions[kind].Spec
		var columns []string
		for _, column := range spec.Versions[0].AdditionalPrinterColumns {
			columns = append(columns, column.Name)
			path, _, _ := strings.Cut(column.JSONPath[1:], "[")
			if find(spec.Versions[0].Schema.OpenAPIV3Schema, path) == nil {
				t.Errorf("column %s of %s shows %s, which is no field", column.Name, kind, path)
			}
		}
		if !slices.Equal(columns, strings.Fields(want.columns)) || !slices.Equal(spec.Names.ShortNames, strings.Fields(want.shortNames)) ||
			!slices.Equal(spec.Names.Categories, strings.Fields(want.categories)) {
			t.Errorf("%s has the columns %v, short names %v and categories %v, want %+v", kind, columns, spec.Names.ShortNames, spec.Names.Categories, want)
		}
	}
}

func TestEveryFieldIsExplained(t *testing.T) {
	var walk func(path string, schema *apiextensionsv1.JSONSchemaProps)
	walk = func(path string, schema *apiextensionsv1.JSONSchemaProps) {
		for name, property := range schema.Properties {
			// The API server describes metadata, and refuses a description of it.
			if property.Description == "" && name != "metadata" {
				t.Errorf("%s.%s has no description", path, name)
			}
			walk(path+"."+name, &property)
		}
		if schema.Items != nil {
			walk(path+"[]", schema.Items.Schema)
		}
		if more := schema.AdditionalProperties; more != nil && more.Schema != nil {
			walk(path+"{}", more.Schema)
		}
	}
	for kind, definition := range byKind(t) {
		schema := definition.Spec.Versions[0].Schema.OpenAPIV3Schema
		if schema.Description == "" {
			t.Errorf("%s has no description", kind)
		}
		walk(kind, schema)
	}
}
