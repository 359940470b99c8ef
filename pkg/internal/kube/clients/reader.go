package clients

import (
	"errors"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/desired"
)

// errNotServed is the answer for a kind that has no cache, since either API can be served without the other.
var errNotServed = errors.New("this controller has no cache of that kind")

// Reader reads the caches of the core kinds and of Fleet's kinds.
func (m *Management) Reader() desired.Reader { return cacheReader{core: m.Core, fleet: m} }

// HelmChartReader reads the caches of the core kinds and of HelmChartConfigs.
func (c *Core) HelmChartReader(configs *Kind[*helmv1.HelmChartConfig, *helmv1.HelmChartConfigList]) desired.Reader {
	return cacheReader{core: c, configs: configs}
}

type cacheReader struct {
	core    *Core
	fleet   *Management
	configs *Kind[*helmv1.HelmChartConfig, *helmv1.HelmChartConfigList]
}

func (r cacheReader) Secret(namespace, name string) (*corev1.Secret, error) {
	return r.core.Secrets.Cached(namespace, name), nil
}

func (r cacheReader) ConfigMap(namespace, name string) (*corev1.ConfigMap, error) {
	return r.core.ConfigMaps.Cached(namespace, name), nil
}

func (r cacheReader) Namespace(name string) (*corev1.Namespace, error) {
	return r.core.Namespaces.Cached("", name), nil
}

func (r cacheReader) Namespaces() ([]*corev1.Namespace, error) { return r.core.Namespaces.In(""), nil }

func (r cacheReader) Policies(namespace string) ([]*fleet.Policy, error) {
	if r.fleet == nil {
		return nil, errNotServed
	}
	return r.fleet.Policies.In(namespace), nil
}

func (r cacheReader) Restrictions(namespace string) ([]*fleet.GitRepoRestriction, error) {
	if r.fleet == nil {
		return nil, errNotServed
	}
	return r.fleet.Restrictions.In(namespace), nil
}

func (r cacheReader) Mappings(namespace string) ([]*fleet.BundleNamespaceMapping, error) {
	if r.fleet == nil {
		return nil, errNotServed
	}
	return r.fleet.Mappings.In(namespace), nil
}

func (r cacheReader) ClusterGroups(namespace string) ([]*fleet.ClusterGroup, error) {
	if r.fleet == nil {
		return nil, errNotServed
	}
	return r.fleet.Groups.In(namespace), nil
}

func (r cacheReader) Clusters(namespace string) ([]*fleet.Cluster, error) {
	if r.fleet == nil {
		return nil, errNotServed
	}
	return r.fleet.Clusters.In(namespace), nil
}

func (r cacheReader) IsKubeconfig(namespace, name string) (bool, error) {
	if r.fleet == nil {
		return false, errNotServed
	}
	return len(r.fleet.ClustersUsing(namespace, name)) > 0, nil
}

func (r cacheReader) HelmChartConfig(namespace, name string) (*helmv1.HelmChartConfig, error) {
	if r.configs == nil {
		return nil, errNotServed
	}
	return r.configs.Cached(namespace, name), nil
}
