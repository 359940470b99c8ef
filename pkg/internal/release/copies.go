package release

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Copies lets a Secret or ConfigMap pass, in one upgrade, from the owner's copies to the chart or the other way.
type Copies interface {
	// Yields reports whether the chart may take over a live copy.
	// The copy is then replaced whole, which takes it out of its apply set.
	Yields(live metav1.Object, kind string) bool
	// Rendered is called with the manifest's objects once they have passed the check of ownership, and
	// before any hook runs. The owner takes over, as copies, objects that only the running revision has.
	Rendered(manifest []Object) error
}

// IsHelmMark reports whether a label or annotation is one by which Helm knows a release's objects.
// It suits maps.DeleteFunc.
func IsHelmMark(key, value string) bool {
	return key == annotationReleaseName || key == annotationReleaseNamespace ||
		key == LabelManagedBy && value == "Helm"
}
