package clients

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/hold"
)

// HoldOfCluster returns what freezes and Schedules mean for a cluster.
func (m *Management) HoldOfCluster(cluster *fleet.Cluster, now time.Time) hold.Cluster {
	groups, schedules := m.Groups.In(cluster.Namespace), m.Schedules.In(cluster.Namespace)
	return hold.Workspace{Groups: groups, Schedules: schedules}.Of(cluster, now)
}

// HoldOf returns a deployment's hold, which its spec may not show yet, or nil.
func (m *Management) HoldOf(bd *fleet.BundleDeployment) *fleet.Hold {
	cluster := m.ClusterOf(bd.Namespace)
	if cluster == nil {
		return nil
	}
	return m.HoldOfCluster(cluster, time.Now()).With(m.ReleaseOf(bd).Freeze())
}

// ReleaseOf returns the cached objects that declare a Bundle or a BundleDeployment, as its labels name them.
func (m *Management) ReleaseOf(obj metav1.Object) hold.Release {
	namespace, bundle, labels := obj.GetNamespace(), obj.GetName(), obj.GetLabels()
	if _, isDeployment := obj.(*fleet.BundleDeployment); isDeployment {
		namespace, bundle = labels[fleet.LabelBundleNamespace], labels[fleet.LabelBundleName]
	}
	return hold.Release{
		HelmOp:  m.HelmOps.Cached(namespace, labels[fleet.LabelHelmOp]),
		GitRepo: m.GitRepos.Cached(namespace, labels[fleet.LabelRepo]),
		Bundle:  m.Bundles.Cached(namespace, bundle),
	}
}
