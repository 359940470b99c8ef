package clients

import (
	"errors"

	"github.com/rancher/wrangler/v3/pkg/generic"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired"
)

// errNotServed is the answer for a kind that has no cache, since either API can be served without the other.
var errNotServed = errors.New("this controller has no cache of that kind")

func cachedIn[T generic.RuntimeMetaObject, TList runtime.Object](kind *Kind[T, TList], namespace string) ([]T, error) {
	if kind == nil {
		return nil, errNotServed
	}
	return kind.In(namespace), nil
}

// Reader reads the caches of the core kinds and of Fleet's kinds.
func (m *Management) Reader() desired.Reader { return cacheReader{m} }

// Reader reads the caches of the core kinds alone, for a server without Fleet's API.
func (c *Core) Reader() desired.Reader { return cacheReader{&Management{Core: c}} }

type cacheReader struct{ m *Management }

func (r cacheReader) Secret(namespace, name string) (*corev1.Secret, error) {
	return r.m.Secrets.Cached(namespace, name), nil
}

func (r cacheReader) ConfigMap(namespace, name string) (*corev1.ConfigMap, error) {
	return r.m.ConfigMaps.Cached(namespace, name), nil
}

func (r cacheReader) Namespaces() ([]*corev1.Namespace, error) { return r.m.Namespaces.In(""), nil }

func (r cacheReader) Policies(namespace string) ([]*fleet.Policy, error) {
	return cachedIn(r.m.Policies, namespace)
}

func (r cacheReader) Restrictions(namespace string) ([]*fleet.GitRepoRestriction, error) {
	return cachedIn(r.m.Restrictions, namespace)
}

func (r cacheReader) Mappings(namespace string) ([]*fleet.BundleNamespaceMapping, error) {
	return cachedIn(r.m.Mappings, namespace)
}

func (r cacheReader) GitRepos(namespace string) ([]*fleet.GitRepo, error) {
	return cachedIn(r.m.GitRepos, namespace)
}

func (r cacheReader) IsKubeconfig(namespace, name string) (bool, error) {
	if r.m.Clusters == nil {
		return false, errNotServed
	}
	return len(r.m.ClustersUsing(namespace, name)) > 0, nil
}
