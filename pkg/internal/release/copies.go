package release

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Copies is the owner's side of a Secret or ConfigMap that changes hands, in one upgrade, between its copies and the
// chart.
type Copies interface {
	// Yields reports whether the chart may take over a live copy. It is then replaced whole, which takes it out of its
	// set.
	Yields(live metav1.Object, kind string) bool
	// Rendered is called with the manifest's objects once they have passed the check of ownership, and
	// before any hook runs. The owner takes over, as copies, objects that only the running revision has.
	Rendered(manifest []Object) error
}

// IsHelmMark reports whether a label or annotation is one by which Helm knows a release's objects. It suits
// maps.DeleteFunc.
func IsHelmMark(key, value string) bool {
	return key == annotationReleaseName || key == annotationReleaseNamespace ||
		key == LabelManagedBy && value == "Helm"
}
