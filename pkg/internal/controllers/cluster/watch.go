package cluster

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/staging"
)

// gather is how long the changes of a cluster's deployments are collected for one write of its status.
const gather = 2 * time.Second

func nameOf(key string) types.NamespacedName {
	namespace, name, _ := strings.Cut(key, "/")
	return types.NamespacedName{Namespace: namespace, Name: name}
}

func (h *handler) watch(ctx context.Context) error {
	return errors.Join(
		h.Deployments.Observe(ctx, h.onDeployment),
		h.Secrets.Observe(ctx, func(old, now *corev1.Secret) {
			secret := clients.Either(old, now)
			for _, cluster := range h.ClustersUsing(secret.Namespace, secret.Name) {
				h.Clusters.Enqueue(cluster.Namespace, cluster.Name)
			}
			h.onInput(secret)
		}),
		h.ConfigMaps.Observe(ctx, func(old, now *corev1.ConfigMap) { h.onInput(clients.Either(old, now)) }),
		h.Clusters.Observe(ctx, func(old, now *fleet.Cluster) {
			if old != nil && now != nil && old.Annotations[fleet.AnnotationConfirmCluster] != now.Annotations[fleet.AnnotationConfirmCluster] {
				if d := h.deployerOf(now.Status.Namespace); d != nil {
					d.CheckContact()
				}
			}
			if old != nil && now != nil && kubeconfigOf(old) == kubeconfigOf(now) {
				return
			}
			// Whether a Secret is a kubeconfig decides whether it may be copied.
			for _, cluster := range []*fleet.Cluster{old, now} {
				if cluster != nil && cluster.Spec.KubeConfigSecret != "" {
					h.restage(applyset.Key{Kind: "Secret", Namespace: kubeconfigOf(cluster).Namespace, Name: cluster.Spec.KubeConfigSecret})
				}
			}
		}),
		h.Groups.Observe(ctx, func(old, now *fleet.ClusterGroup) {
			if namespace := clients.Either(old, now).Namespace; len(h.Schedules.In(namespace)) > 0 && (old == nil || now == nil || old.Generation != now.Generation) {
				h.enqueueClustersIn(namespace)
			}
		}),
	)
}

func (h *handler) enqueueClustersIn(namespace string) {
	for _, cluster := range h.Clusters.In(namespace) {
		h.Clusters.Enqueue(cluster.Namespace, cluster.Name)
	}
}

func (h *handler) onDeployment(old, now *fleet.BundleDeployment) {
	namespace := clients.Either(old, now).Namespace
	if d := h.deployerOf(namespace); d != nil {
		d.DeploymentChanged(old, now)
	}
	if !slices.Equal(sourcesOf(old), sourcesOf(now)) {
		h.stageSoon(namespace)
	}
	cluster := h.ClusterOf(namespace)
	if cluster == nil {
		return
	}
	if now == nil && old.Status.Removed {
		h.noteUninstalled(old)
	}
	if h.endsBurst(cluster, old, now) {
		h.Clusters.Enqueue(cluster.Namespace, cluster.Name)
	} else {
		h.Clusters.EnqueueAfter(cluster.Namespace, cluster.Name, gather)
	}
}

// onInput handles a Secret or ConfigMap that may be a source, or something that a deployer reads.
func (h *handler) onInput(obj applyset.Object) {
	if d := h.deployerOf(obj.GetNamespace()); d != nil {
		d.InputChanged(obj)
	}
	if _, isStaged := staging.SourceOf(obj); isStaged {
		h.stageSoon(obj.GetNamespace())
	}
	h.restage(applyset.KeyOf(obj))
}

func (h *handler) restage(source applyset.Key) {
	for _, bd := range h.DeploymentsCopying(source.Kind, source.Namespace, source.Name) {
		h.stageSoon(bd.Namespace)
	}
}

// stageSoon does nothing until the Cluster has been reconciled, which stages too, and which waits for every cache.
func (h *handler) stageSoon(clusterNamespace string) {
	if h.live.Load() {
		h.staging.Add(clusterNamespace)
	}
}
