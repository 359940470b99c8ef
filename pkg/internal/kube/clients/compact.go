package clients

import (
	"reflect"
	"slices"
	"unique"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// compact is DropManagedFields, and also has a deployment share what it repeats, in itself and with its
// Bundle's other deployments. Nobody changes a cached object, and a deep copy shares no structure.
func compact(obj any) (any, error) {
	bd, ok := obj.(*fleet.BundleDeployment)
	if !ok {
		return DropManagedFields(obj)
	}
	if spec := &bd.Spec; reflect.DeepEqual(spec.StagedOptions, spec.Options) {
		spec.StagedOptions = spec.Options
	}
	bd.Labels, bd.Annotations = sharedMap(bd.Labels), sharedMap(bd.Annotations)
	// Decoding leaves spare capacity.
	bd.Status.Resources = slices.Clone(bd.Status.Resources)
	for i := range bd.Status.Resources {
		key := &bd.Status.Resources[i].ResourceKey
		key.Kind, key.APIVersion = shared(key.Kind), shared(key.APIVersion)
		key.Namespace, key.Name = shared(key.Namespace), shared(key.Name)
	}
	return DropManagedFields(bd)
}

// shared returns one copy of a text to all who ask between two garbage collections.
func shared(text string) string { return unique.Make(text).Value() }

func sharedMap(texts map[string]string) map[string]string {
	if texts == nil {
		return nil
	}
	compact := make(map[string]string, len(texts))
	for key, value := range texts {
		compact[shared(key)] = shared(value)
	}
	return compact
}
