package lint

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/window"
)

func (c *checker) schedule(spec *fleet.ScheduleSpec) {
	if windows, err := window.Parse(spec); err != nil {
		c.faults = append(c.faults, Fault{Path: positionOf(err).Name, Message: err.Error()})
	} else if windows.At(time.Now()).Changes().IsZero() {
		c.addWithPath("schedule", "opens no further window, so it holds its clusters for good")
	}
	if len(spec.Targets.Clusters) == 0 {
		c.addWithPath("targets.clusters", "is empty, so this Schedule covers no cluster")
	}
	for i, selection := range spec.Targets.Clusters {
		c.matcher(fmt.Sprintf("targets.clusters[%d]", i), selection.Name, selection.ClusterMatcher)
	}
}

// misplacedFreeze finds the annotation on a kind that it does not stop.
func (c *checker) misplacedFreeze(object metav1.Object) {
	switch object.(type) {
	case *fleet.HelmOp, *fleet.GitRepo, *fleet.Bundle, *fleet.Cluster, *fleet.ClusterGroup:
	default:
		if _, found := object.GetAnnotations()[fleet.AnnotationFreeze]; found {
			c.add("metadata.annotations",
				"%s has no effect here: it freezes a HelmOp, GitRepo, Bundle, Cluster or ClusterGroup",
				fleet.AnnotationFreeze)
		}
	}
}
