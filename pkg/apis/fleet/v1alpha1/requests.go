package v1alpha1

// Annotations that "drover sync" and "drover drain" set, to the time of the request.
const (
	// AnnotationSync has the source polled and failures retried, each time that its value changes.
	AnnotationSync = "drover.io/sync"
	// AnnotationDrain takes a Cluster out of every Bundle's targets.
	AnnotationDrain = "drover.io/drain"
)

// ConditionDrained exists while a Cluster has AnnotationDrain. It is True once the last deployment is gone.
const ConditionDrained = "Drained"

// IsDrained reports whether the Cluster is to have nothing. Its releases may still be on their way out.
func (c *Cluster) IsDrained() bool { return c.Annotations[AnnotationDrain] != "" }
