package bundledir

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/drover-io/drover/pkg/internal/values"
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
			if !strings.Contains(path.Base(file), "_patch.") {
				out[file] = layer[file]
				continue
			}
			base := path.Join(path.Dir(file), strings.Replace(path.Base(file), "_patch.", ".", 1))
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

// onlyDocument returns nil for an empty file.
func onlyDocument(name string, data []byte) (any, error) {
	documents, err := values.Documents(name, data)
	if err != nil {
		return nil, err
	}
	switch documents = slices.DeleteFunc(documents, func(d any) bool { return d == nil }); len(documents) {
	case 0:
		return nil, nil
	case 1:
		return documents[0], nil
	}
	return nil, fmt.Errorf("%s holds %d documents, but a patch and the file that it patches hold one each: split it", name, len(documents))
}

func patchFile(baseName string, baseData []byte, patchName string, patchData []byte) ([]byte, error) {
	base, err := onlyDocument(baseName, baseData)
	if err != nil {
		return nil, err
	}
	patch, err := onlyDocument(patchName, patchData)
	if err != nil || patch == nil {
		return baseData, err
	}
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
	defer func() {
		// Strategic merge compares merge keys with ==, which panics on a list or a map.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a field has the wrong type: %v", cause)
		}
	}()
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
