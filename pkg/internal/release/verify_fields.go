package release

import (
	"encoding/base64"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// confirmed returns what can be believed of a value in an unsigned record. Where the record differs from
// what the chart renders now, as a random password does, it counts only if the live object agrees with it.
func confirmed(recorded, rendered, live any) any {
	if reflect.DeepEqual(recorded, rendered) {
		return recorded
	}
	switch recorded := recorded.(type) {
	case map[string]any:
		if rendered, isMap := rendered.(map[string]any); isMap {
			liveFields, _ := live.(map[string]any)
			return confirmedFields(recorded, rendered, liveFields)
		}
	case []any:
		rendered, _ := rendered.([]any)
		if live, _ := live.([]any); len(rendered) == len(recorded) && len(live) == len(recorded) {
			entries := make([]any, len(recorded))
			for n := range recorded {
				entries[n] = confirmed(recorded[n], rendered[n], live[n])
			}
			return entries
		}
	}
	if agrees(recorded, live) {
		return recorded
	}
	return rendered
}

func confirmedFields(recorded, rendered, live map[string]any) map[string]any {
	fields := map[string]any{}
	for key, value := range recorded {
		if kept := confirmed(value, rendered[key], live[key]); kept != nil || value == nil {
			fields[key] = kept
		}
	}
	for key, value := range rendered {
		// Leaving a field out can grant as much as adding one, as with a rule's resourceNames.
		if _, listed := recorded[key]; listed || live[key] == nil {
			continue
		}
		inner, isMap := value.(map[string]any)
		if liveInner, liveIsMap := live[key].(map[string]any); !isMap || !liveIsMap {
			fields[key] = value
		} else if inner = confirmedFields(nil, inner, liveInner); len(inner) > 0 {
			fields[key] = inner
		}
	}
	return fields
}

// asLive stands in for the rendering of an object that the chart does not render now: the recorded fields, with their
// live values.
func asLive(recorded, live any) any {
	if agrees(recorded, live) {
		return recorded
	}
	recordedFields, isMap := recorded.(map[string]any)
	liveFields, liveIsMap := live.(map[string]any)
	if !isMap || !liveIsMap {
		return live
	}
	fields := map[string]any{}
	for key, value := range recordedFields {
		if kept := asLive(value, liveFields[key]); kept != nil {
			fields[key] = kept
		}
	}
	return fields
}

// agrees reports whether live is what the API server would make of a declared value.
func agrees(declared, live any) bool {
	switch declared := declared.(type) {
	case nil:
		return live == nil
	case map[string]any:
		liveFields, _ := live.(map[string]any)
		for key, value := range declared {
			if value != nil && !agrees(value, liveFields[key]) {
				return false
			}
		}
		return true
	case []any:
		entries, _ := live.([]any)
		return slices.EqualFunc(declared, entries, agrees)
	}
	if live == nil {
		return reflect.ValueOf(declared).IsZero()
	}
	if reflect.DeepEqual(declared, live) {
		return true
	}
	want, wantErr := resource.ParseQuantity(fmt.Sprint(declared))
	return wantErr == nil && want.String() == live
}

// liveFields returns a live object in the terms of its declaration, which may use another API version or stringData.
func liveFields(declared item, live *unstructured.Unstructured) map[string]any {
	fields := maps.Clone(live.Object)
	fields["apiVersion"] = declared.GetAPIVersion()
	if declared.kind() == kindSecret {
		data, _, _ := unstructured.NestedStringMap(live.Object, "data")
		texts := map[string]any{}
		for key, value := range data {
			if text, err := base64.StdEncoding.DecodeString(value); err == nil {
				texts[key] = string(text)
			}
		}
		fields["stringData"] = texts
	}
	return fields
}
