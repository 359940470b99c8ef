package main

import (
	"context"
	"fmt"

	"github.com/rancher/lasso/pkg/controller"
	"github.com/rancher/wrangler/v3/pkg/generic"
	"github.com/rancher/wrangler/v3/pkg/schemes"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

const labelDisplayName = "management.cattle.io/cluster-display-name"

var fleetVersion = schema.GroupVersion{Group: "fleet.cattle.io", Version: "v1alpha1"}

// Cluster is the host's own type for Fleet's kind, as Rancher has one. It holds only what the host reads.
type Cluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
}

// ClusterList is a list of Clusters.
type ClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Cluster `json:"items"`
}

// DeepCopyObject implements runtime.Object.
func (c *Cluster) DeepCopyObject() runtime.Object {
	return &Cluster{TypeMeta: c.TypeMeta, ObjectMeta: *c.DeepCopy()}
}

// DeepCopyObject implements runtime.Object.
func (l *ClusterList) DeepCopyObject() runtime.Object {
	list := &ClusterList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for _, item := range l.Items {
		list.Items = append(list.Items, *item.DeepCopyObject().(*Cluster))
	}
	return list
}

// Wrangler's generated code binds types in the same way. It would panic if Drover had bound its own.
func init() {
	utilruntime.Must(schemes.Register(func(scheme *runtime.Scheme) error {
		scheme.AddKnownTypes(fleetVersion, &Cluster{}, &ClusterList{})
		metav1.AddToGroupVersion(scheme, fleetVersion)
		return nil
	}))
}

// registerClusterNames is the host's own controller. It gives each Cluster a display name.
func registerClusterNames(ctx context.Context, factory controller.SharedControllerFactory) {
	clusters := generic.NewController[*Cluster, *ClusterList](fleetVersion.WithKind("Cluster"), "clusters", true, factory)
	clusters.OnChange(ctx, "host-cluster-names", func(_ string, cluster *Cluster) (*Cluster, error) {
		if cluster == nil || cluster.Labels[labelDisplayName] != "" {
			return cluster, nil
		}
		// An update would drop the fields that this type lacks.
		patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:%q}}}`, labelDisplayName, cluster.Name)
		return clusters.Patch(cluster.Namespace, cluster.Name, types.MergePatchType, patch)
	})
}
