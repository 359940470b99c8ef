package live

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// Reader returns the View as the builders read it.
func (v *View) Reader() desired.Reader { return reader{v} }

type reader struct{ view *View }

func (r reader) Secret(namespace, name string) (*corev1.Secret, error) {
	return Get[corev1.Secret](r.view, namespace, name)
}

func (r reader) ConfigMap(namespace, name string) (*corev1.ConfigMap, error) {
	return Get[corev1.ConfigMap](r.view, namespace, name)
}

func (r reader) Namespaces() ([]*corev1.Namespace, error) { return List[corev1.Namespace](r.view, "") }

func (r reader) Policies(namespace string) ([]*fleet.Policy, error) {
	return List[fleet.Policy](r.view, namespace)
}

func (r reader) Restrictions(namespace string) ([]*fleet.GitRepoRestriction, error) {
	return List[fleet.GitRepoRestriction](r.view, namespace)
}

func (r reader) Mappings(namespace string) ([]*fleet.BundleNamespaceMapping, error) {
	return List[fleet.BundleNamespaceMapping](r.view, namespace)
}

// GitRepos are none for a user who may not list them. The server still refuses to copy their keys.
func (r reader) GitRepos(namespace string) ([]*fleet.GitRepo, error) {
	return ListIfAllowed[fleet.GitRepo](r.view, namespace)
}

// IsKubeconfig looks at the Clusters that the user may list. The server, which sees all, still refuses the rest.
func (r reader) IsKubeconfig(namespace, name string) (bool, error) {
	clusters, err := List[fleet.Cluster](r.view, "")
	if apierrors.IsForbidden(err) {
		clusters, err = ListIfAllowed[fleet.Cluster](r.view, namespace)
	}
	secret := cache.NewObjectName(namespace, name)
	return slices.ContainsFunc(clusters, func(c *fleet.Cluster) bool { return clients.KubeconfigOf(c) == secret }), err
}
