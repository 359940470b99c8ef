package release

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	kjson "k8s.io/apimachinery/pkg/util/json"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// builtIn holds Kubernetes' own kinds. The global scheme also holds whatever a host adds to it.
var builtIn = func() *runtime.Scheme {
	s := runtime.NewScheme()
	utilruntime.Must(scheme.AddToScheme(s))
	return s
}()

// NewBuiltIn returns an empty object of one of Kubernetes' own kinds, and nil for any other kind.
func NewBuiltIn(gvk schema.GroupVersionKind) runtime.Object {
	obj, _ := builtIn.New(gvk)
	return obj
}

// FoldStringData moves a Secret's stringData into its data, as the API server does.
// Only then can a key that is declared no more be removed, and the object be compared.
func FoldStringData(obj *unstructured.Unstructured) {
	plain, ok := obj.Object["stringData"].(map[string]any)
	if !ok || obj.GroupVersionKind().GroupKind() != kindSecret {
		return
	}
	data := map[string]any{}
	maps.Copy(data, mapAt(obj.Object, "data"))
	for key, value := range plain {
		text, isText := value.(string)
		if !isText && value != nil {
			return
		}
		data[key] = base64.StdEncoding.EncodeToString([]byte(text))
	}
	obj.Object["data"] = data
	delete(obj.Object, "stringData")
}

// patchFor returns the three-way patch that makes live as want declares it, and takes away
// what only the earlier declarations had. It is nil if there is nothing to change.
func patchFor(want item, earlier []item, live *unstructured.Unstructured) (types.PatchType, []byte, error) {
	if typed := NewBuiltIn(want.GroupVersionKind()); typed != nil {
		// This fails on fields that are newer than the libraries, and on lists that lack their keys. The API server
		// validates those.
		if patchType, patch, err := strategicPatch(typed, want, earlier, live); err == nil {
			return patchType, patch, nil
		}
	}
	return encodeMergePatch(mergePatch(everDeclared(want, earlier), declaration(want, want), live.Object))
}

func encodeMergePatch(patch map[string]any) (types.PatchType, []byte, error) {
	if len(patch) == 0 {
		return "", nil, nil
	}
	data, err := json.Marshal(patch)
	return types.MergePatchType, data, err
}

func everDeclared(want item, earlier []item) map[string]any {
	fields := map[string]any{}
	for _, i := range earlier {
		values.MergeInto(fields, declaration(i, want))
	}
	return fields
}

// displacingPatch returns a JSON merge patch for an object whose usual patch was refused over the given fields. It
// replaces the declared lists whole, and takes away what is undeclared beside those fields, such as the other half
// of a one-of. Unlike a whole object, it leaves the rest of what others have set. It is nil if it would change nothing.
func displacingPatch(want item, earlier []item, live *unstructured.Unstructured, refused []string) []byte {
	original, declared := everDeclared(want, earlier), declaration(want, want)
	for _, field := range refused {
		path := strings.Split(field, ".")
		if strings.Contains(field, "[") || path[0] == "metadata" {
			continue
		}
		if mapAt(declared, path...) == nil {
			path = path[:len(path)-1]
		}
		for key := range mapAt(live.Object, path...) {
			if _, isDeclared := mapAt(declared, path...)[key]; !isDeclared && len(path) > 0 && key != "replicas" {
				// A field that seems to have been declared once is removed. This fails only below a field that was no
				// map, where nothing is.
				_ = unstructured.SetNestedField(original, true, append(slices.Clone(path), key)...)
			}
		}
	}
	_, patch, err := encodeMergePatch(mergePatch(original, declared, live.Object))
	if err != nil || len(refused) == 0 {
		return nil
	}
	return patch
}

func mapAt(tree map[string]any, path ...string) map[string]any {
	for _, key := range path {
		tree, _ = tree[key].(map[string]any)
	}
	return tree
}

func strategicPatch(
	typed runtime.Object, want item, earlier []item, live *unstructured.Unstructured,
) (types.PatchType, []byte, error) {
	meta, err := strategicpatch.NewPatchMetaFromStruct(typed)
	if err != nil {
		return "", nil, err
	}
	wanted, declarations := declaration(want, want), make([]map[string]any, len(earlier))
	for n, i := range earlier {
		declarations[n] = declaration(i, want)
	}
	hasWholeLists := setRepeatsAside(meta, wanted, live.Object, declarations)

	original := map[string]any{}
	for n, declared := range declarations {
		if n > 0 {
			next := runtime.DeepCopyJSON(declared)
			if both, err := strategicpatch.StrategicMergeMapPatchUsingLookupPatchMeta(original, next, meta); err == nil {
				declared = both
			}
		}
		original = declared
	}
	var documents [3][]byte
	for n, content := range []map[string]any{original, wanted, live.Object} {
		if documents[n], err = json.Marshal(content); err != nil {
			return "", nil, err
		}
	}
	patch, err := strategicpatch.CreateThreeWayMergePatch(documents[0], documents[1], documents[2], meta, true)
	if err != nil || string(patch) == "{}" {
		return "", nil, err
	}
	if !hasWholeLists {
		return types.StrategicMergePatchType, patch, nil
	}

	// Only a JSON merge patch writes a list exactly. It is made from the merged object, so that others' entries in
	// other lists stay.
	data, err := strategicpatch.StrategicMergePatchUsingLookupPatchMeta(documents[2], patch, meta)
	if err != nil {
		return "", nil, err
	}
	var merged map[string]any
	if err := kjson.Unmarshal(data, &merged); err != nil {
		return "", nil, err
	}
	restoreRepeats(merged)
	return encodeMergePatch(mergePatch(live.Object, merged, live.Object))
}

// declaration returns a copy of an item, in want's version, without what is not the manifest's to set.
func declaration(i, want item) map[string]any {
	obj := i.DeepCopy()
	obj.SetAPIVersion(want.GetAPIVersion())
	FoldStringData(obj)
	delete(obj.Object, "status")
	for _, field := range []string{"resourceVersion", "uid", "creationTimestamp", "generation", "managedFields"} {
		unstructured.RemoveNestedField(obj.Object, "metadata", field)
	}
	dropNulls(obj.Object, builtIn.Recognizes(want.GroupVersionKind()))
	return obj.Object
}

// dropNulls makes a null field the same as one that is left out. A patch would otherwise take away the default that the
// cluster gave it. A custom resource's lists are written whole, and its schema may give their nulls a meaning.
func dropNulls(node any, inLists bool) {
	switch node := node.(type) {
	case map[string]any:
		for key, value := range node {
			if value == nil {
				delete(node, key)
			}
			dropNulls(value, inLists)
		}
	case []any:
		for n := 0; inLists && n < len(node); n++ {
			dropNulls(node[n], inLists)
		}
	}
}

// mergePatch is a three-way JSON merge patch. The libraries' versions round integers above 2^53.
func mergePatch(original, want, live map[string]any) map[string]any {
	patch := map[string]any{}
	for key := range original {
		if _, declared := want[key]; !declared && live[key] != nil {
			patch[key] = nil
		}
	}
	for key, value := range want {
		wantMap, isMap := value.(map[string]any)
		if liveMap, liveIsMap := live[key].(map[string]any); isMap && liveIsMap {
			originalMap, _ := original[key].(map[string]any)
			if inner := mergePatch(originalMap, wantMap, liveMap); len(inner) > 0 {
				patch[key] = inner
			}
		} else if !reflect.DeepEqual(value, live[key]) {
			patch[key] = value
		}
	}
	return patch
}
