package release

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/strategicpatch"
)

// A strategic merge garbles a list that has one merge key twice, as port 53 is for TCP and UDP. Such a list
// is therefore moved to a field with this prefix, which the merge does not know and copies as it is.
const wholeList = "whole list: "

// setRepeatsAside takes each declared list that repeats a merge key, in any of the documents, out of want and earlier.
// It reports whether one of them has to be written, which restoreRepeats then puts into the merged object.
func setRepeatsAside(
	meta strategicpatch.LookupPatchMeta, want, live map[string]any, earlier []map[string]any,
) (changed bool) {
	for _, field := range slices.Collect(maps.Keys(want)) {
		switch value := want[field].(type) {
		case map[string]any:
			inner, _, err := meta.LookupPatchMetadataForStruct(field)
			if err != nil {
				continue
			}
			before := make([]map[string]any, len(earlier))
			for n := range earlier {
				before[n] = mapAt(earlier[n], field)
			}
			changed = setRepeatsAside(inner, value, mapAt(live, field), before) || changed
		case []any:
			inner, patchMeta, err := meta.LookupPatchMetadataForSlice(field)
			if key := patchMeta.GetPatchMergeKey(); err == nil && key != "" {
				changed = setListAside(inner, field, key, want, live, earlier) || changed
			}
		}
	}
	return changed
}

func setListAside(
	meta strategicpatch.LookupPatchMeta, field, key string, want, live map[string]any, earlier []map[string]any,
) (changed bool) {
	declared, actual := listAt(want, field), listAt(live, field)
	repeats := func(parent map[string]any) bool { return RepeatsKey(listAt(parent, field), key) }
	if repeats(want) || repeats(live) || slices.ContainsFunc(earlier, repeats) {
		changed = !covers(actual, declared)
		for _, parent := range earlier {
			// A nil parent is a revision that did not declare the list's surroundings, such as a stray's.
			changed = changed || parent != nil && !reflect.DeepEqual(listAt(parent, field), declared)
			delete(parent, field)
		}
		if delete(want, field); changed {
			want[wholeList+field] = declared
		}
		return changed
	}
	for _, element := range declared {
		entry, _ := element.(map[string]any)
		identity := map[string]any{key: entry[key]}
		before := make([]map[string]any, len(earlier))
		for n := range earlier {
			before[n] = entryWith(listAt(earlier[n], field), identity)
		}
		changed = setRepeatsAside(meta, entry, entryWith(actual, identity), before) || changed
	}
	return changed
}

func restoreRepeats(node any) {
	switch node := node.(type) {
	case map[string]any:
		for _, key := range slices.Collect(maps.Keys(node)) {
			if field, aside := strings.CutPrefix(key, wholeList); aside {
				node[field] = node[key]
				delete(node, key)
			} else {
				restoreRepeats(node[key])
			}
		}
	case []any:
		for _, element := range node {
			restoreRepeats(element)
		}
	}
}

// RepeatsKey reports whether two entries of a list have the same value for its merge key.
func RepeatsKey(list []any, key string) bool {
	seen := make(map[string]bool, len(list))
	for _, element := range list {
		entry, _ := element.(map[string]any)
		seen[fmt.Sprint(entry[key])] = true
	}
	return len(seen) < len(list)
}

// covers reports whether actual has all that is declared. Its lists may have further entries between the declared ones.
func covers(actual, declared any) bool {
	switch declared := declared.(type) {
	case map[string]any:
		fields, _ := actual.(map[string]any)
		for key, value := range declared {
			if !covers(fields[key], value) {
				return false
			}
		}
		return true
	case []any:
		elements, _ := actual.([]any)
		for _, element := range elements {
			if len(declared) > 0 && covers(element, declared[0]) {
				declared = declared[1:]
			}
		}
		return len(declared) == 0
	}
	return actual == declared || actual == nil && reflect.ValueOf(declared).IsZero()
}

func listAt(parent map[string]any, field string) []any {
	list, _ := parent[field].([]any)
	return list
}

// entryWith returns the entry that has the given keys. Failing that it takes one that leaves some of them to their
// defaults.
func entryWith(list []any, keys map[string]any) (found map[string]any) {
	for _, element := range list {
		entry, _ := element.(map[string]any)
		equal, absent := 0, 0
		for key, value := range keys {
			if entry[key] == nil {
				absent++
			} else if reflect.DeepEqual(entry[key], value) {
				equal++
			}
		}
		if equal == len(keys) {
			return entry
		}
		if found == nil && equal > 0 && equal+absent == len(keys) {
			found = entry
		}
	}
	return found
}
