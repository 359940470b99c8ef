package release

import (
	"context"
	"maps"
	"slices"
)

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
