// Package clustergroup keeps the status of each ClusterGroup.
package clustergroup

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/controller"
)

const (
	workers = 4
	// batchFor is how long changes to Clusters are collected, since a reconcile reads them all.
	batchFor = 500 * time.Millisecond
)

type reconciler struct{ *clients.Management }

// Register adds the ClusterGroup controller.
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
		for _, group := range m.Groups.In(clients.Either(old, now).Namespace) {
			m.Groups.EnqueueAfter(group.Namespace, group.Name, batchFor)
		}
	})
}

func (r reconciler) reconcile(_ context.Context, group *fleet.ClusterGroup, _ *struct{}) (*fleet.ClusterGroupStatus, error) {
	if group.DeletionTimestamp != nil {
		return nil, nil
	}
	next := group.Status
	members, err := membersOf(group, r.Clusters.In(group.Namespace))
	status.Group(&next, group.Generation, members, err)
	return &next, nil
}

// recordWarnings reports only an invalid selector. The problems of a group's members have their Events elsewhere.
func (r reconciler) recordWarnings(old, now *fleet.ClusterGroup) {
	if _, err := membersOf(now, nil); err != nil {
		controller.RecordWarnings(r.Recorder, now, old.Status.Conditions, now.Status.Conditions)
	}
}

func membersOf(group *fleet.ClusterGroup, clusters []*fleet.Cluster) ([]*fleet.Cluster, error) {
	selector, err := metav1.LabelSelectorAsSelector(group.Spec.Selector)
	if err != nil {
		return nil, fmt.Errorf("spec.selector is invalid, so the Bundles that name this group leave its clusters as they are: %w", err)
	}
	return slices.DeleteFunc(clusters, func(c *fleet.Cluster) bool { return !selector.Matches(labels.Set(c.Labels)) }), nil
}
