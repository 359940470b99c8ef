// Package v1 holds the Go types of helm.cattle.io/v1.
//
// Nothing is registered globally, since a host may bind its own types to this
// group: call AddToScheme on a scheme of your own.
//
// +groupName=helm.cattle.io
// +kubebuilder:object:generate=true
// +kubebuilder:validation:Optional
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the group and version of every kind in this package.
var GroupVersion = schema.GroupVersion{Group: "helm.cattle.io", Version: "v1"}

// AddToScheme registers this package's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &HelmChart{}, &HelmChartList{}, &HelmChartConfig{}, &HelmChartConfigList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
