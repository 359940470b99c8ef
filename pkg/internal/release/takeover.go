package release

import (
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// hasObjects reports whether a record's manifest holds exactly the rendered objects, in any order. That is
// the only way to compare raw manifests and kustomize's output, of which a record keeps no source.
func (op *operation) hasObjects(r *record, rendered []item) bool {
	recorded, err := op.itemsOf(r.Manifest)
	return err == nil && reflect.DeepEqual(op.desired.withoutMarks(recorded), op.desired.withoutMarks(rendered))
}

// withoutMarks returns objects without what a deployer adds to each, which is not worth a revision.
func (d *Desired) withoutMarks(items []item) map[objectID]map[string]any {
	objects := map[objectID]map[string]any{}
	for _, i := range items {
		i = i.clone()
		for key := range d.ObjectLabels {
			unstructured.RemoveNestedField(i.Object, "metadata", "labels", key)
		}
		for key := range d.ObjectAnnotations {
			unstructured.RemoveNestedField(i.Object, "metadata", "annotations", key)
		}
		if i.kind() == kindCRD && d.AnnotateCRDs {
			unstructured.RemoveNestedField(i.Object, "metadata", "annotations", annotationPolicy)
			unstructured.RemoveNestedField(i.Object, "metadata", "annotations", annotationAddedPolicy)
		}
		if metadata, isMap := i.Object["metadata"].(map[string]any); isMap {
			i.Object["metadata"] = withoutBlanks(metadata)
		}
		objects[i.id()] = i.Object
	}
	return objects
}
