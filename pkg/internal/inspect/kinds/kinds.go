// Package kinds names the kinds of object that the command line reads, and ties
// each to its Go type and its path on the API server.
package kinds

import (
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
)

// Kind is one kind of object.
type Kind struct {
	schema.GroupVersionKind
	Resource   string
	Namespaced bool
	Type       reflect.Type
	shortName  string
}

// ImageScan is Fleet's kind of that name. Drover does not serve it, and reads
// one only to say so.
type ImageScan struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
}

var all = []Kind{
	define[fleet.HelmOp](fleet.GroupVersion, "helmops"),
	define[fleet.GitRepo](fleet.GroupVersion, "gitrepos"),
	define[fleet.Bundle](fleet.GroupVersion, "bundles"),
	define[fleet.BundleDeployment](fleet.GroupVersion, "bundledeployments"),
	define[fleet.BundleNamespaceMapping](fleet.GroupVersion, "bundlenamespacemappings"),
	define[fleet.Cluster](fleet.GroupVersion, "clusters"),
	define[fleet.ClusterGroup](fleet.GroupVersion, "clustergroups"),
	define[fleet.ClusterRegistration](fleet.GroupVersion, "clusterregistrations"),
	define[fleet.ClusterRegistrationToken](fleet.GroupVersion, "clusterregistrationtokens"),
	define[fleet.Content](fleet.GroupVersion, "contents").clusterScoped(),
	define[fleet.GitRepoRestriction](fleet.GroupVersion, "gitreporestrictions"),
	define[fleet.Policy](fleet.GroupVersion, "policies"),
	define[fleet.Schedule](fleet.GroupVersion, "schedules"),
	define[ImageScan](fleet.GroupVersion, "imagescans"),
	define[helmv1.HelmChart](helmv1.GroupVersion, "helmcharts").short("hc"),
	define[helmv1.HelmChartConfig](helmv1.GroupVersion, "helmchartconfigs").short("hcc"),
	define[corev1.Secret](corev1.SchemeGroupVersion, "secrets"),
	define[corev1.ConfigMap](corev1.SchemeGroupVersion, "configmaps"),
	define[corev1.Namespace](corev1.SchemeGroupVersion, "namespaces").clusterScoped(),
	define[appsv1.Deployment](appsv1.SchemeGroupVersion, "deployments"),
	define[batchv1.Job](batchv1.SchemeGroupVersion, "jobs"),
	define[coordinationv1.Lease](coordinationv1.SchemeGroupVersion, "leases"),
}

func define[T any](version schema.GroupVersion, resource string) Kind {
	typ := reflect.TypeFor[T]()
	return Kind{GroupVersionKind: version.WithKind(typ.Name()), Resource: resource, Namespaced: true, Type: typ}
}

func (k Kind) clusterScoped() Kind {
	k.Namespaced = false
	return k
}

func (k Kind) short(name string) Kind {
	k.shortName = name
	return k
}

// New returns an empty object of the kind.
func (k Kind) New() metav1.Object { return reflect.New(k.Type).Interface().(metav1.Object) }

// Served reports whether the kind belongs to one of the two APIs that Drover serves.
func (k Kind) Served() bool {
	return k.Group == fleet.GroupVersion.Group || k.Group == helmv1.GroupVersion.Group
}

// All returns every kind.
func All() []Kind { return slices.Clone(all) }

// For returns the kind of a Go type, which must be one of this package's.
func For[T any]() Kind { return ofType(reflect.TypeFor[T]()) }

// Of returns the kind of an object, which must be one of this package's.
func Of(object metav1.Object) Kind { return ofType(reflect.TypeOf(object).Elem()) }

func ofType(typ reflect.Type) Kind {
	return all[slices.IndexFunc(all, func(k Kind) bool { return k.Type == typ })]
}

// Named finds a kind as kubectl does: by kind, plural or short name, in any
// case, with or without its group.
func Named(word string) (Kind, bool) {
	word, group, _ := strings.Cut(strings.ToLower(word), ".")
	for _, k := range all {
		named := word == strings.ToLower(k.Kind) || word == k.Resource || word != "" && word == k.shortName
		if named && (group == "" || group == k.Group || group == k.Version+"."+k.Group) {
			return k, true
		}
	}
	return Kind{}, false
}

// Ref identifies an object in a report.
type Ref struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// RefOf returns the Ref of an object.
func RefOf(object metav1.Object) Ref {
	return Ref{Kind: Of(object).Kind, Namespace: object.GetNamespace(), Name: object.GetName()}
}

func (r Ref) String() string {
	if r.Namespace == "" {
		return r.Kind + " " + r.Name
	}
	return r.Kind + " " + r.Namespace + "/" + r.Name
}
