package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// batchFor is how long the changes of a cluster's deployments are collected for one write of its status.
const batchFor = 2 * time.Second

func (r *reconciler) watch(ctx context.Context) error {
	r.Clusters.OnChange(ctx, "drover-cluster", r.controller.OnChange)
	return errors.Join(
		r.Namespaces.Observe(ctx, r.onNamespace),
		r.Deployments.Observe(ctx, r.onDeployment),
		r.Bundles.Observe(ctx, r.onBundle),
		r.deployers.watch(ctx),
		r.stager.watch(ctx),
	)
}

func (r *reconciler) onNamespace(old, now *corev1.Namespace) {
	if cluster := r.ClusterOf(clients.Either(old, now).Name); cluster != nil {
		r.controller.Add(keyOf(cluster))
	} else if now != nil && now.Annotations[annotationOwnUID] != "" {
		r.namespaces.queue.Add(now.Name)
	}
}

// onBundle lets a drain take over the removals of a Bundle that breaks while it is under way.
func (r *reconciler) onBundle(old, now *fleet.Bundle) {
	if old == nil || now == nil || isBroken(old) || !isBroken(now) {
		return
	}
	for _, cluster := range r.Clusters.In("") {
		if cluster.IsDrained() {
			r.Clusters.Enqueue(cluster.Namespace, cluster.Name)
		}
	}
}

func (r *reconciler) onDeployment(old, now *fleet.BundleDeployment) {
	namespace := clients.Either(old, now).Namespace
	if !slices.Equal(desired.CopyUses(old), desired.CopyUses(now)) || withholdingChanged(old, now) {
		r.stager.enqueue(namespace)
	}
	cluster := r.ClusterOf(namespace)
	if cluster == nil {
		return
	}
	if now == nil && old.Status.Removed {
		r.uninstalled.add(old)
	}
	if endsBurst(r.Management, cluster, old, now) {
		r.Clusters.Enqueue(cluster.Namespace, cluster.Name)
	} else {
		r.Clusters.EnqueueAfter(cluster.Namespace, cluster.Name, batchFor)
	}
}
