package clients

import (
	"errors"

	"github.com/rancher/wrangler/v3/pkg/generic"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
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
func (m *Management) Reader() desired.Reader { return cacheReader{m: m} }

// HelmChartReader reads the caches of the core kinds and of HelmChartConfigs.
func (c *Core) HelmChartReader(configs *Kind[*helmv1.HelmChartConfig, *helmv1.HelmChartConfigList]) desired.Reader {
	return cacheReader{m: &Management{Core: c}, configs: configs}
}

type cacheReader struct {
	m       *Management
	configs *Kind[*helmv1.HelmChartConfig, *helmv1.HelmChartConfigList]
}

func (r cacheReader) Secret(namespace, name string) (*corev1.Secret, error) {
	return r.m.Secrets.Cached(namespace, name), nil
}

func (r cacheReader) ConfigMap(namespace, name string) (*corev1.ConfigMap, error) {
	return r.m.ConfigMaps.Cached(namespace, name), nil
}

func (r cacheReader) Namespace(name string) (*corev1.Namespace, error) {
	return r.m.Namespaces.Cached("", name), nil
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

func (r cacheReader) ClusterGroups(namespace string) ([]*fleet.ClusterGroup, error) {
	return cachedIn(r.m.Groups, namespace)
}

func (r cacheReader) Clusters(namespace string) ([]*fleet.Cluster, error) {
	return cachedIn(r.m.Clusters, namespace)
}

func (r cacheReader) IsKubeconfig(namespace, name string) (bool, error) {
	if r.m.Clusters == nil {
		return false, errNotServed
	}
	return len(r.m.ClustersUsing(namespace, name)) > 0, nil
}

func (r cacheReader) HelmChartConfig(namespace, name string) (*helmv1.HelmChartConfig, error) {
	if r.configs == nil {
		return nil, errNotServed
	}
	return r.configs.Cached(namespace, name), nil
}
