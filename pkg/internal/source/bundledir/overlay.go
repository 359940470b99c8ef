package bundledir

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"strconv"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

const overlaysDir = "overlays"

// overlay returns the files outside overlays/, with the named overlays laid over them in order.
func overlay(all files, overlays []string, dir string) (files, error) {
	out := maps.Clone(all)
	maps.DeleteFunc(out, func(name string, _ []byte) bool { return strings.HasPrefix(name, overlaysDir+"/") })
	for _, name := range overlays {
		root := path.Join(overlaysDir, name)
		layer := all.below(root)
		for _, file := range layer.names() {
			base, isPatch := patchTarget(file)
			if !isPatch {
				out[file] = layer[file]
				continue
			}
			patchName := path.Join(dir, root, file)
			if !out.has(base) {
				return nil, fmt.Errorf("%s patches %s, which does not exist", patchName, path.Join(dir, base))
			}
			patched, err := patchFile(path.Join(dir, base), out[base], patchName, layer[file])
			if err != nil {
				return nil, err
			}
			out[base] = patched
		}
	}
	return out, nil
}

// patchTarget returns the file that a patch in an overlay applies to. For another file, base means nothing.
func patchTarget(name string) (base string, isPatch bool) {
	stem, extension, isPatch := strings.Cut(path.Base(name), "_patch.")
	return path.Join(path.Dir(name), stem+"."+extension), isPatch
}

// patchFile returns the first document of the base, patched. Like Fleet, it leaves the others out.
func patchFile(baseName string, baseData []byte, patchName string, patchData []byte) ([]byte, error) {
	if err := cmp.Or(checkUsable(baseName, baseData), checkUsable(patchName, patchData)); err != nil {
		return nil, err
	}
	bases, err := filledDocuments(baseName, baseData)
	if err != nil {
		return nil, err
	}
	patches, err := filledDocuments(patchName, patchData)
	if err != nil || len(patches) == 0 {
		return baseData, err
	}
	if len(patches) > 1 {
		return nil, fmt.Errorf("%s holds %d documents, but a patch is one: split it, and the file that it patches",
			patchName, len(patches))
	}
	base, patch := append(bases, nil)[0], patches[0]
	object, ok := base.(values.Tree)
	if !ok {
		return nil, fmt.Errorf("%s patches %s, which holds no object", patchName, baseName)
	}
	patched, err := applyPatch(object, patch)
	if err != nil {
		return nil, fmt.Errorf("%s does not apply to %s: %w", patchName, baseName, err)
	}
	return patched, nil
}

func applyPatch(object values.Tree, patch any) (patched []byte, err error) {
	// Strategic merge compares merge keys with ==, which panics on a list or a map.
	defer fault.Recover(&err, "a field has the wrong type")
	objectJSON, objectErr := json.Marshal(object)
	patchJSON, patchErr := json.Marshal(patch)
	if err := errors.Join(objectErr, patchErr); err != nil {
		return nil, err
	}
	switch patch.(type) {
	case []any:
		operations, err := jsonpatch.DecodePatch(patchJSON)
		if err != nil {
			return nil, err
		}
		replaceByAdding(operations)
		options := jsonpatch.NewApplyOptions()
		options.AccumulatedCopySizeLimit = values.MaxSize
		return operations.ApplyWithOptions(objectJSON, options)
	case values.Tree:
		if builtIn, err := scheme.Scheme.New(schema.FromAPIVersionAndKind(typeOf(object))); err == nil {
			return strategicpatch.StrategicMergePatch(objectJSON, patchJSON, builtIn)
		}
		return jsonpatch.MergePatch(objectJSON, patchJSON)
	}
	return nil, errors.New("a patch is a map to merge, or a list of JSON Patch operations")
}

// replaceByAdding lets replace set a key that its map lacks, as the patches of
// Wrangler and kustomize do, against RFC 6902. In a list, add would insert.
func replaceByAdding(operations jsonpatch.Patch) {
	for _, operation := range operations {
		pointer, _ := operation.Path() // DecodePatch has checked it
		key := pointer[strings.LastIndex(pointer, "/")+1:]
		if _, notIndex := strconv.Atoi(key); operation.Kind() == "replace" && notIndex != nil && key != "" && key != "-" {
			operation["op"] = new(json.RawMessage(`"add"`))
		}
	}
}
