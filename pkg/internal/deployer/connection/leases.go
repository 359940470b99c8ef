package connection

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/drover-io/drover/pkg/internal/kube/downstream"
	"github.com/drover-io/drover/pkg/internal/kube/heartbeat"
)

var leasesResource = coordinationv1.SchemeGroupVersion.WithResource("leases")

// heldLeases tracks which of some Leases are held. It calls changed when one is taken, released or runs out.
type heldLeases struct {
	changed func()

	mu     sync.Mutex
	expiry map[types.NamespacedName]time.Time
	timer  *time.Timer
}

func newHeldLeases(changed func()) *heldLeases {
	return &heldLeases{changed: changed, expiry: map[types.NamespacedName]time.Time{}}
}

// names returns the Leases that are held.
func (l *heldLeases) names() (names []types.NamespacedName) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for name, expiry := range l.expiry {
		if time.Now().Before(expiry) {
			names = append(names, name)
		}
	}
	return names
}

// set takes in a Lease from a mirror, or nil for one that is gone.
func (l *heldLeases) set(name types.NamespacedName, obj metav1.Object) {
	var lease coordinationv1.Lease
	if obj != nil &&
		runtime.DefaultUnstructuredConverter.FromUnstructured(obj.(*unstructured.Unstructured).Object, &lease) != nil {
		return
	}
	l.update(func() { l.expiry[name] = heartbeat.HeldUntil(&lease) })
}

// update makes an edit, drops the Leases that have run out, and runs again when the next one does.
func (l *heldLeases) update(edit func()) {
	l.mu.Lock()
	before := maps.Clone(l.expiry)
	edit()
	maps.DeleteFunc(l.expiry, func(_ types.NamespacedName, expiry time.Time) bool { return !time.Now().Before(expiry) })
	if l.timer != nil {
		l.timer.Stop()
	}
	if len(l.expiry) > 0 {
		first := slices.MinFunc(slices.Collect(maps.Values(l.expiry)), time.Time.Compare)
		l.timer = time.AfterFunc(time.Until(first), func() { l.update(func() {}) })
	}
	sameNames := maps.EqualFunc(before, l.expiry, func(_, _ time.Time) bool { return true })
	l.mu.Unlock()
	if !sameNames {
		l.changed()
	}
}

// funcSink is a downstream.Sink that passes each object to set, and nil for one that is gone.
type funcSink struct {
	set func(types.NamespacedName, metav1.Object)
	// known holds the objects that exist. Those that the list under way has not shown yet are false.
	known map[types.NamespacedName]bool
}

func sinkFor(set func(types.NamespacedName, metav1.Object)) *funcSink {
	return &funcSink{set: set, known: map[types.NamespacedName]bool{}}
}

func (s *funcSink) BeginList() {
	for name := range s.known {
		s.known[name] = false
	}
}

func (s *funcSink) Put(obj metav1.Object) {
	name := types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetName()}
	s.known[name] = true
	s.set(name, obj)
}

func (s *funcSink) EndList(uint64) {
	for name, listed := range s.known {
		if !listed {
			s.Delete(&metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name})
		}
	}
}

func (s *funcSink) Delete(obj metav1.Object) {
	name := types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetName()}
	delete(s.known, name)
	s.set(name, nil)
}

// FleetLeases tells, by their Leases, whether Fleet's controllers or agent still run on a cluster.
type FleetLeases struct {
	mirror *downstream.Mirror
	held   *heldLeases
}

func watchFleetLeases(connection *downstream.Connection, changed func()) *FleetLeases {
	held := newHeldLeases(changed)
	// These two namespaces and the agents have nearly all of a cluster's heartbeats.
	query := downstream.Query{
		Resource: leasesResource,
		Fields: "metadata.namespace!=kube-node-lease,metadata.namespace!=kube-system," +
			"metadata.name!=" + heartbeat.AgentLease,
	}
	mirror := connection.Mirror(connection.Context(), query, sinkFor(func(name types.NamespacedName, obj metav1.Object) {
		if strings.HasPrefix(name.Name, "fleet-") {
			held.set(name, obj)
		}
	}))
	return &FleetLeases{mirror: mirror, held: held}
}

// Wait returns once the Leases are known or may not be read, or with the reason why they are not known.
func (l *FleetLeases) Wait(ctx context.Context) error { return waitIfAllowed(ctx, l.mirror) }

// waitIfAllowed takes what may not be read for empty: there is no way to tell, and no reason to stop for good.
func waitIfAllowed(ctx context.Context, mirror *downstream.Mirror) error {
	if err := mirror.Wait(ctx); !apierrors.IsForbidden(err) {
		return err
	}
	return nil
}

// IsFleetNamespace reports whether a namespace is one of those that Fleet is installed in.
func IsFleetNamespace(namespace string) bool {
	return namespace == "fleet-system" || strings.HasPrefix(namespace, "cattle-fleet-")
}

// Active says which Lease shows that Fleet still runs, and is empty if none does.
// Only Fleet's own namespaces and the given one count, so that no tenant can hold a cluster up.
func (l *FleetLeases) Active(namespace string) string {
	var names []string
	for _, name := range l.held.names() {
		if name.Namespace == namespace || IsFleetNamespace(name.Namespace) {
			names = append(names, name.String())
		}
	}
	if len(names) == 0 {
		return ""
	}
	return fmt.Sprintf("Fleet is still running: its Lease %s is fresh. "+
		"Drover holds off until Fleet's controllers and agent are stopped", slices.Min(names))
}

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
