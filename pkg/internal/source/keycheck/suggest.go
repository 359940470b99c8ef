package keycheck

import (
	"fmt"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
)

// unknown describes a key that s lacks. A slip of one letter is likelier than a
// wrong indentation, which is likelier than a slip of several.
func unknown(key string, line int, s *scope) Finding {
	f := Finding{Kind: Unknown, Line: line, Path: join(s.path, key)}
	f.Message = fmt.Sprintf("unknown key %q is ignored", f.Path)

	var names []string
	for _, known := range fields(s.t) {
		names = append(names, known.name)
	}
	near := Closest(key, names)
	if near == "" || distance(fold(key), fold(near)) > 1 {
		if place := elsewhere(key, s); place != "" {
			f.Suggestion = place
			f.Message = fmt.Sprintf("misplaced key %q is ignored; did you mean %q?", f.Path, place)
			if !strings.Contains(place, ".") {
				f.Message = fmt.Sprintf("misplaced key %q is ignored; did you mean %q at the top level?", f.Path, place)
			}
			return f
		}
	}
	if near != "" {
		f.Suggestion = near
		f.Message += fmt.Sprintf("; did you mean %q?", near)
	}
	return f
}

// misspells reports whether key is likely a field of t that the mapping lacks.
func misspells(key string, mapping *yaml.Node, t reflect.Type) bool {
	// These mark a key as meant to be ignored.
	if strings.HasPrefix(key, "x-") || strings.HasPrefix(key, ".") || strings.HasPrefix(key, "_") {
		return false
	}
	written := map[string]bool{}
	for i := 0; i < len(mapping.Content); i += 2 {
		written[mapping.Content[i].Value] = true
	}
	var lacking []string
	for _, known := range fields(t) {
		if !written[known.name] {
			lacking = append(lacking, known.name)
		}
	}
	return Closest(key, lacking) != ""
}

// elsewhere finds the nearest place that takes key: within s, in a struct that
// encloses s, or within one of those.
func elsewhere(key string, s *scope) string {
	for ; s != nil; s = s.parent {
		level := []scope{*s}
		for range 3 {
			var next []scope
			for _, place := range level {
				if f, ok := fieldNamed(place.t, key); ok {
					return join(place.path, f.name)
				}
				next = append(next, children(place)...)
			}
			level = next
		}
	}
	return ""
}

// children lists the structs directly inside s, those in lists last.
func children(s scope) []scope {
	var direct, listed []scope
	for _, f := range fields(s.t) {
		t := deref(f.t)
		if t.Kind() == reflect.Struct && !opaque(t) {
			direct = append(direct, scope{path: join(s.path, f.name), t: t})
		}
		if t.Kind() == reflect.Slice {
			if item := deref(t.Elem()); item.Kind() == reflect.Struct && !opaque(item) {
				listed = append(listed, scope{path: join(s.path, f.name) + "[]", t: item})
			}
		}
	}
	return append(direct, listed...)
}

// Hint asks whether the closest candidate was meant, or gives the advice if none is close.
func Hint(word string, candidates []string, advice string) string {
	if near := Closest(word, candidates); near != "" {
		return fmt.Sprintf("did you mean %q?", near)
	}
	return advice
}

// Closest returns the candidate that word most likely misspells, or "".
func Closest(word string, candidates []string) string {
	w := fold(word)
	best, limit := "", min(len(w)/3, 4)+1
	for _, candidate := range candidates {
		c := fold(candidate)
		if len(w)-len(c) >= limit || len(c)-len(w) >= limit {
			continue
		}
		if d := distance(w, c); d < limit {
			best, limit = candidate, d
		}
	}
	return best
}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// fold makes snake_case and kebab-case equal to camelCase.
func fold(s string) []rune {
	return []rune(strings.ToLower(separators.Replace(s)))
}

// distance counts insertions, deletions, substitutions and swaps of neighbours.
func distance(a, b []rune) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		d[i][0] = i
	}
	for j := range d[0] {
		d[0][j] = j
	}
	for i := 1; i <= len(a); i++ {
		for j := 1; j <= len(b); j++ {
			cost := 1
			if a[i-1] == b[j-1] {
				cost = 0
			}
			d[i][j] = min(d[i-1][j]+1, d[i][j-1]+1, d[i-1][j-1]+cost)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				d[i][j] = min(d[i][j], d[i-2][j-2]+1)
			}
		}
	}
	return d[len(a)][len(b)]
}
