package live

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/release/helmchart"
)

type Kind struct {
	schema.GroupVersionKind
	Resource   string
	Namespaced bool
	Type       reflect.Type
}

// ImageScan is Fleet's kind of that name. Drover does not serve it, and reads
// one only to say so.
type ImageScan struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
}

var allKinds = []Kind{
	defineKind[fleet.HelmOp](fleet.GroupVersion, "helmops"),
	defineKind[fleet.GitRepo](fleet.GroupVersion, "gitrepos"),
	defineKind[fleet.Bundle](fleet.GroupVersion, "bundles"),
	defineKind[fleet.BundleDeployment](fleet.GroupVersion, "bundledeployments"),
	defineKind[fleet.BundleNamespaceMapping](fleet.GroupVersion, "bundlenamespacemappings"),
	defineKind[fleet.Cluster](fleet.GroupVersion, "clusters"),
	defineKind[fleet.ClusterGroup](fleet.GroupVersion, "clustergroups"),
	defineKind[fleet.ClusterRegistration](fleet.GroupVersion, "clusterregistrations"),
	defineKind[fleet.ClusterRegistrationToken](fleet.GroupVersion, "clusterregistrationtokens"),
	defineKind[fleet.Content](fleet.GroupVersion, "contents").clusterScoped(),
	defineKind[fleet.GitRepoRestriction](fleet.GroupVersion, "gitreporestrictions"),
	defineKind[fleet.Policy](fleet.GroupVersion, "policies"),
	defineKind[fleet.Schedule](fleet.GroupVersion, "schedules"),
	defineKind[ImageScan](fleet.GroupVersion, "imagescans"),
	defineKind[drover.Notifier](drover.GroupVersion, "notifiers"),
	defineKind[drover.Rotation](drover.GroupVersion, "rotations"),
	defineKind[helmv1.HelmChart](helmv1.GroupVersion, "helmcharts"),
	defineKind[helmv1.HelmChartConfig](helmv1.GroupVersion, "helmchartconfigs"),
	defineKind[corev1.Secret](corev1.SchemeGroupVersion, "secrets"),
	defineKind[corev1.ConfigMap](corev1.SchemeGroupVersion, "configmaps"),
	defineKind[corev1.Event](corev1.SchemeGroupVersion, "events"),
	defineKind[corev1.Namespace](corev1.SchemeGroupVersion, "namespaces").clusterScoped(),
	defineKind[appsv1.Deployment](appsv1.SchemeGroupVersion, "deployments"),
	defineKind[batchv1.Job](batchv1.SchemeGroupVersion, "jobs"),
	defineKind[coordinationv1.Lease](coordinationv1.SchemeGroupVersion, "leases"),
}

var shortNames = map[string]string{"hc": "helmcharts", "hcc": "helmchartconfigs"}

func defineKind[T any](version schema.GroupVersion, resource string) Kind {
	typ := reflect.TypeFor[T]()
	return Kind{GroupVersionKind: version.WithKind(typ.Name()), Resource: resource, Namespaced: true, Type: typ}
}

func (k Kind) clusterScoped() Kind {
	k.Namespaced = false
	return k
}

func (k Kind) New() metav1.Object { return reflect.New(k.Type).Interface().(metav1.Object) }

// Served reports whether the kind belongs to one of the APIs that Drover serves.
func (k Kind) Served() bool {
	groups := []string{fleet.GroupVersion.Group, helmv1.GroupVersion.Group, drover.GroupVersion.Group}
	return slices.Contains(groups, k.Group)
}

func Kinds() []Kind { return slices.Clone(allKinds) }

// KindFor returns the kind of a Go type, which must be one of allKinds.
func KindFor[T any]() Kind { return kindOfType(reflect.TypeFor[T]()) }

// KindOf returns the kind of an object, which must be one of allKinds.
func KindOf(object metav1.Object) Kind { return kindOfType(reflect.TypeOf(object).Elem()) }

func kindOfType(typ reflect.Type) Kind {
	return allKinds[slices.IndexFunc(allKinds, func(k Kind) bool { return k.Type == typ })]
}

// RecordKind is the kind in which Helm keeps a HelmChart's revisions.
func RecordKind(chart *helmv1.HelmChart) Kind {
	if helmchart.Driver(chart) == "configmap" {
		return KindFor[corev1.ConfigMap]()
	}
	return KindFor[corev1.Secret]()
}

// KindNamed finds a kind as kubectl does: by kind, plural or short name, in any
// case, with or without its group.
func KindNamed(word string) (Kind, bool) {
	word, group, _ := strings.Cut(strings.ToLower(word), ".")
	word = cmp.Or(shortNames[word], word)
	for _, k := range allKinds {
		named := word == strings.ToLower(k.Kind) || word == k.Resource
		if named && (group == "" || group == k.Group || group == k.Version+"."+k.Group) {
			return k, true
		}
	}
	return Kind{}, false
}

type Ref struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

func RefOf(object metav1.Object) Ref {
	return Ref{Kind: KindOf(object).Kind, Namespace: object.GetNamespace(), Name: object.GetName()}
}

func (r Ref) String() string {
	if r.Namespace == "" {
		return r.Kind + " " + r.Name
	}
	return r.Kind + " " + r.Namespace + "/" + r.Name
}

// Compare orders Refs as their text is ordered.
func (r Ref) Compare(other Ref) int { return strings.Compare(r.String(), other.String()) }
