// Package patch checks and applies the patches that change what a chart has rendered, by kustomize's own code.
//
// A patch may hold Secret data, so no message of this package quotes one.
package patch

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/kustomize/api/resource"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// The limits of one release's patches.
const (
	MaxCount = 200
	MaxSize  = 256 << 10
)

// parsed is a patch of one kind or the other.
type parsed struct {
	// merges are the documents of a strategic merge patch.
	merges []*resource.Resource
	// operations are those of a JSON patch, as JSON.
	operations string
}

func CheckLimits(patches []fleet.Patch) error {
	size := 0
	for _, p := range patches {
		size += len(p.Patch)
	}
	if len(patches) > MaxCount || size > MaxSize {
		return fmt.Errorf("there are %d of %d bytes in all, and the limits are %d and %d KiB",
			len(patches), size, MaxCount, MaxSize>>10)
	}
	return nil
}

// Check returns what is wrong with a patch whatever it is applied to.
func Check(p fleet.Patch) error {
	if _, err := parse(p); err != nil || p.Target == nil {
		return err
	}
	for _, field := range fieldsOf(p.Target) {
		var err error
		if strings.HasSuffix(field.name, "Selector") {
			_, err = labels.Parse(field.value)
		} else {
			_, err = regexp.Compile(field.value)
		}
		if err != nil {
			return fmt.Errorf("target.%s is not valid: %w", field.name, err)
		}
	}
	return nil
}

func parse(p fleet.Patch) (parsed, error) {
	text := strings.TrimSpace(p.Patch)
	if text == Placeholder {
		return parsed{}, errors.New("its text was moved into a Bundle's Secret, which is not at hand: write it again")
	}
	if len(text) > MaxSize {
		return parsed{}, fmt.Errorf("the patch has %d bytes, and the limit is %d KiB", len(text), MaxSize>>10)
	}
	if err := values.CheckAliases(text); err != nil {
		return parsed{}, err
	}
	documents, err := values.Documents("the patch does not parse", []byte(text))
	if err != nil {
		return parsed{}, err
	}
	if documents = slices.DeleteFunc(documents, func(d any) bool { return d == nil }); len(documents) == 0 {
		return parsed{}, errors.New("the patch is empty: write a strategic merge patch or a JSON patch")
	}
	if operations, isList := documents[0].([]any); isList {
		switch {
		case len(documents) > 1:
			return parsed{}, errors.New("a JSON patch is one document: give the others entries of their own")
		case p.Target == nil:
			return parsed{}, errors.New("a JSON patch needs a target")
		}
		data, _ := json.Marshal(operations) // A tree holds only what JSON can write.
		return parsed{operations: string(data)}, checkOperations(operations)
	}
	merges, err := resource.NewFactory(nil).SliceFromBytes([]byte(text))
	switch {
	case err != nil || len(merges) == 0:
		return parsed{}, errors.New("the patch does not parse as a JSON patch, which is a list of operations, or as " +
			"a strategic merge patch, which has a kind, a metadata.name even with a target, and no empty list entry")
	case len(merges) > 1 && p.Target != nil:
		return parsed{}, errors.New("a patch with a target is one document: give the others entries of their own")
	}
	return parsed{merges: merges}, nil
}

// checkOperations refuses what kustomize would refuse only once an object matches.
func checkOperations(operations []any) error {
	for n, entry := range operations {
		operation, _ := entry.(values.Tree)
		op, _ := operation["op"].(string)
		pointers := []string{"path"}
		switch op {
		case "add", "remove", "replace", "test":
		case "move", "copy":
			pointers = append(pointers, "from")
		default:
			return fmt.Errorf("operation %d of the JSON patch needs an op: "+
				"add, remove, replace, move, copy or test", n+1)
		}
		for _, key := range pointers {
			if pointer, isText := operation[key].(string); !isText || pointer != "" && pointer[0] != '/' {
				return fmt.Errorf("operation %d of the JSON patch needs a %s that starts with /", n+1, key)
			}
		}
	}
	return nil
}

type field struct{ name, value string }

// fieldsOf returns the fields that are set.
func fieldsOf(t *fleet.PatchTarget) []field {
	return slices.DeleteFunc([]field{
		{"group", t.Group}, {"version", t.Version}, {"kind", t.Kind}, {"name", t.Name}, {"namespace", t.Namespace},
		{"labelSelector", t.LabelSelector}, {"annotationSelector", t.AnnotationSelector},
	}, func(f field) bool { return f.value == "" })
}

// Describe names the patch at an index by what it is aimed at, as in "patches[0] (kind Deployment, name web)".
func Describe(index int, p fleet.Patch) string {
	if p.Target == nil {
		patch, _ := parse(p) // One that does not parse is aimed at nothing.
		return describeMerges(index, patch.merges...)
	}
	var parts []string
	for _, f := range fieldsOf(p.Target) {
		parts = append(parts, f.name+" "+f.value)
	}
	return fmt.Sprintf("patches[%d] (%.200s)", index, cmp.Or(strings.Join(parts, ", "), "every object"))
}

func describeMerges(index int, merges ...*resource.Resource) string {
	var parts []string
	for _, m := range merges {
		name := strings.TrimPrefix(m.GetNamespace()+"/"+m.GetName(), "/")
		parts = append(parts, strings.TrimSpace(m.GetApiVersion()+" "+m.GetKind()+" "+name))
	}
	return fmt.Sprintf("patches[%d] (%.200s)", index, strings.Join(parts, ", "))
}
