package values

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Layer is one source of values.
type Layer struct {
	// Name says where a user finds the source.
	Name   string
	Values Tree
	// Secret marks values that came from a Secret and must not be shown.
	Secret bool
	// Replace makes each top-level key replace the one below instead of merging.
	Replace bool
	// Rewrite marks Values as the whole result of templating the layers below. The
	// layer is the origin only of what it changed.
	Rewrite bool
}

// Flatten merges layers, lowest first.
func Flatten(layers []Layer) Tree {
	out := Tree{}
	for _, layer := range layers {
		switch {
		case layer.Rewrite:
			out = Copy(layer.Values)
		case layer.Replace:
			maps.Copy(out, Copy(layer.Values))
		default:
			MergeInto(out, layer.Values)
		}
	}
	return out
}

// Setting is what one layer says about one key.
type Setting struct {
	Layer string `json:"layer"`
	// Value is nil for a Secret's layer.
	Value  any  `json:"value"`
	Secret bool `json:"secret,omitempty"`
}

// Origin is one final value, with the settings that lost to it, latest first.
type Origin struct {
	Path string `json:"path"`
	Setting
	Overrode []Setting `json:"overrode,omitempty"`
}

// Origins returns every leaf of Flatten(layers), sorted by path. Lists and empty
// maps are leaves. No value of a Secret's layer is in the result.
func Origins(layers []Layer) []Origin {
	final := Flatten(layers)
	layers = slices.Clone(layers)
	for i, layer := range slices.Backward(layers) {
		if layer.Rewrite {
			layers[i].Values = Changes(Flatten(layers[:i]), layer.Values)
		}
	}
	var out []Origin
	for _, path := range Leaves(final) {
		settings := settingsOf(layers, path)
		out = append(out, Origin{Path: Path(path), Setting: settings[0], Overrode: settings[1:]})
	}
	return out
}

// Changes returns the parts of after that are new or different.
func Changes(before, after Tree) Tree {
	out := Tree{}
	for key, value := range after {
		old, existed := before[key]
		if existed && reflect.DeepEqual(old, value) {
			continue
		}
		oldTree, wasMap := old.(Tree)
		if tree, isMap := value.(Tree); isMap && wasMap {
			value = Changes(oldTree, tree)
		}
		out[key] = value
	}
	return out
}

func settingsOf(layers []Layer, path []string) []Setting {
	var out []Setting
	for _, layer := range slices.Backward(layers) {
		value, found, _ := unstructured.NestedFieldNoCopy(layer.Values, path...) // What is not a map has no keys.
		if !found {
			continue
		}
		if layer.Secret {
			value = nil
		}
		out = append(out, Setting{Layer: layer.Name, Value: value, Secret: layer.Secret})
	}
	return out
}

var plainKey = regexp.MustCompile(`^[\pL\pN_/-]+$`)

// Path writes keys as a.b."c.d".
func Path(keys []string) string {
	parts := slices.Clone(keys)
	for i, key := range parts {
		if !plainKey.MatchString(key) {
			parts[i] = strconv.Quote(key)
		}
	}
	return strings.Join(parts, ".")
}

// SecretPart returns the final values that a Secret's layer set.
func SecretPart(layers []Layer) Tree {
	if !slices.ContainsFunc(layers, func(layer Layer) bool { return layer.Secret }) {
		return nil
	}
	final := Flatten(layers)
	_, secret := Split(final, slices.DeleteFunc(Leaves(final), func(path []string) bool {
		_, isEmptyMap := At(final, path...).(Tree)
		return isEmptyMap || !settingsOf(layers, path)[0].Secret
	}))
	return secret
}

// OriginsOver is Origins for layers that are flattened first and then merged over
// base, as Helm merges a release's values over its chart's.
func OriginsOver(base Layer, layers []Layer) []Origin {
	given := map[string]Origin{}
	for _, origin := range Origins(layers) {
		given[origin.Path] = origin
	}
	// The name tells the top layer's settings from those of base, whatever that is called.
	top := Layer{Name: base.Name + "+", Values: Flatten(layers)}
	out := Origins([]Layer{base, top})
	for i, origin := range out {
		if origin.Layer == top.Name {
			out[i] = given[origin.Path]
			out[i].Overrode = append(out[i].Overrode, origin.Overrode...)
		}
	}
	return out
}

// Split takes the values that paths lead to out of a copy of tree. A path that meets a list takes all of it.
func Split(tree Tree, paths [][]string) (rest, taken Tree) {
	rest, taken = Copy(tree), Tree{}
	for _, path := range paths {
		move(rest, taken, path)
	}
	return rest, taken
}

func move(from, to Tree, path []string) {
	if len(path) == 0 {
		return
	}
	key := path[0]
	value, found := from[key]
	if below, isMap := value.(Tree); isMap && len(path) > 1 {
		part := Tree{}
		move(below, part, path[1:])
		if len(part) > 0 {
			MergeInto(to, Tree{key: part})
		}
	} else if found {
		MergeInto(to, Tree{key: value})
		delete(from, key)
	}
}

// MarkSecret returns layers that flatten to the same, and in which the values that paths lead to are a Secret's.
func MarkSecret(layers []Layer, paths [][]string) (marked []Layer) {
	for _, layer := range layers {
		rest, taken := Split(layer.Values, paths)
		if layer.Secret || len(taken) == 0 {
			marked = append(marked, layer)
			continue
		}
		layer.Values = rest
		marked = append(marked, layer, Layer{Name: layer.Name, Values: taken, Secret: true})
	}
	return marked
}
