package monitor

import (
	"bytes"
	"cmp"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/drover-io/drover/pkg/internal/release"
)

// comparison walks a declaration beside the live object. What only the live object has is never a difference.
type comparison struct {
	// stored is the declaration as the API server would store it, for Kubernetes' own kinds. It spells
	// quantities in one way, and lacks unknown fields and empty ones, which the server may then fill in.
	stored  any
	builtIn bool
	meta    strategicpatch.LookupPatchMeta
	// quantities is set below the keys under which custom resources usually hold quantities, where a bare number is one
	// too.
	quantities bool
}

// difference returns the declared fields that actual lacks or has otherwise.
func difference(wanted, actual *unstructured.Unstructured) map[string]any {
	declared := maps.Clone(wanted.Object)
	delete(declared, "status")
	metadata, _ := wanted.Object["metadata"].(map[string]any)
	declared["metadata"] = map[string]any{"labels": metadata["labels"], "annotations": metadata["annotations"]}

	// Most objects have each field just as it is declared, which is far cheaper to see than what follows.
	if drift := (comparison{stored: declared, builtIn: true}).fields(declared, actual.Object); len(drift) == 0 {
		return drift
	}
	var c comparison
	typed := release.NewBuiltIn(wanted.GroupVersionKind())
	if typed != nil && runtime.DefaultUnstructuredConverter.FromUnstructured(declared, typed) == nil {
		stored, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
		meta, metaErr := strategicpatch.NewPatchMetaFromStruct(typed)
		if err == nil && metaErr == nil {
			c = comparison{stored: stored, builtIn: true, meta: meta}
		}
	}
	return c.fields(declared, actual.Object)
}

func (c comparison) fields(wanted, actual map[string]any) map[string]any {
	stored, _ := c.stored.(map[string]any)
	drift := map[string]any{}
	for key, value := range wanted {
		inner := comparison{stored: stored[key], builtIn: c.builtIn, quantities: c.quantities || holdsQuantities(key)}
		// The API server fills in empty texts and numbers, but never turns false into true.
		if value == nil || c.builtIn && inner.stored == nil && (value != false || actual[key] != true) {
			continue
		}
		switch value := value.(type) {
		case map[string]any:
			if c.meta != nil {
				inner.meta, _, _ = c.meta.LookupPatchMetadataForStruct(key)
			}
			live, _ := actual[key].(map[string]any)
			if changed := inner.fields(value, live); len(changed) > 0 {
				drift[key] = changed
			}
		case []any:
			var patchMeta strategicpatch.PatchMeta
			if c.meta != nil {
				inner.meta, patchMeta, _ = c.meta.LookupPatchMetadataForSlice(key)
			}
			live, _ := actual[key].([]any)
			if changed := inner.elements(value, live, patchMeta.GetPatchMergeKey()); len(changed) > 0 {
				drift[key] = changed
			}
		default:
			if !inner.sameScalar(value, actual[key]) {
				drift[key] = value
			}
		}
	}
	return drift
}

// elements compares lists. One with a merge key may have more elements, in any order; any other is compared whole.
func (c comparison) elements(wanted, actual []any, mergeKey string) (drift []any) {
	if mergeKey == "" && len(wanted) != len(actual) {
		return wanted
	}
	stored, _ := c.stored.([]any)
	at := func(n int) comparison {
		inner := c
		if inner.builtIn = c.builtIn && len(stored) == len(wanted); inner.builtIn {
			inner.stored = stored[n]
		}
		return inner
	}
	if mergeKey != "" && release.RepeatsKey(wanted, mergeKey) {
		// One live entry may have all that two declared ones say, and cannot stand for both.
		if hasMatching(len(wanted), len(actual), func(n, m int) bool { return at(n).same(wanted[n], actual[m]) }) {
			return nil
		}
		return wanted
	}
	for n, element := range wanted {
		inner := at(n)
		fields, _ := element.(map[string]any)
		if mergeKey == "" {
			if !inner.same(element, actual[n]) {
				return wanted
			}
			continue
		}
		if slices.ContainsFunc(actual, func(live any) bool { return inner.same(element, live) }) {
			continue
		}
		for _, live := range actual {
			if live, _ := live.(map[string]any); fields != nil && reflect.DeepEqual(live[mergeKey], fields[mergeKey]) {
				changed := inner.fields(fields, live)
				changed[mergeKey], element = fields[mergeKey], changed
			}
		}
		drift = append(drift, element)
	}
	return drift
}

// hasMatching reports whether each declared entry can be given a live one of its own that fits it.
func hasMatching(declared, live int, fits func(declared, live int) bool) bool {
	takenBy := map[int]int{}
	var place func(n int, tried map[int]bool) bool
	place = func(n int, tried map[int]bool) bool {
		for m := range live {
			if tried[m] || !fits(n, m) {
				continue
			}
			tried[m] = true
			if other, taken := takenBy[m]; !taken || place(other, tried) {
				takenBy[m] = n
				return true
			}
		}
		return false
	}
	for n := range declared {
		if !place(n, map[int]bool{}) {
			return false
		}
	}
	return true
}

func (c comparison) same(wanted, actual any) bool {
	switch wanted := wanted.(type) {
	case map[string]any:
		live, _ := actual.(map[string]any)
		return len(c.fields(wanted, live)) == 0
	case []any:
		live, _ := actual.([]any)
		return len(c.elements(wanted, live, "")) == 0
	}
	return wanted == nil || c.sameScalar(wanted, actual)
}

func (c comparison) sameScalar(wanted, actual any) bool {
	if c.builtIn && c.stored != nil {
		if reflect.DeepEqual(c.stored, actual) {
			return true
		}
	} else if actual == nil && reflect.ValueOf(wanted).IsZero() {
		// Controllers that rewrite their objects leave empty fields out.
		return true
	}
	if reflect.DeepEqual(wanted, actual) {
		return true
	}
	wantedText, isWantedText := wanted.(string)
	actualText, isActualText := actual.(string)
	if isWantedText || isActualText {
		if c.builtIn {
			// Kubernetes' own quantities were compared as they are stored, and its other texts mean just what they say.
			return false
		}
		if sameDuration(wantedText, actualText) {
			return true
		}
		// Without a unit on either side, "1.10" and "1.1" are more likely two versions.
		if !c.quantities && !withUnit.MatchString(wantedText) && !withUnit.MatchString(actualText) {
			return false
		}
	}
	a, okA := quantityOf(wanted)
	b, okB := quantityOf(actual)
	return okA && okB && a.Cmp(b) == 0
}

var withUnit = regexp.MustCompile(`^[+-]?[0-9.]+([KMGTPE]i|[numkMGTPE])$`)

func holdsQuantities(key string) bool {
	return slices.Contains([]string{"limits", "requests", "cpu", "memory", "hard", "capacity",
		"minAllowed", "maxAllowed"}, key)
}

// longUnit matches the days and weeks that Prometheus and others add to Go's durations.
var longUnit = regexp.MustCompile(`^(?:(\d{1,4})w)?(?:(\d{1,4})d)?(.*)$`)

func sameDuration(a, b string) bool {
	first, okA := durationOf(a)
	second, okB := durationOf(b)
	return okA && okB && first == second
}

func durationOf(text string) (time.Duration, bool) {
	parts := longUnit.FindStringSubmatch(text)
	if text == "" || parts == nil {
		return 0, false
	}
	// A part that is absent counts as zero.
	weeks, _ := strconv.Atoi(parts[1])
	days, _ := strconv.Atoi(parts[2])
	rest, err := time.ParseDuration(cmp.Or(parts[3], "0"))
	return time.Duration(7*weeks+days)*24*time.Hour + rest, err == nil
}

// maxQuantity keeps an absurd exponent from being worked out.
const maxQuantity = 24

func quantityOf(value any) (quantity resource.Quantity, ok bool) {
	data, err := kjson.Marshal(value)
	if value == nil || err != nil || len(data) > maxQuantity || bytes.ContainsAny(data[:max(len(data)-4, 0)], "eE") {
		return quantity, false
	}
	return quantity, quantity.UnmarshalJSON(data) == nil
}
