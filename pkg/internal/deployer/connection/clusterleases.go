package connection

import (
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/pkg/internal/kube/downstream"
)

// LabelClusterLease marks the Leases, in kube-system, that say which installation serves a Cluster.
const LabelClusterLease = "drover.io/cluster-lease"

// clusterLeases shares one watch on those Leases between the connection's deployers.
type clusterLeases struct {
	start     sync.Once
	listeners sync.Map
}

// WatchLease calls changed, which must not block, when the Cluster's Lease of that name may have changed.
func (s *Shared) WatchLease(name string, changed func()) (stop func()) {
	l := &s.clusterLeases
	l.listeners.Store(name, &changed)
	l.start.Do(func() {
		s.Mirror(s.Context(), downstream.Query{
			Resource:  leasesResource,
			Namespace: metav1.NamespaceSystem, Labels: LabelClusterLease, MetadataOnly: true,
		}, l)
	})
	return func() { l.listeners.CompareAndDelete(name, &changed) }
}

func (l *clusterLeases) BeginList()               {}
func (l *clusterLeases) EndList(uint64)           {}
func (l *clusterLeases) Delete(obj metav1.Object) { l.Put(obj) }

func (l *clusterLeases) Put(obj metav1.Object) {
	if listener, found := l.listeners.Load(obj.GetName()); found {
		(*listener.(*func()))()
	}
}
