package release

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/drover-io/drover/pkg/internal/kube/downstream"
)

// index knows which releases exist and who owns them, from a watch on the metadata of Helm's records.
type index struct {
	connection *downstream.Connection

	mu      sync.Mutex
	mirrors map[Driver]*downstream.Mirror
	entries map[Ref]*entry
	// owned and open hold the releases and the subscriptions of each owner.
	owned setsBy[Marks, Ref]
	open  setsBy[Marks, *subscription]
}

// entry is what the index has on one release. All its fields but lock are guarded by the index's mutex.
type entry struct {
	ref Ref
	// lock is held for the length of an operation. The release of this name under the other driver shares it.
	lock        chan struct{}
	locked      bool
	subscribers map[*subscription]bool
	records     map[string]recordMeta
	marks       Marks
	// events are the changes to the records that no operation has read yet.
	events []recordEvent
	// cached saves a request while nothing has changed. It is nil when the release has to be read.
	cached *summary
	// unverified is set when a removal has left the release because it has no valid signature, until its records
	// change.
	unverified bool
}

// setsBy holds a set for each key, and no empty ones.
type setsBy[K, V comparable] map[K]map[V]bool

func (s setsBy[K, V]) add(key K, value V) {
	if s[key] == nil {
		s[key] = map[V]bool{}
	}
	s[key][value] = true
}

func (s setsBy[K, V]) remove(key K, value V) {
	if delete(s[key], value); len(s[key]) == 0 {
		delete(s, key)
	}
}

func newIndex(connection *downstream.Connection) *index {
	return &index{
		connection: connection,
		mirrors:    map[Driver]*downstream.Mirror{},
		entries:    map[Ref]*entry{},
		owned:      setsBy[Marks, Ref]{},
		open:       setsBy[Marks, *subscription]{},
	}
}

func (x *index) watch(ctx context.Context, driver Driver) error {
	x.mu.Lock()
	mirror := x.mirrors[driver]
	if mirror == nil {
		query := downstream.Query{Resource: driver.resource(), Labels: "owner=helm", MetadataOnly: true}
		mirror = x.connection.Mirror(x.connection.Context(), query, &recordSink{index: x, driver: driver})
		x.mirrors[driver] = mirror
	}
	x.mu.Unlock()
	return mirror.Wait(ctx)
}

// withEntry calls do with a release's entry, under the mutex. Without create, it does nothing if there is none.
func (x *index) withEntry(ref Ref, create bool, do func(*entry)) {
	x.mu.Lock()
	defer x.mu.Unlock()
	e := x.entries[ref]
	if e == nil && create {
		e = &entry{ref: ref, lock: make(chan struct{}, 1)}
		e.subscribers, e.records = map[*subscription]bool{}, map[string]recordMeta{}
		if other := x.entries[ref.otherDriver()]; other != nil {
			e.lock = other.lock
		}
		x.entries[ref] = e
	}
	if e != nil {
		do(e)
		x.reindex(e)
	}
}

// reindex files an entry under its current owner, or drops it if nobody needs it.
func (x *index) reindex(e *entry) {
	if marks := e.owningRecord().marks; marks != e.marks {
		if other := x.entries[e.ref.otherDriver()]; other != nil {
			other.wake()
		}
		x.owned.remove(e.marks, e.ref)
		if e.marks = marks; marks.Owner != "" {
			x.owned.add(marks, e.ref)
			for subscriber := range x.open[marks] {
				if !e.subscribers[subscriber] {
					// A release that the owner never asked about claims to be its own.
					subscriber.changed()
				}
			}
		}
	}
	if len(e.subscribers) == 0 {
		e.cached, e.events = nil, nil
		if e.marks.Owner == "" {
			delete(x.entries, e.ref)
		}
	}
}

func (x *index) isOpen(marks Marks) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return len(x.open[marks]) > 0
}

func (x *index) ownedBy(marks Marks) []Ref {
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.Collect(maps.Keys(x.owned[marks]))
}

// ownerOf returns the marks and the name of a release's owner. They are empty if no Drover owns it.
func (x *index) ownerOf(ref Ref) (marks Marks, name string) {
	x.withEntry(ref, false, func(e *entry) {
		owning := e.owningRecord()
		marks, name = owning.marks, owning.ownerName
		if e.cached != nil && e.cached.latest != nil && len(e.events) == 0 {
			// The watch may not show yet what the last operation wrote.
			marks, name = e.cached.latest.marks, e.cached.latest.ownerName
		}
	})
	return marks, name
}

func (x *index) list(drivers []Driver) (found []Found) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for ref, e := range x.entries {
		if e.marks.Owner != "" && slices.Contains(drivers, ref.Driver) {
			found = append(found, Found{
				Ref: ref, Marks: e.marks, OwnerName: e.owningRecord().ownerName,
				Open: len(x.open[e.marks]) > 0, Unverified: e.unverified,
			})
		}
	}
	return found
}
