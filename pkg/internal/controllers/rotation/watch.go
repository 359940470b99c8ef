package rotation

import (
	"context"
	"errors"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/rotation"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// batchFor gathers the reports of many clusters, since a reconcile reads them all.
const batchFor = 100 * time.Millisecond

func (r *reconciler) watch(ctx context.Context) error {
	r.rotations.OnChange(ctx, "drover-rotation", r.queue.OnChange)
	return errors.Join(
		r.rotations.Observe(ctx, func(old, now *drover.Rotation) {
			if old != nil && (now == nil || old.Generation != now.Generation) {
				r.enqueueFor(rotation.SourceOf(old), 0)
			}
		}),
		r.Secrets.Observe(ctx, func(old, now *corev1.Secret) {
			secret := clients.Either(old, now)
			// At a start, this also finds the Secrets of a Rotation that was deleted while the server was down.
			if owner := ownerOf(secret); owner.Name != "" {
				r.rotations.Enqueue(owner.Namespace, owner.Name)
			}
			if secret.Type == drover.SecretTypeRotationState && (old == nil || now == nil) {
				r.rotations.EnqueueAll(secret.Namespace)
			}
		}),
		r.ObserveCopySources(ctx, func(source desired.CopySource) { r.enqueueFor(source, 0) }),
		r.Deployments.Observe(ctx, func(old, now *fleet.BundleDeployment) { r.enqueueForUsers(old, now) }),
		r.Clusters.Observe(ctx, r.clusterChanged),
		// Through a mapping, a Rotation of any namespace may have clusters in that of a group.
		r.Groups.ObserveEdits(ctx, func(string) { r.rotations.EnqueueAll("") }),
	)
}

const indexBySource = "drover.io/by-source"

func sourceKey(source desired.CopySource) string { return source.Kind + "/" + source.Whole().String() }

func (r *reconciler) enqueueFor(source desired.CopySource, delay time.Duration) {
	for _, rot := range r.rotations.Indexed(indexBySource, sourceKey(source)) {
		r.rotations.EnqueueAfter(rot.Namespace, rot.Name, delay)
	}
}

func (r *reconciler) enqueueForUsers(deployments ...*fleet.BundleDeployment) {
	for _, bd := range deployments {
		for _, use := range desired.CopyUses(bd) {
			r.enqueueFor(use.Source, batchFor)
		}
	}
}

func (r *reconciler) clusterChanged(old, now *fleet.Cluster) {
	if old != nil && now != nil && old.Generation == now.Generation && maps.Equal(old.Labels, now.Labels) &&
		old.Unreachable() == now.Unreachable() && old.Held() == now.Held() &&
		old.Status.Agent.Format == now.Status.Agent.Format {
		return
	}
	c := clients.Either(old, now)
	r.enqueueForUsers(r.Deployments.In(naming.ClusterNamespace(c.Namespace, c.Name))...)
}
