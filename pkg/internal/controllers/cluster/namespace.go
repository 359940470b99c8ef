package cluster

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/work"
)

// annotationOwnUID repeats a cluster namespace's own UID. Where the two differ, the
// namespace was restored from a backup, and its Cluster may be yet to come.
const annotationOwnUID = "drover.io/namespace-uid"

// namespaces creates and deletes the cluster namespaces.
type namespaces struct {
	*clients.Management
	// queue takes the name of a cluster namespace that may have lost its Cluster, or localNamespace to have that created.
	queue *work.Queue[string]
}

func newNamespaces(ctx context.Context, m *clients.Management, options Options) *namespaces {
	n := &namespaces{Management: m}
	n.queue = work.New(ctx, m.QueueOptions("cluster-namespaces", 2), func(ctx context.Context, name string) error {
		if name == localNamespace {
			return createLocal(ctx, m, options.LocalAgentNamespace)
		}
		return n.deleteIfOrphaned(name)
	})
	if !options.SkipLocal {
		n.queue.Add(localNamespace)
	}
	return n
}

func clusterNamedBy(namespace *corev1.Namespace) cache.ObjectName {
	return cache.NewObjectName(namespace.Annotations[fleet.LabelClusterNamespace], namespace.Annotations[fleet.LabelCluster])
}

// isMarked reports whether a namespace was marked as a cluster namespace, and not restored from a backup since.
func isMarked(namespace *corev1.Namespace) bool {
	return namespace != nil && namespace.Annotations[annotationOwnUID] == string(namespace.UID)
}

// provide makes the cluster namespace, and returns the Cluster's identity. That covers
// the namespace too: if it is lost with its deployments, what runs downstream must not look abandoned.
// For the same reason it covers the identity that a detach ended.
func (n *namespaces) provide(ctx context.Context, cluster *fleet.Cluster) (identity string, err error) {
	name, client := naming.ClusterNamespace(cluster.Namespace, cluster.Name), n.K8s.CoreV1().Namespaces()
	namespace := n.Namespaces.Cached("", name).DeepCopy()
	if !isMarked(namespace) {
		// The cache may trail the last run's writes.
		namespace, err = client.Get(ctx, name, metav1.GetOptions{})
	}
	if apierrors.IsNotFound(err) {
		namespace, err = client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	}
	if err != nil {
		return cluster.Identity(), fmt.Errorf("creating the cluster namespace %s: %w", name, err)
	}
	if namespace.DeletionTimestamp != nil {
		return "", fmt.Errorf("the cluster namespace %s is being deleted: "+
			"it is made again once it is gone, and the workloads stay", name)
	}
	if owner := clusterNamedBy(namespace); owner.Name != "" && owner != keyOf(cluster) {
		return "", fmt.Errorf("the cluster namespace %s is that of Cluster %s: give this Cluster another name", name, owner)
	}
	if !isMarked(namespace) {
		metav1.SetMetaDataLabel(&namespace.ObjectMeta, fleet.LabelManaged, "true")
		metav1.SetMetaDataAnnotation(&namespace.ObjectMeta, fleet.LabelCluster, cluster.Name)
		metav1.SetMetaDataAnnotation(&namespace.ObjectMeta, fleet.LabelClusterNamespace, cluster.Namespace)
		metav1.SetMetaDataAnnotation(&namespace.ObjectMeta, annotationOwnUID, string(namespace.UID))
		if _, err := client.Update(ctx, namespace, metav1.UpdateOptions{}); err != nil {
			return cluster.Identity(), fmt.Errorf("marking the cluster namespace %s: %w", name, err)
		}
	}
	digest := naming.Hash(string(namespace.UID) + namespace.Annotations[fleet.AnnotationEndedIdentity])
	return string(cluster.UID) + "." + digest[:8], nil
}

func (n *namespaces) delete(namespace *corev1.Namespace, cluster cache.ObjectName) error {
	if namespace == nil || namespace.DeletionTimestamp != nil || clusterNamedBy(namespace) != cluster {
		return nil
	}
	return n.Namespaces.DeleteExactly(namespace)
}

// deleteIfOrphaned deletes a cluster namespace whose Cluster went without its finalizer.
func (n *namespaces) deleteIfOrphaned(name string) error {
	namespace := n.Namespaces.Cached("", name)
	if !isMarked(namespace) || n.ClusterOf(name) != nil {
		return nil
	}
	cluster := clusterNamedBy(namespace)
	if naming.ClusterNamespace(cluster.Namespace, cluster.Name) != name {
		return nil
	}
	if _, err := n.Clusters.Get(cluster.Namespace, cluster.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	return n.delete(namespace, cluster)
}

const (
	localNamespace = "fleet-local"
	localName      = "local"
)

// fleetLocalSecret is the kubeconfig that Fleet made for the local Cluster. Its token ends with Fleet.
const fleetLocalSecret = "local-cluster"

// IsLocal reports whether the server deploys to a Cluster with its own credentials, and not with a kubeconfig.
func IsLocal(cluster *fleet.Cluster) bool {
	secret := cluster.Spec.KubeConfigSecret
	return cluster.Namespace == localNamespace && cluster.Name == localName && (secret == "" || secret == fleetLocalSecret)
}

// createLocal creates what is missing of the workspace for the management cluster itself.
func createLocal(ctx context.Context, m *clients.Management, agentNamespace string) error {
	errs := []error{m.ProvideNamespace(ctx, localNamespace)}
	collect := func(err error) {
		if !apierrors.IsAlreadyExists(err) {
			errs = append(errs, err)
		}
	}
	labels := map[string]string{"name": localName}
	if m.Clusters.Cached(localNamespace, localName) == nil {
		_, err := m.Clusters.Create(&fleet.Cluster{
			ObjectMeta: metav1.ObjectMeta{Namespace: localNamespace, Name: localName, Labels: labels},
			Spec:       fleet.ClusterSpec{AgentNamespace: agentNamespace},
		})
		collect(err)
	}
	if m.Groups.Cached(localNamespace, "default") == nil {
		_, err := m.Groups.Create(&fleet.ClusterGroup{
			ObjectMeta: metav1.ObjectMeta{Namespace: localNamespace, Name: "default"},
			Spec:       fleet.ClusterGroupSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}},
		})
		collect(err)
	}
	err := errors.Join(errs...)
	if err != nil {
		m.Log.Warnf("Creating the local Cluster failed, and is retried: %v", err)
	}
	return err
}
