package clients

import (
	"context"
	"errors"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/metrics"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

// OwnerSums keeps the status.Sums of each HelmOp and GitRepo. A watch only notes which deployments have changed,
// and they are read from the cache when the sums are next asked for.
type OwnerSums struct {
	m  *Management
	mu sync.Mutex
	// byBundle has the same entry for all Bundles of one owner.
	byBundle map[ownedBundle]*ownerSum
}

// ownedBundle is a Bundle, with the label by which it belongs to its owner.
type ownedBundle struct{ label, namespace, name string }

var ownerLabels = []string{fleet.LabelHelmOp, fleet.LabelRepo}

type ownerSum struct {
	bundles []ownedBundle
	// sums belongs to the owner's reconcile, and changed is guarded by the lock.
	sums    *status.Sums
	changed sets.Set[types.NamespacedName]
}

// Watch has to be called once before Of.
func (s *OwnerSums) Watch(ctx context.Context) error {
	return errors.Join(
		s.m.Deployments.Observe(ctx, func(old, now *fleet.BundleDeployment) { s.noteChange(old, now) }),
		s.m.Clusters.Observe(ctx, func(old, now *fleet.Cluster) {
			if c := Either(old, now); old == nil || now == nil ||
				(old.Unreachable() == "") != (now.Unreachable() == "") {
				s.noteChange(s.m.Deployments.In(naming.ClusterNamespace(c.Namespace, c.Name))...)
			}
		}),
		s.m.Bundles.Observe(ctx, func(old, now *fleet.Bundle) {
			if now == nil {
				s.mu.Lock()
				defer s.mu.Unlock()
				for _, label := range ownerLabels {
					delete(s.byBundle, ownedBundle{label, old.Namespace, old.Name})
				}
			}
		}),
	)
}

func bundleOf(label string, bd *fleet.BundleDeployment) ownedBundle {
	return ownedBundle{label, bd.Labels[fleet.LabelBundleNamespace], bd.Labels[fleet.LabelBundleName]}
}

func (s *OwnerSums) noteChange(deployments ...*fleet.BundleDeployment) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, bd := range deployments {
		for _, label := range ownerLabels {
			if bd != nil && s.byBundle[bundleOf(label, bd)] != nil {
				s.byBundle[bundleOf(label, bd)].changed.Insert(cache.MetaObjectToName(bd).AsNamespacedName())
			}
		}
	}
}

// Of returns the sums of the deployments of an owner's Bundles, which have the label fleet.LabelHelmOp or
// fleet.LabelRepo and are in a fixed order. Only that owner's reconcile may call it, and use the result.
func (s *OwnerSums) Of(label string, bundles ...*fleet.Bundle) *status.Sums {
	keys := make([]ownedBundle, len(bundles))
	for i, b := range bundles {
		keys[i] = ownedBundle{label, b.Namespace, b.Name}
	}
	sum, changed := s.take(keys)
	if sum.sums == nil {
		var deployments []*fleet.BundleDeployment
		for _, b := range bundles {
			deployments = append(deployments, s.m.DeploymentsOf(b.Namespace, b.Name)...)
		}
		s.m.Metrics.DeploymentSteps(metrics.StepSum, len(deployments))
		sum.sums = status.NewSums(deployments, s.m.Clusters.Cached)
	}
	s.m.Metrics.DeploymentSteps(metrics.StepSum, len(changed))
	for key := range changed {
		bd := s.m.Deployments.Cached(key.Namespace, key.Name)
		if bd != nil && (!IsInItsClusterNamespace(bd) || !slices.Contains(keys, bundleOf(label, bd))) {
			bd = nil
		}
		sum.sums.Set(key, bd, s.m.ClusterOf(key.Namespace))
	}
	return sum.sums
}

// take returns the entry of exactly these Bundles, which is new if they have had none, and what has changed since.
func (s *OwnerSums) take(bundles []ownedBundle) (sum *ownerSum, changed sets.Set[types.NamespacedName]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(bundles) > 0 {
		sum = s.byBundle[bundles[0]]
	}
	hasAnother := func(b ownedBundle) bool { return s.byBundle[b] != sum }
	if sum == nil || !slices.Equal(sum.bundles, bundles) || slices.ContainsFunc(bundles, hasAnother) {
		sum = &ownerSum{bundles: bundles}
		for _, b := range bundles {
			// For a Bundle that has left the cache, no event would remove the entry.
			if s.m.Bundles.Cached(b.namespace, b.name) != nil {
				s.byBundle[b] = sum
			}
		}
	}
	changed, sum.changed = sum.changed, sets.New[types.NamespacedName]()
	return sum, changed
}

// IsInItsClusterNamespace reports whether a deployment is where its labels say. Whoever can write a BundleDeployment
// somewhere else must not pass it off as a cluster's.
func IsInItsClusterNamespace(bd *fleet.BundleDeployment) bool {
	return bd.Namespace == naming.ClusterNamespace(bd.Labels[fleet.LabelClusterNamespace],
		bd.Labels[fleet.LabelCluster])
}
