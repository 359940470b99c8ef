// Package clustergroup keeps the status of each ClusterGroup.
package clustergroup

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// gather is how long changes to Clusters are collected, since a pass reads them all.
const gather = 500 * time.Millisecond

type handler struct {
	*clients.Management
	pacer status.Pacer
}

// Register adds the ClusterGroup controller.
func Register(ctx context.Context, m *clients.Management) error {
	h := &handler{Management: m}
	m.Groups.OnChange(ctx, "drover-clustergroup", func(key string, group *fleet.ClusterGroup) (*fleet.ClusterGroup, error) {
		m.Gate(ctx)
		return group, h.onChange(key, group)
	})
	return m.Clusters.Observe(ctx, func(old, now *fleet.Cluster) {
		for _, group := range m.Groups.In(clients.Either(old, now).Namespace) {
			m.Groups.EnqueueAfter(group.Namespace, group.Name, gather)
		}
	})
}

func (h *handler) onChange(key string, group *fleet.ClusterGroup) error {
	if group == nil || group.DeletionTimestamp != nil {
		h.pacer.Forget(key)
		return nil
	}
	updated := *group
	members, err := h.members(group)
	status.Group(&updated.Status, group.Generation, members, err)
	if equality.Semantic.DeepEqual(group.Status, updated.Status) {
		h.pacer.Forget(key)
		return nil
	}
	if wait := h.pacer.Wait(key, group.Status.Conditions, updated.Status.Conditions, time.Now()); wait > 0 {
		h.Groups.EnqueueAfter(group.Namespace, group.Name, wait)
		return nil
	}
	_, writeErr := h.Groups.UpdateStatus(&updated)
	switch {
	case apierrors.IsConflict(writeErr) || apierrors.IsNotFound(writeErr):
		return nil
	case writeErr == nil && err != nil:
		// Its members' troubles have their Events elsewhere.
		h.Warn(group, group.Status.Conditions, updated.Status.Conditions)
	}
	return writeErr
}

func (h *handler) members(group *fleet.ClusterGroup) (members []*fleet.Cluster, _ error) {
	selector, err := metav1.LabelSelectorAsSelector(group.Spec.Selector)
	if err != nil {
		return nil, fmt.Errorf("spec.selector is invalid, so the Bundles that name this group leave its clusters as they are: %w", err)
	}
	for _, cluster := range h.Clusters.In(group.Namespace) {
		if selector.Matches(labels.Set(cluster.Labels)) {
			members = append(members, cluster)
		}
	}
	return members, nil
}
