// Package clustergroup keeps the status of each ClusterGroup.
package clustergroup

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/controller"
)

const (
	workers = 4
	// batchFor is how long changes to Clusters are collected, since a reconcile reads them all.
	batchFor = 500 * time.Millisecond
	// batchPerMember keeps the share of time that a large group takes the same as a small one's.
	batchPerMember = 2 * time.Millisecond
)

type reconciler struct{ *clients.Management }

func Register(ctx context.Context, m *clients.Management) error {
	r := reconciler{m}
	groups := controller.New(ctx, controller.Config[fleet.ClusterGroup, fleet.ClusterGroupStatus, struct{}]{
		Client: m.Groups,
		Queue:  m.QueueOptions("clustergroups", workers),
		Status: controller.StatusConfig[fleet.ClusterGroup, fleet.ClusterGroupStatus]{
			Of:         func(group *fleet.ClusterGroup) *fleet.ClusterGroupStatus { return &group.Status },
			Conditions: func(s *fleet.ClusterGroupStatus) []fleet.Condition { return s.Conditions },
			Written:    r.recordWarnings,
		},
		Reconcile: r.reconcile,
	})
	m.Groups.OnChange(ctx, "drover-clustergroup", groups.OnChange)
	return m.Clusters.Observe(ctx, func(old, now *fleet.Cluster) {
		sameStatus := old != nil && now != nil && status.SameForGroup(old, now)
		if sameStatus && maps.Equal(old.Labels, now.Labels) {
			return
		}
		for _, group := range m.Groups.In(clients.Either(old, now).Namespace) {
			if was, is := isMember(group, old), isMember(group, now); was != is || is && !sameStatus {
				delay := batchFor + time.Duration(group.Status.ClusterCount)*batchPerMember
				m.Groups.EnqueueAfter(group.Namespace, group.Name, delay)
			}
		}
	})
}

// isMember takes nil for a Cluster that does not exist. A group with an invalid selector has no members.
func isMember(group *fleet.ClusterGroup, cluster *fleet.Cluster) bool {
	if cluster == nil {
		return false
	}
	member, _ := target.InGroup(cluster, group)
	return member
}

func (r reconciler) reconcile(
	_ context.Context, group *fleet.ClusterGroup, _ *struct{},
) (*fleet.ClusterGroupStatus, error) {
	if group.DeletionTimestamp != nil {
		return nil, nil
	}
	members, err := membersOf(group, r.Clusters.In(group.Namespace))
	return status.Group(group, members, err), nil
}

// recordWarnings reports only an invalid selector. The problems of a group's members have their Events elsewhere.
func (r reconciler) recordWarnings(old, now *fleet.ClusterGroup) {
	if _, err := membersOf(now, nil); err != nil {
		controller.RecordWarnings(r.Recorder, now, old.Status.Conditions, now.Status.Conditions)
	}
}

func membersOf(group *fleet.ClusterGroup, clusters []*fleet.Cluster) ([]*fleet.Cluster, error) {
	selector, err := target.Selector(group.Spec.Selector)
	if err != nil {
		return nil, fmt.Errorf("spec.selector is invalid, so the Bundles that name this group leave its clusters as "+
			"they are: %w", err)
	}
	return slices.DeleteFunc(clusters,
		func(c *fleet.Cluster) bool { return !selector.Matches(labels.Set(c.Labels)) }), nil
}
