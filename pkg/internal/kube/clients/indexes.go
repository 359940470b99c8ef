package clients

import (
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
)

const (
	indexByBundle           = "drover.io/by-bundle"
	indexBySource           = "drover.io/by-source"
	indexByOwner            = "drover.io/by-owner"
	indexByClusterNamespace = "drover.io/by-cluster-namespace"
	indexByKubeconfig       = "drover.io/by-kubeconfig"
)

func (m *Management) addIndexes() {
	m.Deployments.Cache().AddIndexer(indexByBundle, func(bd *fleet.BundleDeployment) ([]string, error) {
		if !IsInItsClusterNamespace(bd) {
			return nil, nil
		}
		return []string{bd.Labels[fleet.LabelBundleNamespace] + "/" + bd.Labels[fleet.LabelBundleName]}, nil
	})
	m.Deployments.Cache().AddIndexer(indexBySource, func(bd *fleet.BundleDeployment) (keys []string, _ error) {
		for _, use := range desired.CopyUses(bd) {
			keys = append(keys, sourceKey(use.Source.Kind, use.Source.Namespace, use.Source.Name))
		}
		return keys, nil
	})
	m.Bundles.Cache().AddIndexer(indexByOwner, func(bundle *fleet.Bundle) (keys []string, _ error) {
		for _, label := range ownerLabels {
			if owner := bundle.Labels[label]; owner != "" {
				keys = append(keys, label+"/"+bundle.Namespace+"/"+owner)
			}
		}
		return keys, nil
	})
	m.Clusters.Cache().AddIndexer(indexByClusterNamespace, func(cluster *fleet.Cluster) ([]string, error) {
		return []string{naming.ClusterNamespace(cluster.Namespace, cluster.Name)}, nil
	})
	m.Clusters.Cache().AddIndexer(indexByKubeconfig, func(cluster *fleet.Cluster) ([]string, error) {
		if secret := KubeconfigOf(cluster); secret.Name != "" {
			return []string{secret.String()}, nil
		}
		return nil, nil
	})
}

func sourceKey(kind, namespace, name string) string {
	return strings.ToLower(kind) + "/" + namespace + "/" + name
}

// DeploymentsOf returns a Bundle's deployments by their labels, also those that Fleet wrote.
func (m *Management) DeploymentsOf(namespace, bundle string) []*fleet.BundleDeployment {
	return m.Deployments.Indexed(indexByBundle, namespace+"/"+bundle)
}

// DeploymentsCopying returns the deployments that list a source, or still hold a copy of it.
func (m *Management) DeploymentsCopying(kind, namespace, name string) []*fleet.BundleDeployment {
	return m.Deployments.Indexed(indexBySource, sourceKey(kind, namespace, name))
}

// BundlesOf returns the Bundles whose label, fleet.LabelHelmOp or fleet.LabelRepo, names owner.
func (m *Management) BundlesOf(label, namespace, owner string) []*fleet.Bundle {
	return m.Bundles.Indexed(indexByOwner, label+"/"+namespace+"/"+owner)
}

// ClusterOf returns the Cluster that a cluster namespace is for, or nil.
func (m *Management) ClusterOf(clusterNamespace string) *fleet.Cluster {
	for _, cluster := range m.Clusters.Indexed(indexByClusterNamespace, clusterNamespace) {
		return cluster
	}
	return nil
}

// ClustersUsing returns the Clusters whose kubeconfig is in the given Secret.
func (m *Management) ClustersUsing(namespace, secret string) []*fleet.Cluster {
	return m.Clusters.Indexed(indexByKubeconfig, namespace+"/"+secret)
}
