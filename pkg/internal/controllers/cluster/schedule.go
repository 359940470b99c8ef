package cluster

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/desired/target"
)

// scheduleFor says which Schedule covers a Cluster. Drover opens no window, so such a cluster is held.
func (h *handler) scheduleFor(cluster *fleet.Cluster) string {
	var names []string
	for _, schedule := range h.Schedules.In(cluster.Namespace) {
		for _, selection := range schedule.Spec.Targets.Clusters {
			// A selector that cannot be read might be meant for this cluster.
			if covers, err := target.Matches(selection.ClusterMatcher, cluster, h.Groups.In(cluster.Namespace)); (covers || err != nil) && schedule.DeletionTimestamp == nil {
				names = append(names, schedule.Name)
			}
		}
	}
	if len(names) == 0 {
		return ""
	}
	return fmt.Sprintf("Schedule %s covers this cluster, and Schedules are unsupported, so nothing is deployed to it: delete the Schedule, and use spec.paused for windows", slices.Min(names))
}

func (h *handler) onSchedule(key string, schedule *fleet.Schedule) (*fleet.Schedule, error) {
	h.enqueueClustersIn(nameOf(key).Namespace)
	if schedule == nil {
		return nil, nil
	}
	h.Gate(h.ctx)
	if schedule.DeletionTimestamp != nil {
		return h.Schedules.SetFinalizers(schedule, "", fleet.FleetFinalizerSchedule)
	}
	next := schedule.DeepCopy()
	status.SetCondition(&next.Status.Conditions, fleet.Condition{
		Type: fleet.ConditionUnsupported, Status: corev1.ConditionTrue, Reason: "NoWindows", ObservedGeneration: schedule.Generation,
		Message: "Schedules are unsupported: no window opens, and the clusters that this one covers are held until it is deleted",
	})
	if equality.Semantic.DeepEqual(next.Status, schedule.Status) {
		return schedule, nil
	}
	h.Warn(schedule, schedule.Status.Conditions, next.Status.Conditions)
	return h.Schedules.UpdateStatus(next)
}
