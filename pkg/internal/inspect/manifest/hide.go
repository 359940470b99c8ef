package manifest

import (
	"crypto/rand"
	"encoding/json"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// A chart can encode, hash or cut up a value, so searching its output for a
// Secret's bytes is not enough. Instead the chart is rendered again with decoys in
// their place, and whatever differs is hidden.

// Hidden is printed in place of what is hidden.
const Hidden = "(hidden)"

var (
	markKey  = []byte(rand.Text())
	markText = regexp.MustCompile(`\(hidden-[0-9a-f]{16}\)`)
	// word matches the pieces into which a line of configuration is cut, so that one
	// secret field does not hide a whole line of JSON.
	word = regexp.MustCompile(`[^\s"',:;={}\[\]]+`)
)

func mark(value any) string {
	data, _ := json.Marshal(value)
	digest := naming.KeyedDigest(markKey, data)
	return "(hidden-" + digest[len(digest)-16:] + ")"
}

func unmark(text string) string { return markText.ReplaceAllString(text, Hidden) }

// Hide hides whatever differs between objects and the same chart rendered with the
// first decoy. Of the second only single values count: a switch that adds a block
// does not make that block's text a secret.
func Hide(objects, sameTruth, otherTruth []Object) {
	strict, lenient := counterparts(objects, sameTruth), counterparts(objects, otherTruth)
	for i, object := range objects {
		shown := hideAll(object.real)
		if strict[i] != nil {
			shown = hider{strict: true}.hide(object.real, strict[i]).(values.Tree)
		}
		if lenient[i] != nil && strict[i] != nil {
			shown = overlay(shown, object.real, hider{}.hide(object.real, lenient[i])).(values.Tree)
		}
		objects[i].shown = hideSecretData(shown, object.real)
	}
}

// counterparts finds each object's other rendering: by name, or, if its name is made
// from a secret, by its place among the unmatched ones of its kind.
func counterparts(objects, others []Object) []values.Tree {
	free := map[identity]values.Tree{}
	for _, other := range others {
		free[other.identity()] = other.real
	}
	found := make([]values.Tree, len(objects))
	for i, object := range objects {
		found[i] = free[object.identity()]
		delete(free, object.identity())
	}
	for i, object := range objects {
		for j := 0; j < len(others) && found[i] == nil; j++ {
			if id := others[j].identity(); free[id] != nil && id.Kind == object.identity().Kind {
				found[i] = free[id]
				delete(free, id)
			}
		}
	}
	return found
}

func hideAll(tree values.Tree) values.Tree {
	return values.Tree{
		"apiVersion": tree["apiVersion"], "kind": tree["kind"],
		"metadata": values.Tree{"name": mark(values.At(tree, "metadata", "name"))}, Hidden: mark(tree),
	}
}

// hider compares one rendering with another. Unless it is strict, it leaves alone
// the parts that the other lacks.
type hider struct{ strict bool }

func (h hider) hide(real, other any) any {
	if reflect.DeepEqual(real, other) {
		return real
	}
	switch r := real.(type) {
	case values.Tree:
		if o, alike := other.(values.Tree); alike {
			return h.hideMap(r, o)
		}
	case []any:
		if o, alike := other.([]any); alike && (h.strict || len(o) == len(r)) {
			return h.hideList(r, o)
		}
	case string:
		if o, alike := other.(string); alike {
			return h.hideText(r, o)
		}
		return mark(real)
	default:
		return mark(real)
	}
	if h.strict {
		return mark(real)
	}
	return real
}

func (h hider) hideMap(real, other values.Tree) values.Tree {
	out, strays := values.Tree{}, values.Tree{}
	for key, value := range real {
		switch partner, found := other[key]; {
		case found:
			out[key] = h.hide(value, partner)
		case h.strict:
			strays[key] = value
		default:
			out[key] = value
		}
	}
	if len(strays) > 0 {
		out[Hidden] = mark(strays)
	}
	return out
}

func (h hider) hideList(real, other []any) []any {
	out := make([]any, len(real))
	for i, item := range real {
		var partner any
		if i < len(other) {
			partner = other[i]
		}
		out[i] = h.hide(item, partner)
	}
	return out
}

func (h hider) hideText(real, other string) string {
	lines, others := strings.Split(real, "\n"), strings.Split(other, "\n")
	if len(lines) == len(others) {
		for i := range lines {
			lines[i] = hideWords(lines[i], others[i])
		}
		return strings.Join(lines, "\n")
	}
	for i, line := range lines {
		// Lines cannot be paired, so one that a switch may have set goes too.
		if !slices.Contains(others, line) && (h.strict || switchText.MatchString(line)) {
			lines[i] = mark(line)
		}
	}
	return strings.Join(lines, "\n")
}

var switchText = regexp.MustCompile(`\b(true|false|0)\b`)

func hideWords(line, other string) string {
	if line == other {
		return line
	}
	words, others := word.FindAllStringIndex(line, -1), word.FindAllString(other, -1)
	if len(words) != len(others) || !slices.Equal(word.Split(line, -1), word.Split(other, -1)) {
		return mark(line)
	}
	var out strings.Builder
	done := 0
	for i := 0; i < len(words); i++ {
		differs := func(j int) bool { return j < len(words) && line[words[j][0]:words[j][1]] != others[j] }
		if !differs(i) {
			continue
		}
		start := words[i][0]
		for differs(i + 1) {
			i++
		}
		end := words[i][1]
		if strings.Trim(line[end:], "=") == "" {
			// The padding of base64 belongs to it.
			end = len(line)
		}
		out.WriteString(line[done:start] + mark(line[start:end]))
		done = end
	}
	return out.String() + line[done:]
}

// overlay adds the parts that second hides of real to those that first hides. The
// second decoy differs wherever the first does, so where it has a say it hides more.
func overlay(first, real, second any) any {
	if reflect.DeepEqual(real, second) {
		return first
	}
	switch f := first.(type) {
	case values.Tree:
		out := maps.Clone(f)
		r, _ := real.(values.Tree)
		s, _ := second.(values.Tree)
		for key, value := range f {
			out[key] = overlay(value, r[key], s[key])
		}
		return out
	case []any:
		out := slices.Clone(f)
		r, _ := real.([]any)
		s, _ := second.([]any)
		for i := 0; i < len(f) && len(r) == len(f) && len(s) == len(f); i++ {
			out[i] = overlay(f[i], r[i], s[i])
		}
		return out
	case string:
		if s, isText := second.(string); isText {
			return overlayText(f, s)
		}
	}
	if _, scalar := second.(string); scalar {
		return second
	}
	return first
}

func overlayText(first, second string) string {
	lines, others := strings.Split(first, "\n"), strings.Split(second, "\n")
	for i := 0; i < len(lines) && len(lines) == len(others); i++ {
		shows := word.FindAllString(unmark(lines[i]), -1)
		// The second is taken only if it shows no word that the first hides.
		reveals := func(w string) bool { return w != Hidden && !slices.Contains(shows, w) }
		if !slices.ContainsFunc(word.FindAllString(unmark(others[i]), -1), reveals) {
			lines[i] = others[i]
		}
	}
	return strings.Join(lines, "\n")
}

// hideSecretData hides the values of an object that is itself a Secret.
func hideSecretData(shown, real values.Tree) values.Tree {
	if real["kind"] != "Secret" {
		return shown
	}
	shown = maps.Clone(shown)
	for _, field := range []string{"data", "stringData"} {
		data, isMap := shown[field].(values.Tree)
		if !isMap {
			if shown[field] != nil {
				shown[field] = mark(real[field])
			}
			continue
		}
		data = maps.Clone(data)
		for key := range data {
			if key != Hidden {
				data[key] = mark(values.At(real, field, key))
			}
		}
		shown[field] = data
	}
	// A Secret exported with kubectl repeats its data here.
	const lastApplied = "kubectl.kubernetes.io/last-applied-configuration"
	if repeated := values.At(shown, "metadata", "annotations", lastApplied); repeated != nil {
		annotations := values.Tree{lastApplied: mark(repeated)}
		shown = values.Merge(shown, values.Tree{"metadata": values.Tree{"annotations": annotations}})
	}
	return shown
}

// Decoy returns a stand-in for a secret value. Every character of every string and every number but zero differs,
// while what a template takes for true or false stays. With flip, that is reversed too.
func Decoy(secret any, flip bool) any {
	return values.MapScalars(secret, func(scalar any) any {
		switch v := scalar.(type) {
		case string:
			if other := strings.Map(decoyRune, v); other != v || v == "" {
				return other
			}
			return "x"
		case bool:
			return v != flip
		case int64:
			return decoyNumber(v, flip)
		case uint64:
			return decoyNumber(v, flip)
		case float64:
			return decoyNumber(v, flip)
		}
		return scalar
	})
}

// decoyNumber stays small, since a chart may loop up to it.
func decoyNumber[N int64 | uint64 | float64](n N, flip bool) N {
	switch {
	case n == 0 && !flip:
		return 0
	case n == 7:
		return 3
	}
	return 7
}

// decoyRune keeps a character's class, and the punctuation that gives names,
// versions and addresses their shape, so that the chart still accepts the text.
func decoyRune(r rune) rune {
	other := func(usual, spare rune) rune {
		if r == usual {
			return spare
		}
		return usual
	}
	switch {
	case unicode.IsDigit(r):
		return other('7', '3')
	case unicode.IsUpper(r):
		return other('Q', 'Z')
	case unicode.IsSpace(r) || strings.ContainsRune(`"',:;={}[]./-_`, r):
		return r
	}
	return other('q', 'z')
}
