package release

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
)

// KeepStoredVersions adds to a declared CRD the versions that it lacks and that objects may be stored in, and returns
// their names. The API server lets none of them go, which would bar the way back to an older chart.
func KeepStoredVersions(declared, live *unstructured.Unstructured) (kept []string) {
	spec := mapAt(declared.Object, "spec")
	if declared.GroupVersionKind().GroupKind() != kindCRD || len(listAt(spec, "versions")) == 0 {
		return nil
	}
	stored, _, _ := unstructured.NestedStringSlice(live.Object, "status", "storedVersions")
	for _, name := range stored {
		keys := map[string]any{"name": name}
		version := entryWith(listAt(mapAt(live.Object, "spec"), "versions"), keys)
		if version != nil && entryWith(listAt(spec, "versions"), keys) == nil {
			version = runtime.DeepCopyJSON(version)
			version["storage"] = false
			spec["versions"], kept = append(listAt(spec, "versions"), version), append(kept, name)
		}
	}
	return kept
}

func (j *journal) noticeStoredVersions(crd item, kept []string) {
	if len(kept) > 0 {
		j.notice(ReasonCRDVersionKept, "%s keeps version %s, which the chart lacks, since objects may be stored "+
			"in it; to drop it, migrate them and take it out of status.storedVersions",
			crd.id(), strings.Join(kept, " and "))
	}
}

// lostBy names a served version, or a field of one, that one CRD has and the other lacks. It is empty if there is none.
func lostBy(from, to *unstructured.Unstructured) string {
	var before, after apiextensions.CustomResourceDefinition
	if runtime.DefaultUnstructuredConverter.FromUnstructured(from.Object, &before) != nil ||
		runtime.DefaultUnstructuredConverter.FromUnstructured(to.Object, &after) != nil {
		// The API server refuses such a CRD, and says why.
		return ""
	}
	for _, version := range before.Spec.Versions {
		n := slices.IndexFunc(after.Spec.Versions, func(v apiextensions.CustomResourceDefinitionVersion) bool {
			return v.Name == version.Name && v.Served
		})
		if !version.Served {
			continue
		}
		if n < 0 {
			return "version " + version.Name
		}
		if field := lostField(schemaOf(version), schemaOf(after.Spec.Versions[n]), ""); field != "" {
			return "field " + field + " of version " + version.Name
		}
	}
	return ""
}

func schemaOf(version apiextensions.CustomResourceDefinitionVersion) *apiextensions.JSONSchemaProps {
	if version.Schema == nil || version.Schema.OpenAPIV3Schema == nil {
		return &apiextensions.JSONSchemaProps{XPreserveUnknownFields: new(true)}
	}
	return version.Schema.OpenAPIV3Schema
}

// lostField returns the path of a field that one schema keeps and the other would prune, or give another type.
func lostField(from, to *apiextensions.JSONSchemaProps, path string) string {
	if from.Type != "" && to.Type != "" && from.Type != to.Type && (from.Type != "integer" || to.Type != "number") {
		return path
	}
	open := ptr.Deref(to.XPreserveUnknownFields, false)
	// below compares what the two schemas say of one child, of which the second may say nothing.
	below := func(from, to *apiextensions.JSONSchemaProps, path string) string {
		switch {
		case from == nil, to == nil && open:
			return ""
		case to == nil:
			return path
		}
		return lostField(from, to, path)
	}
	if ptr.Deref(from.XPreserveUnknownFields, false) && !open {
		return path + ".*"
	}
	for _, name := range slices.Sorted(maps.Keys(from.Properties)) {
		if (path == "" || to.XEmbeddedResource) && (name == "apiVersion" || name == "kind" || name == "metadata") {
			// These are never pruned.
			continue
		}
		counterpart := valuesOf(to)
		if property, named := to.Properties[name]; named {
			counterpart = &property
		}
		if lost := below(new(from.Properties[name]), counterpart, path+"."+name); lost != "" {
			return lost
		}
	}
	return cmp.Or(below(valuesOf(from), valuesOf(to), path+".*"), below(elementsOf(from), elementsOf(to), path+"[]"))
}

func valuesOf(schema *apiextensions.JSONSchemaProps) *apiextensions.JSONSchemaProps {
	if schema.AdditionalProperties == nil || !schema.AdditionalProperties.Allows {
		return nil
	}
	return cmp.Or(schema.AdditionalProperties.Schema, &apiextensions.JSONSchemaProps{})
}

func elementsOf(schema *apiextensions.JSONSchemaProps) *apiextensions.JSONSchemaProps {
	if schema.Items == nil {
		return nil
	}
	return schema.Items.Schema
}
