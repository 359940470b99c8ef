// Package v1alpha1 holds the Go types of drover.io/v1alpha1, which has the kinds that neither Fleet nor k3s has.
//
// Nothing is registered globally: call AddToScheme on a scheme of your own.
//
// +groupName=drover.io
// +kubebuilder:object:generate=true
// +kubebuilder:validation:Optional
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the group and version of every kind in this package.
var GroupVersion = schema.GroupVersion{Group: "drover.io", Version: "v1alpha1"}

// AddToScheme registers this package's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &Rotation{}, &RotationList{}, &Notifier{}, &NotifierList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
