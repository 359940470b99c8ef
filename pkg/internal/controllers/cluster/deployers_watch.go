package cluster

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// watch tells the deployers what changes in their inboxes, and queues a Cluster whose kubeconfig does.
func (d *deployers) watch(ctx context.Context) error {
	d.takeSlices(ctx)
	inputChanged := func(obj applyset.Object) {
		if running := d.get(obj.GetNamespace()); running != nil {
			running.InputChanged(obj)
		}
	}
	return errors.Join(
		d.Deployments.Observe(ctx, func(old, now *fleet.BundleDeployment) {
			if running := d.get(clients.Either(old, now).Namespace); running != nil {
				running.DeploymentChanged(old, now)
			}
		}),
		d.Secrets.Observe(ctx, func(old, now *corev1.Secret) {
			secret := clients.Either(old, now)
			for _, cluster := range d.ClustersUsing(secret.Namespace, secret.Name) {
				d.enqueue(keyOf(cluster))
			}
			inputChanged(secret)
		}),
		d.ConfigMaps.Observe(ctx, func(old, now *corev1.ConfigMap) { inputChanged(clients.Either(old, now)) }),
		d.Clusters.Observe(ctx, func(old, now *fleet.Cluster) {
			const key = fleet.AnnotationConfirmCluster
			if old == nil || now == nil || old.Annotations[key] == now.Annotations[key] {
				return
			}
			if running := d.get(now.Status.Namespace); running != nil {
				running.CheckContact()
			}
		}),
	)
}
