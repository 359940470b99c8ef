package release

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/drover-io/drover/pkg/internal/base/metrics"
	"github.com/drover-io/drover/pkg/internal/kube/downstream"
)

// Engine runs the releases of one cluster. Work on one release is serial.
type Engine struct {
	connection *downstream.Connection
	metrics    *metrics.Metrics

	// key holds the signing key, or nil before it is read. It is empty while someone reads it.
	key chan signingKey

	mu      sync.Mutex
	mirrors map[Driver]*downstream.Mirror
	entries map[Ref]*entry
	// owned holds the releases of each owner, by the labels of their records.
	owned map[Marks]map[Ref]bool
	open  map[Marks]map[*Handle]bool
}

// entry is what the engine has on one release. But for turn, its fields are under the engine's lock.
type entry struct {
	ref Ref
	// turn is held for the length of an operation. Twins share it.
	turn    chan struct{}
	working bool
	handles map[*Handle]bool
	records map[string]watched
	marks   Marks
	news    []news
	// known spares a request while nothing has changed. It is nil when the release has to be read.
	known *summary
	// unverified is set when a removal has left the release for want of a signature, until its records change.
	unverified bool
}

// NewEngine returns an engine that works until the connection is closed.
func NewEngine(connection *downstream.Connection, m *metrics.Metrics) *Engine {
	key := make(chan signingKey, 1)
	key <- nil
	return &Engine{
		connection: connection, metrics: m, key: key,
		mirrors: map[Driver]*downstream.Mirror{},
		entries: map[Ref]*entry{},
		owned:   map[Marks]map[Ref]bool{},
		open:    map[Marks]map[*Handle]bool{},
	}
}

func (d Driver) resource() schema.GroupVersionResource {
	if d == ConfigMaps {
		return corev1.SchemeGroupVersion.WithResource("configmaps")
	}
	return corev1.SchemeGroupVersion.WithResource("secrets")
}

// Watch returns once the records of a driver are being watched.
func (e *Engine) Watch(ctx context.Context, driver Driver) error {
	e.mu.Lock()
	mirror := e.mirrors[driver]
	if mirror == nil {
		query := downstream.Query{Resource: driver.resource(), Labels: "owner=helm", MetadataOnly: true}
		mirror = e.connection.Mirror(e.connection.Context(), query, &recordSink{engine: e, driver: driver})
		e.mirrors[driver] = mirror
	}
	e.mu.Unlock()
	return mirror.Wait(ctx)
}

func (e *Engine) withEntry(ref Ref, create bool, do func(*entry)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	found := e.entries[ref]
	if found == nil && create {
		found = &entry{ref: ref, turn: make(chan struct{}, 1), handles: map[*Handle]bool{}, records: map[string]watched{}}
		if twin := e.entries[ref.twin()]; twin != nil {
			found.turn = twin.turn
		}
		e.entries[ref] = found
	}
	if found != nil {
		e.change(found, do)
	}
}

// change edits an entry, then files it under its owner, or drops it if nobody needs it.
func (e *Engine) change(found *entry, do func(*entry)) {
	do(found)
	if marks := found.holder().marks; marks != found.marks {
		if twin := e.entries[found.ref.twin()]; twin != nil {
			twin.wake()
		}
		if delete(e.owned[found.marks], found.ref); len(e.owned[found.marks]) == 0 {
			delete(e.owned, found.marks)
		}
		if found.marks = marks; marks.Owner != "" {
			if e.owned[marks] == nil {
				e.owned[marks] = map[Ref]bool{}
			}
			e.owned[marks][found.ref] = true
			for handle := range e.open[marks] {
				if !found.handles[handle] {
					// A release that the owner never asked about claims to be its own.
					handle.changed()
				}
			}
		}
	}
	if len(found.handles) == 0 {
		found.known, found.news = nil, nil
		if found.marks.Owner == "" {
			delete(e.entries, found.ref)
		}
	}
}

func (e *Engine) isOpen(marks Marks) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.open[marks]) > 0
}

func (e *Engine) ownedBy(marks Marks) []Ref {
	e.mu.Lock()
	defer e.mu.Unlock()
	var refs []Ref
	for ref := range e.owned[marks] {
		refs = append(refs, ref)
	}
	return refs
}

// MarksOf says who owns a release, as far as the watch has shown. It makes no request.
func (e *Engine) MarksOf(ref Ref) (marks Marks) {
	e.withEntry(ref, false, func(found *entry) { marks = found.marks })
	return marks
}

// Found is a release that some Drover owns.
type Found struct {
	Ref
	Marks Marks
	// OwnerName is the owner in words, if the record still says it.
	OwnerName string
	// Open reports that the owner has a handle on this engine.
	Open bool
	// Unverified reports that the release was due for removal, and was left since Drover did not sign its latest record.
	Unverified bool
}

// Releases lists the releases that any Drover owns, from the labels of their records.
func (e *Engine) Releases(ctx context.Context, drivers ...Driver) ([]Found, error) {
	for _, driver := range drivers {
		if err := e.Watch(ctx, driver); err != nil {
			return nil, err
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	var found []Found
	for ref, entry := range e.entries {
		if entry.marks.Owner != "" && slices.Contains(drivers, ref.Driver) {
			found = append(found, Found{
				Ref: ref, Marks: entry.marks, OwnerName: entry.holder().ownerName,
				Open: len(e.open[entry.marks]) > 0, Unverified: entry.unverified,
			})
		}
	}
	return found, nil
}
