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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/drover-io/drover/pkg/internal/kube/downstream"
)

// usualDuration stands in for a Lease that does not say how long it lasts.
const usualDuration = 30

// FleetLeaseExpiry returns when a Lease of Fleet's runs out, and false if the Lease is not Fleet's or is not held.
func FleetLeaseExpiry(lease *coordinationv1.Lease) (time.Time, bool) {
	expiry := heldUntil(lease)
	if !strings.HasPrefix(lease.Name, "fleet-") || expiry.IsZero() {
		return time.Time{}, false
	}
	return expiry, true
}

// FleetLeases follows Fleet's Leases on one cluster.
type FleetLeases struct {
	mirror  *downstream.Mirror
	changed func()

	mu           sync.Mutex
	held, listed map[types.NamespacedName]time.Time
	timer        *time.Timer
}

// watchFleetLeases follows the Leases until the connection closes. It calls changed when one is taken, released or runs out.
func watchFleetLeases(connection *downstream.Connection, changed func()) *FleetLeases {
	l := &FleetLeases{changed: changed, held: map[types.NamespacedName]time.Time{}}
	l.mirror = connection.Mirror(connection.Context(), downstream.Query{
		Resource: coordinationv1.SchemeGroupVersion.WithResource("leases"),
		// These two namespaces hold nearly all of a cluster's heartbeats.
		Fields: "metadata.namespace!=kube-node-lease,metadata.namespace!=kube-system",
	}, l)
	return l
}

// Wait returns once the Leases are known, or with the reason why they are not.
func (l *FleetLeases) Wait(ctx context.Context) error { return l.mirror.Wait(ctx) }

// Active says which Lease shows that Fleet still runs, and is empty if none does. Only
// Fleet's own namespaces and the given one count, so that no tenant can hold a cluster up.
func (l *FleetLeases) Active(namespace string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	var names []string
	for name, expiry := range l.held {
		if time.Now().Before(expiry) && (name.Namespace == namespace || strings.HasPrefix(name.Namespace, "cattle-fleet-") || name.Namespace == "fleet-system") {
			names = append(names, name.String())
		}
	}
	if len(names) == 0 {
		return ""
	}
	return fmt.Sprintf("Fleet is still running: its Lease %s is fresh. Drover holds off until Fleet's controllers and agent are stopped", slices.Min(names))
}

// BeginList implements downstream.Sink.
func (l *FleetLeases) BeginList() { l.listed = map[types.NamespacedName]time.Time{} }

// Put implements downstream.Sink.
func (l *FleetLeases) Put(obj metav1.Object) {
	if !strings.HasPrefix(obj.GetName(), "fleet-") {
		return
	}
	var lease coordinationv1.Lease
	if runtime.DefaultUnstructuredConverter.FromUnstructured(obj.(*unstructured.Unstructured).Object, &lease) != nil {
		return
	}
	name := types.NamespacedName{Namespace: lease.Namespace, Name: lease.Name}
	expiry, _ := FleetLeaseExpiry(&lease)
	if l.listed != nil {
		l.listed[name] = expiry
		return
	}
	l.update(func() { l.held[name] = expiry })
}

// EndList implements downstream.Sink.
func (l *FleetLeases) EndList(uint64) {
	l.update(func() { l.held, l.listed = l.listed, nil })
}

// Delete implements downstream.Sink.
func (l *FleetLeases) Delete(obj metav1.Object) {
	l.update(func() { delete(l.held, types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetName()}) })
}

func (l *FleetLeases) update(edit func()) {
	l.mu.Lock()
	before := len(l.held)
	edit()
	maps.DeleteFunc(l.held, func(_ types.NamespacedName, expiry time.Time) bool { return !time.Now().Before(expiry) })
	if l.timer != nil {
		l.timer.Stop()
	}
	after := len(l.held)
	if after > 0 {
		first := slices.MinFunc(slices.Collect(maps.Values(l.held)), time.Time.Compare)
		l.timer = time.AfterFunc(time.Until(first), func() { l.update(func() {}) })
	}
	l.mu.Unlock()
	if before != after {
		l.changed()
	}
}
