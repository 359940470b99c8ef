package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/hold"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/desired/window"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/controller"
)

const (
	maxMatchingClusters = 5000
	// matchingDelay gathers the changes of Clusters for one write of a Schedule's status, which decides nothing.
	matchingDelay = time.Second
	// maxTimer bounds a wait for the wall clock, which can be set or can run on while a machine sleeps.
	maxTimer = 10 * time.Minute
)

// untilChange returns how long to wait for a window to open or close.
func untilChange(at time.Time) time.Duration { return min(time.Until(at), maxTimer) }

// schedules reports each Schedule's windows and clusters. What they mean for a Cluster is worked out in desired/hold.
type schedules struct {
	*clients.Management
	controller *controller.Controller[fleet.Schedule, fleet.ScheduleStatus, struct{}]
}

func registerSchedules(ctx context.Context, m *clients.Management) error {
	s := &schedules{Management: m}
	s.controller = controller.New(ctx, controller.Config[fleet.Schedule, fleet.ScheduleStatus, struct{}]{
		Client: m.Schedules,
		Queue:  m.QueueOptions("schedules", 1),
		Status: controller.StatusConfig[fleet.Schedule, fleet.ScheduleStatus]{
			Of:         func(schedule *fleet.Schedule) *fleet.ScheduleStatus { return &schedule.Status },
			Conditions: func(s *fleet.ScheduleStatus) []fleet.Condition { return s.Conditions },
			Delay:      controller.NoDelay[fleet.Schedule],
			Recorder:   m.Recorder,
		},
		Reconcile: s.reconcile,
		Finalize: func(_ context.Context, schedule *fleet.Schedule, _ *struct{}) (*fleet.ScheduleStatus, bool, error) {
			_, err := m.Schedules.SetFinalizers(schedule, "", fleet.FleetFinalizerSchedule)
			return nil, true, err
		},
	})
	m.Schedules.OnChange(ctx, "drover-schedule", s.controller.OnChange)
	return errors.Join(
		m.Schedules.ObserveEdits(ctx, m.Clusters.EnqueueAll),
		m.Clusters.Observe(ctx, s.clusterChanged),
		m.Groups.Observe(ctx, s.groupChanged),
	)
}

func (s *schedules) reconcile(_ context.Context, schedule *fleet.Schedule, _ *struct{}) (*fleet.ScheduleStatus, error) {
	state, err := window.At(&schedule.Spec, time.Now())
	if changes := state.Changes(); !changes.IsZero() {
		s.controller.AddAfter(cache.MetaObjectToName(schedule), untilChange(changes))
	}
	next := fleet.ScheduleStatus{Conditions: schedule.Status.Conditions}
	var unknown string
	groups := s.Groups.In(schedule.Namespace)
	for _, cluster := range s.Clusters.In(schedule.Namespace) {
		covers, matchErr := hold.Covers(schedule, cluster, groups)
		if covers || matchErr != nil {
			next.MatchingClusters = append(next.MatchingClusters, cluster.Name)
		}
		// Caches list in no fixed order, and the message must not flap.
		if matchErr != nil && (unknown == "" || matchErr.Error() < unknown) {
			unknown = matchErr.Error()
		}
	}
	slices.Sort(next.MatchingClusters)
	next.MatchingClusters = next.MatchingClusters[:min(len(next.MatchingClusters), maxMatchingClusters)]
	next.Active, next.NextStartTime = state.IsOpen(), hold.Time(state.Opens)

	if err != nil {
		unknown = err.Error()
	}
	var problem error
	if unknown != "" || state.Changes().IsZero() {
		problem = fmt.Errorf("%s; it holds its clusters and opens no window until it is edited or deleted",
			cmp.Or(unknown, "its last window has closed"))
	}
	status.SetError(&next.Conditions, fleet.ConditionReady, schedule.Generation, problem)
	// Earlier versions of Drover opened no window, and said so.
	status.RemoveCondition(&next.Conditions, fleet.ConditionUnsupported)
	return &next, nil
}

// clusterChanged queues the Schedules that a Cluster has entered or left.
func (s *schedules) clusterChanged(old, now *fleet.Cluster) {
	if old != nil && now != nil && maps.Equal(old.Labels, now.Labels) {
		return
	}
	namespace := clients.Either(old, now).Namespace
	for _, schedule := range s.Schedules.In(namespace) {
		covers := func(cluster *fleet.Cluster) bool {
			if cluster == nil {
				return false
			}
			covers, err := hold.Covers(schedule, cluster, s.Groups.In(namespace))
			return covers || err != nil
		}
		if covers(old) != covers(now) {
			s.Schedules.EnqueueAfter(namespace, schedule.Name, matchingDelay)
		}
	}
}

// groupChanged matters because a ClusterGroup can be frozen, and a Schedule can select clusters by their group.
func (s *schedules) groupChanged(old, now *fleet.ClusterGroup) {
	frozen := func(g *fleet.ClusterGroup) bool { return g != nil && hold.Freeze("ClusterGroup", g) != nil }
	namespace := clients.Either(old, now).Namespace
	if clients.Edited(old, now) && (frozen(old) || frozen(now) || len(s.Schedules.In(namespace)) > 0) {
		s.Clusters.EnqueueAll(namespace)
		s.Schedules.EnqueueAll(namespace)
	}
}

// oldAgentIsHeld says why an agent deploys nothing although a window may be open, or is empty.
func oldAgentIsHeld(cluster *fleet.Cluster, scheduled bool) string {
	if format, known := DeployerFormat(cluster); !scheduled || !known || format >= fleet.AgentFormatHolds {
		return ""
	}
	return "a Schedule covers this cluster, and its agent is too old for windows, " +
		"so it deploys nothing: upgrade the agent"
}
