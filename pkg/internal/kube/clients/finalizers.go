package clients

import (
	"encoding/json"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
)

// SetFinalizers adds one finalizer, unless add is empty or obj is being deleted, and removes others.
// It writes only if that changes something, and touches nothing else, so the generation stays.
// A stale obj gives a conflict.
func (k *Kind[T, TList]) SetFinalizers(obj T, add string, remove ...string) (T, error) {
	finalizers := slices.DeleteFunc(slices.Clone(obj.GetFinalizers()), func(f string) bool { return slices.Contains(remove, f) })
	if add != "" && obj.GetDeletionTimestamp() == nil && !slices.Contains(finalizers, add) {
		finalizers = append(finalizers, add)
	}
	if slices.Equal(finalizers, obj.GetFinalizers()) {
		return obj, nil
	}
	var patch struct {
		Metadata struct {
			ResourceVersion string   `json:"resourceVersion"`
			Finalizers      []string `json:"finalizers"`
		} `json:"metadata"`
	}
	patch.Metadata.ResourceVersion, patch.Metadata.Finalizers = obj.GetResourceVersion(), finalizers
	data, err := json.Marshal(patch)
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
