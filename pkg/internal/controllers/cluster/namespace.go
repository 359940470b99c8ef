package cluster

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
)

// annotationOwnUID repeats a cluster namespace's own UID. Where the two differ, the
// namespace was restored from a backup, and its Cluster may be yet to come.
const annotationOwnUID = "drover.io/namespace-uid"

const (
	localNamespace = "fleet-local"
	localName      = "local"
)

func clusterNamedBy(namespace *corev1.Namespace) types.NamespacedName {
	return types.NamespacedName{Namespace: namespace.Annotations[fleet.LabelClusterNamespace], Name: namespace.Annotations[fleet.LabelCluster]}
}

// provideNamespace makes the cluster namespace, and returns the Cluster's identity. That covers
// the namespace too: if it is lost with its deployments, what runs downstream must not look abandoned.
// For the same reason it covers the identity that a detach ended.
func (h *handler) provideNamespace(ctx context.Context, cluster *fleet.Cluster) (identity string, err error) {
	name, client := naming.ClusterNamespace(cluster.Namespace, cluster.Name), h.K8s.CoreV1().Namespaces()
	namespace := h.Namespaces.Cached("", name).DeepCopy()
	if namespace == nil || namespace.Annotations[annotationOwnUID] != string(namespace.UID) {
		// The cache may trail the last pass's writes.
		namespace, err = client.Get(ctx, name, metav1.GetOptions{})
	}
	if apierrors.IsNotFound(err) {
		namespace, err = client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	}
	if err != nil {
		return cluster.Identity(), fmt.Errorf("creating the cluster namespace %s: %w", name, err)
	}
	if namespace.DeletionTimestamp != nil {
		return "", fmt.Errorf("the cluster namespace %s is being deleted: it is made again once it is gone, and the workloads stay", name)
	}
	if owner := clusterNamedBy(namespace); owner.Name != "" && owner != nameOf(cluster.Namespace+"/"+cluster.Name) {
		return "", fmt.Errorf("the cluster namespace %s is that of Cluster %s: give this Cluster another name", name, owner)
	}
	if namespace.Annotations[annotationOwnUID] != string(namespace.UID) {
		metav1.SetMetaDataLabel(&namespace.ObjectMeta, fleet.LabelManaged, "true")
		metav1.SetMetaDataAnnotation(&namespace.ObjectMeta, fleet.LabelCluster, cluster.Name)
		metav1.SetMetaDataAnnotation(&namespace.ObjectMeta, fleet.LabelClusterNamespace, cluster.Namespace)
		metav1.SetMetaDataAnnotation(&namespace.ObjectMeta, annotationOwnUID, string(namespace.UID))
		if _, err := client.Update(ctx, namespace, metav1.UpdateOptions{}); err != nil {
			return cluster.Identity(), fmt.Errorf("marking the cluster namespace %s: %w", name, err)
		}
	}
	return string(cluster.UID) + "." + naming.Hash(string(namespace.UID) + namespace.Annotations[fleet.AnnotationEndedIdentity])[:8], nil
}

func (h *handler) deleteNamespace(ctx context.Context, namespace *corev1.Namespace, cluster types.NamespacedName) error {
	if namespace == nil || namespace.DeletionTimestamp != nil || clusterNamedBy(namespace) != cluster {
		return nil
	}
	return ignoreStale(h.K8s.CoreV1().Namespaces().Delete(ctx, namespace.Name, *metav1.NewPreconditionDeleteOptions(string(namespace.UID))))
}

// tidy creates the local Cluster, or deletes a cluster namespace whose Cluster went without a word.
func (h *handler) tidy(ctx context.Context, name string) error {
	if name == localNamespace {
		err := h.createLocal(ctx)
		if err != nil {
			h.Log.Warnf("Creating the local Cluster failed, and is retried: %v", err)
		}
		return err
	}
	namespace := h.Namespaces.Cached("", name)
	if namespace == nil || namespace.Annotations[annotationOwnUID] != string(namespace.UID) || h.ClusterOf(name) != nil {
		return nil
	}
	cluster := clusterNamedBy(namespace)
	if naming.ClusterNamespace(cluster.Namespace, cluster.Name) != name {
		return nil
	}
	if _, err := h.Clusters.Get(cluster.Namespace, cluster.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	return h.deleteNamespace(ctx, namespace, cluster)
}

// createLocal creates what is missing of the workspace for the management cluster itself.
func (h *handler) createLocal(ctx context.Context) error {
	var errs []error
	note := func(err error) {
		if !apierrors.IsAlreadyExists(err) {
			errs = append(errs, err)
		}
	}
	if h.Namespaces.Cached("", localNamespace) == nil {
		_, err := h.K8s.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: localNamespace}}, metav1.CreateOptions{})
		note(err)
	}
	labels := map[string]string{"name": localName}
	if h.Clusters.Cached(localNamespace, localName) == nil {
		_, err := h.Clusters.Create(&fleet.Cluster{
			ObjectMeta: metav1.ObjectMeta{Namespace: localNamespace, Name: localName, Labels: labels},
			Spec:       fleet.ClusterSpec{AgentNamespace: h.LocalAgentNamespace},
		})
		note(err)
	}
	if h.Groups.Cached(localNamespace, "default") == nil {
		_, err := h.Groups.Create(&fleet.ClusterGroup{
			ObjectMeta: metav1.ObjectMeta{Namespace: localNamespace, Name: "default"},
			Spec:       fleet.ClusterGroupSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}},
		})
		note(err)
	}
	return errors.Join(errs...)
}
