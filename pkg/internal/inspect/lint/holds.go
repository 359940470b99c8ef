package lint

import (
	"fmt"
	"time"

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
