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

// subscription is one owner's interest in the index: the releases that it has asked about, and whom to notify.
type subscription struct {
	index   *index
	marks   Marks
	changed func()
	// declared has a key for each release that is followed. The value is true if the owner itself has named the
	// release. Any other that has the owner's labels must prove by a signature that it is the owner's.
	declared map[Ref]bool
}

func (x *index) subscribe(marks Marks, changed func()) *subscription {
	x.mu.Lock()
	defer x.mu.Unlock()
	s := &subscription{index: x, marks: marks, changed: changed, declared: map[Ref]bool{}}
	x.open.add(marks, s)
	return s
}

func (s *subscription) close() {
	for ref := range s.declared {
		s.unfollow(ref)
	}
	s.index.mu.Lock()
	defer s.index.mu.Unlock()
	s.index.open.remove(s.marks, s)
}

func (s *subscription) declare(ref Ref) { s.declared[ref] = true }

func (s *subscription) unfollow(ref Ref) {
	delete(s.declared, ref)
	s.index.withEntry(ref, false, func(e *entry) { delete(e.subscribers, s) })
}

// others lists the releases besides current that may be the owner's.
func (s *subscription) others(current Ref) []Ref {
	refs := slices.AppendSeq(s.index.ownedBy(s.marks), maps.Keys(s.declared))
	slices.SortFunc(refs, Ref.compare)
	return slices.DeleteFunc(slices.Compact(refs), func(ref Ref) bool { return ref == current })
}

// lockedFunc works on a release under its lock. It gets the cached summary, or nil if the release has to be read.
// It returns the summary to cache, or nil, and whether it may have written a record.
type lockedFunc func(cached *summary) (_ *summary, wrote bool, _ error)

// withLock follows a release, and runs do while no other operation works on it.
func (s *subscription) withLock(ctx context.Context, ref Ref, do lockedFunc) (err error) {
	if err := s.index.watch(ctx, ref.Driver); err != nil {
		return err
	}
	if !s.declared[ref] {
		s.declared[ref] = false
	}
	var lock chan struct{}
	s.index.withEntry(ref, true, func(e *entry) { e.subscribers[s], lock = true, e.lock })
	select {
	case lock <- struct{}{}:
		defer func() { <-lock }()
	case <-ctx.Done():
		return ctx.Err()
	}

	var before, after *summary
	var wrote bool
	s.index.withEntry(ref, true, func(e *entry) {
		if len(e.events) == 0 {
			before = e.cached
		}
		e.cached, e.events, e.locked = nil, nil, true
	})
	if before != nil && before.hasKindServedAgain(s.index.connection) {
		before = nil
	}
	defer s.index.withEntry(ref, true, func(e *entry) {
		if e.cached, e.locked = after, false; after != nil {
			if e.events = slices.DeleteFunc(e.events, after.accountsFor); len(e.events) > 0 {
				e.wake()
			}
		}
		// Other owners that want this release learn of Drover's own writes here, since their events are dropped.
		for other := range e.subscribers {
			if other != s && wrote {
				other.changed()
			}
		}
	})
	after, wrote, err = do(before)
	return err
}
