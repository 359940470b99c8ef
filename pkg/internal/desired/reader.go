// Package desired works out what should exist, and where. Each arrow of the flow has a function that reads its
// inputs through a Reader, and a pure one that builds the result. The server and the command line call the same ones.
package desired

import (
	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/policy"
)

// Reader reads the management cluster: the server's caches, or the command line's view of a cluster and of files.
//
// An object that does not exist is nil, with no error. An error means that it could not be read, and must never
// be taken for its absence. Lists have no order. The objects are shared, so copy one before changing it.
type Reader interface {
	Secret(namespace, name string) (*corev1.Secret, error)
	ConfigMap(namespace, name string) (*corev1.ConfigMap, error)
	Namespaces() ([]*corev1.Namespace, error)

	Policies(namespace string) ([]*fleet.Policy, error)
	Restrictions(namespace string) ([]*fleet.GitRepoRestriction, error)
	Mappings(namespace string) ([]*fleet.BundleNamespaceMapping, error)
	GitRepos(namespace string) ([]*fleet.GitRepo, error)
	// IsKubeconfig reports whether a Cluster, in any namespace, names the Secret as its kubeconfig.
	IsKubeconfig(namespace, name string) (bool, error)
}

// ReadRules returns the sum of a namespace's Policies and GitRepoRestrictions.
func ReadRules(r Reader, namespace string) (policy.Rules, error) {
	policies, err := r.Policies(namespace)
	if err != nil {
		return policy.Rules{}, err
	}
	restrictions, err := r.Restrictions(namespace)
	return policy.Combine(policies, restrictions), err
}
