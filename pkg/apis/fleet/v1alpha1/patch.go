package v1alpha1

// Patch changes objects after the chart has rendered them. It has the form of an entry of kustomize's patches.
type Patch struct {
	// A strategic merge patch or a JSON patch, as YAML or JSON text.
	Patch string `json:"patch,omitempty"`
	// The objects to patch. A JSON patch needs it. Without it, a strategic merge patch goes to the object that it names.
	Target *PatchTarget `json:"target,omitempty"`
}

// PatchTarget selects the objects that match all of its fields. An empty field matches any.
type PatchTarget struct {
	// The API group, as a regular expression that must match all of it.
	Group string `json:"group,omitempty"`
	// The version within the API group, likewise.
	Version string `json:"version,omitempty"`
	// The kind, likewise.
	Kind string `json:"kind,omitempty"`
	// The name, likewise.
	Name string `json:"name,omitempty"`
	// The namespace, likewise.
	Namespace string `json:"namespace,omitempty"`
	// A selector of labels, such as app=web,tier!=cache.
	LabelSelector string `json:"labelSelector,omitempty"`
	// A selector of annotations, in the same form.
	AnnotationSelector string `json:"annotationSelector,omitempty"`
}

// ReadinessRule replaces the built-in rule of readiness for one kind.
type ReadinessRule struct {
	// The API version of the kind, such as cert-manager.io/v1.
	APIVersion string `json:"apiVersion,omitempty"`
	// The kind.
	Kind string `json:"kind,omitempty"`
	// A CEL expression over self that is true for a ready object. A field that is not there yet means not ready.
	Ready string `json:"ready,omitempty"`
	// A CEL expression over self that is true for an object that has failed. It is asked first, and is optional.
	Failed string `json:"failed,omitempty"`
}
