package cluster

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// inbox shows a pushed cluster's deployer its namespace, from the server's caches.
type inbox struct {
	*clients.Management
	cluster   types.NamespacedName
	namespace string
}

func (i inbox) Deployment(name string) *fleet.BundleDeployment {
	return i.Management.Deployments.Cached(i.namespace, name)
}

func (i inbox) Deployments() []*fleet.BundleDeployment {
	return i.Management.Deployments.In(i.namespace)
}

func (i inbox) Secret(name string) *corev1.Secret { return i.Secrets.Cached(i.namespace, name) }

func (i inbox) ConfigMap(name string) *corev1.ConfigMap {
	return i.ConfigMaps.Cached(i.namespace, name)
}

func (i inbox) Content(_ context.Context, name string) (*fleet.Content, error) {
	if content := i.Contents.Cached("", name); content != nil && content.Content != nil {
		return content, nil
	}
	return i.Contents.Get("", name, metav1.GetOptions{})
}

func (i inbox) UpdateStatus(_ context.Context, bd *fleet.BundleDeployment) (*fleet.BundleDeployment, error) {
	return i.Management.Deployments.UpdateStatus(bd)
}

func (i inbox) Cluster() *fleet.Cluster {
	return i.Clusters.Cached(i.cluster.Namespace, i.cluster.Name)
}

func (i inbox) ClusterWith(scope string) *fleet.Cluster {
	for _, cluster := range i.Clusters.Indexed(indexByScope, scope) {
		return cluster
	}
	return nil
}

func (i inbox) AskFor(_ context.Context, scope string) (cluster string, answered bool, err error) {
	if found := i.ClusterWith(scope); found != nil {
		cluster = found.Namespace + "/" + found.Name
	}
	return cluster, true, nil
}

func (i inbox) PatchClusterStatus(_ context.Context, patch []byte) error {
	_, err := i.Clusters.Patch(i.cluster.Namespace, i.cluster.Name, types.MergePatchType, patch, "status")
	return err
}

// Confirm reads the Cluster last. It loses its identity before any of its deployments is deleted along with it.
func (i inbox) Confirm(_ context.Context, identity string) (*fleet.Cluster, []fleet.BundleDeployment, error) {
	list, err := i.Management.Deployments.List(i.namespace, metav1.ListOptions{})
	if err != nil {
		return nil, nil, err
	}
	cluster, err := i.Clusters.Get(i.cluster.Namespace, i.cluster.Name, metav1.GetOptions{})
	if err != nil {
		return nil, nil, err
	}
	if cluster.Identity() != identity {
		return nil, nil, fmt.Errorf("cluster %s is no longer the one that this deployer serves", i.cluster)
	}
	return cluster, list.Items, nil
}
