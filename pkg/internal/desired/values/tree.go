// Package values reads, layers and templates Helm values, and remembers which
// layer set each key.
//
// Values often come from Secrets, so no error of this package quotes its input.
package values

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Tree is a values document. It holds Trees, []any, strings, booleans, nil and
// numbers. A whole number is an int64, or a uint64 above that range; any other
// is a float64.
type Tree = map[string]any

// maxExact is the largest integer below which a float64 holds every integer.
const maxExact = 1 << 53

// FromJSON reads a free-form API field. An absent or null field is an empty Tree.
func FromJSON(field *apiextensionsv1.JSON) (Tree, error) {
	if field == nil || len(field.Raw) == 0 {
		return Tree{}, nil
	}
	return Parse("values", field.Raw)
}

// ToJSON is the reverse of FromJSON. Equal trees give equal bytes, and an empty
// tree gives nil.
func ToJSON(tree Tree) (*apiextensionsv1.JSON, error) {
	if len(tree) == 0 {
		return nil, nil
	}
	raw, err := json.Marshal(tree)
	if err != nil {
		return nil, fmt.Errorf("values cannot be written as JSON: %w", err)
	}
	return &apiextensionsv1.JSON{Raw: raw}, nil
}

// Merge lays over on base. Maps merge key by key; lists, scalars and null
// replace. A null is kept, so that Helm can remove the chart's default with it.
// The result shares nothing with the inputs.
func Merge(base, over Tree) Tree {
	out := Copy(base)
	MergeInto(out, over)
	return out
}

// MergeInto is Merge in place.
func MergeInto(into, over Tree) {
	for key, value := range over {
		above, isMap := value.(Tree)
		if below, wasMap := into[key].(Tree); isMap && wasMap {
			MergeInto(below, above)
			continue
		}
		into[key] = MapScalars(value, unchanged)
	}
}

// Copy returns a deep copy, which is never nil.
func Copy(tree Tree) Tree { return mapTree(tree, unchanged) }

func unchanged(scalar any) any { return scalar }

// ForHelm returns a deep copy with numbers as the Helm CLI has them, float64,
// because charts compare them with floats. An integer that a float64 would
// round stays an integer.
func ForHelm(tree Tree) Tree {
	return mapTree(tree, func(scalar any) any {
		switch n := scalar.(type) {
		case int64:
			if -maxExact <= n && n <= maxExact {
				return float64(n)
			}
		case int:
			if wide := int64(n); wide < -maxExact || maxExact < wide {
				return wide
			}
			return float64(n)
		}
		return scalar
	})
}

// Leaves returns the paths of a tree's leaves, sorted. Lists and empty maps are leaves.
func Leaves(tree Tree) (paths [][]string) {
	for _, key := range slices.Sorted(maps.Keys(tree)) {
		below, _ := tree[key].(Tree)
		if len(below) == 0 {
			paths = append(paths, []string{key})
		}
		for _, path := range Leaves(below) {
			paths = append(paths, append([]string{key}, path...))
		}
	}
	return paths
}

// At returns the value that a path leads to, or nil.
func At(tree Tree, path ...string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(tree, path...) // What is not a map has no keys.
	return value
}

// stringsIn returns the strings at any depth of value, without the keys.
func stringsIn(value any) (texts []string) {
	MapScalars(value, func(scalar any) any {
		if text, isText := scalar.(string); isText {
			texts = append(texts, text)
		}
		return nil
	})
	return texts
}

func mapTree(tree Tree, convert func(scalar any) any) Tree {
	out := make(Tree, len(tree))
	for key, value := range tree {
		out[key] = MapScalars(value, convert)
	}
	return out
}

// MapScalars returns a deep copy of value in which convert has replaced all but the maps and lists.
func MapScalars(value any, convert func(scalar any) any) any {
	switch v := value.(type) {
	case Tree:
		return mapTree(v, convert)
	case []any:
		out := make([]any, len(v))
		for i, item := range v {
			out[i] = MapScalars(item, convert)
		}
		return out
	default:
		return convert(value)
	}
}
