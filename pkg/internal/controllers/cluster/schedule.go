package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/controller"
)

// scheduleFor says which Schedule covers a Cluster. Drover opens no window, so such a cluster is held.
func scheduleFor(m *clients.Management, cluster *fleet.Cluster) string {
	var names []string
	for _, schedule := range m.Schedules.In(cluster.Namespace) {
		for _, selection := range schedule.Spec.Targets.Clusters {
			// A selector that cannot be read might be meant for this cluster.
			covers, err := target.Matches(selection.ClusterMatcher, cluster, m.Groups.In(cluster.Namespace))
			if (covers || err != nil) && schedule.DeletionTimestamp == nil {
				names = append(names, schedule.Name)
			}
		}
	}
	if len(names) == 0 {
		return ""
	}
	return fmt.Sprintf("Schedule %s covers this cluster, and Schedules are unsupported, so nothing is deployed to it: "+
		"delete the Schedule, and use spec.paused for windows", slices.Min(names))
}

// registerSchedules adds the controller that marks each Schedule as unsupported, and removes Fleet's finalizer from it.
func registerSchedules(ctx context.Context, m *clients.Management) {
	schedules := controller.New(ctx, controller.Config[fleet.Schedule, []fleet.Condition, struct{}]{
		Client: m.Schedules,
		Queue:  m.QueueOptions("schedules", 1),
		Status: controller.StatusConfig[fleet.Schedule, []fleet.Condition]{
			Of:         func(schedule *fleet.Schedule) *[]fleet.Condition { return &schedule.Status.Conditions },
			Conditions: func(conditions *[]fleet.Condition) []fleet.Condition { return *conditions },
			Delay:      controller.NoDelay[fleet.Schedule],
			Recorder:   m.Recorder,
		},
		Reconcile: func(_ context.Context, schedule *fleet.Schedule, _ *struct{}) (*[]fleet.Condition, error) {
			conditions := slices.Clone(schedule.Status.Conditions)
			status.SetCondition(&conditions, fleet.Condition{
				Type: fleet.ConditionUnsupported, Status: corev1.ConditionTrue, Reason: "NoWindows", ObservedGeneration: schedule.Generation,
				Message: "Schedules are unsupported: no window opens, and the clusters that this one covers are held until it is deleted",
			})
			return &conditions, nil
		},
		Finalize: func(_ context.Context, schedule *fleet.Schedule, _ *struct{}) (*[]fleet.Condition, bool, error) {
			_, err := m.Schedules.SetFinalizers(schedule, "", fleet.FleetFinalizerSchedule)
			return nil, true, err
		},
	})
	m.Schedules.OnChange(ctx, "drover-schedule", func(key string, schedule *fleet.Schedule) (*fleet.Schedule, error) {
		namespace, _, _ := strings.Cut(key, "/")
		m.Clusters.EnqueueAll(namespace)
		return schedules.OnChange(key, schedule)
	})
}
