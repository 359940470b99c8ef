package clients

import (
	"encoding/json"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// SetFinalizers adds one finalizer, unless add is empty or obj is being deleted, and removes others.
// It writes only if that changes something, and touches nothing else, so the generation stays.
// A stale obj gives a conflict.
func (k *Kind[T, TList]) SetFinalizers(obj T, add string, remove ...string) (T, error) {
	finalizers := finalizersOf(obj, add, remove)
	if slices.Equal(finalizers, obj.GetFinalizers()) {
		return obj, nil
	}
	data, err := json.Marshal(map[string]struct {
		ResourceVersion string   `json:"resourceVersion"`
		Finalizers      []string `json:"finalizers"`
	}{"metadata": {obj.GetResourceVersion(), finalizers}})
	if err != nil {
		return obj, err
	}
	patched, err := k.Patch(obj.GetNamespace(), obj.GetName(), types.MergePatchType, data)
	switch {
	case apierrors.IsNotFound(err) && obj.GetDeletionTimestamp() != nil:
		return obj, nil
	case err != nil:
		return obj, err
	}
	return patched, nil
}

func finalizersOf(obj metav1.Object, add string, remove []string) []string {
	finalizers := slices.DeleteFunc(slices.Clone(obj.GetFinalizers()), func(f string) bool { return slices.Contains(remove, f) })
	if add != "" && obj.GetDeletionTimestamp() == nil && !slices.Contains(finalizers, add) {
		return append(finalizers, add)
	}
	return finalizers
}

// patchOperation is one step of a JSON patch.
type patchOperation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// AddFinalizer is SetFinalizers for an object whose deletion may be asked to orphan. The same write prepares for Orphaned.
func (k *Kind[T, TList]) AddFinalizer(obj T, add string, remove ...string) (T, error) {
	if _, intact := readCascadeEntry(obj); intact || obj.GetDeletionTimestamp() != nil {
		return k.SetFinalizers(obj, add, remove...)
	}
	finalizers := finalizersOf(obj, add, remove)
	patch := func(entry patchOperation) (T, error) {
		data, err := json.Marshal([]patchOperation{
			{"replace", "/metadata/resourceVersion", obj.GetResourceVersion()},
			{"add", "/metadata/finalizers", finalizers},
			entry,
		})
		if err != nil {
			return obj, err
		}
		return k.Patch(obj.GetNamespace(), obj.GetName(), types.JSONPatchType, data)
	}
	// Of two entries of one manager the API server keeps the later.
	entries := CascadeEntry(k.settable.GVK.GroupVersion().String())
	patched, err := patch(patchOperation{"add", "/metadata/managedFields/-", entries[0]})
	if apierrors.IsInvalid(err) {
		// The object has no list to add to.
		patched, err = patch(patchOperation{"add", "/metadata/managedFields", entries})
	}
	if err != nil {
		return obj, err
	}
	return patched, nil
}
