package clients

import (
	"time"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/hold"
)

// Holds answers from the caches why something may not be written now.
type Holds struct{ m *Management }

// OfCluster returns what freezes and Schedules mean for a cluster.
func (h *Holds) OfCluster(cluster *fleet.Cluster, now time.Time) hold.Cluster {
	groups, schedules := h.m.Groups.In(cluster.Namespace), h.m.Schedules.In(cluster.Namespace)
	return hold.Workspace{Groups: groups, Schedules: schedules}.Of(cluster, now)
}

// FreezeOf returns the freeze of a Bundle or of its owner, or nil. The labels are the Bundle's, or a deployment's.
func (h *Holds) FreezeOf(namespace, bundle string, labels map[string]string) *fleet.Hold {
	return hold.Release{
		HelmOp:  h.m.HelmOps.Cached(namespace, labels[fleet.LabelHelmOp]),
		GitRepo: h.m.GitRepos.Cached(namespace, labels[fleet.LabelRepo]),
		Bundle:  h.m.Bundles.Cached(namespace, bundle),
	}.Freeze()
}

// Of returns a deployment's hold, which its spec may not show yet, or nil.
func (h *Holds) Of(bd *fleet.BundleDeployment) *fleet.Hold {
	cluster := h.m.ClusterOf(bd.Namespace)
	if cluster == nil {
		return nil
	}
	freeze := h.FreezeOf(bd.Labels[fleet.LabelBundleNamespace], bd.Labels[fleet.LabelBundleName], bd.Labels)
	return h.OfCluster(cluster, time.Now()).With(freeze)
}
