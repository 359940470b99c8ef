package connection

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/drover-io/drover/pkg/internal/kube/downstream"
)

// LabelClusterLease marks the Leases, in kube-system, that say which installation serves a Cluster.
const LabelClusterLease = "drover.io/cluster-lease"

// WatchLease calls changed, which must not block, when the Cluster's Lease of that name may have changed.
// The connection's deployers share one watch.
func (s *Shared) WatchLease(name string, changed func()) (stop func()) {
	s.leaseSubscribers.Store(name, &changed)
	s.startLeaseWatch.Do(func() {
		s.Mirror(s.Context(), downstream.Query{
			Resource: leasesResource, Namespace: metav1.NamespaceSystem, Labels: LabelClusterLease, MetadataOnly: true,
		}, sinkFor(func(lease types.NamespacedName, _ metav1.Object) {
			if changed, found := s.leaseSubscribers.Load(lease.Name); found {
				(*changed.(*func()))()
			}
		}))
	})
	return func() { s.leaseSubscribers.CompareAndDelete(name, &changed) }
}
