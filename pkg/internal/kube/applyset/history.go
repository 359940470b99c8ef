package applyset

import (
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// A member that differs again after each write would be written in a loop, since each write brings an event.
const (
	// stableAfter is how long a write has to last for a later change to count as a new one.
	stableAfter = 5 * time.Second
	// freeRewrites is how often in a row a member is written again before rewriteBackoff applies.
	freeRewrites = 10
	// forgetWritesAfter bounds the memory of writes.
	forgetWritesAfter = 2 * time.Minute
)

var rewriteBackoff = fault.Backoff{First: 2 * time.Second, Max: 30 * time.Second}

// AlteredError reports a member that does not stay as it is written. It is written again after a growing pause.
type AlteredError struct {
	Key Key
	// byAdmission says that the API server's answer to the write differed already.
	byAdmission bool
}

func (e *AlteredError) Error() string {
	if e.byAdmission {
		return fmt.Sprintf("%s is changed on every write by a mutating webhook or admission policy, "+
			"so it differs from what is declared: exempt objects with the label %s from that mutation", e.Key, LabelSet)
	}
	return fmt.Sprintf("%s is changed or deleted right after every write, so it is rewritten only now and then: "+
		"stop the controller that does so, which its managedFields name", e.Key)
}

// lastWrite is what is remembered of the writes of one declaration.
type lastWrite struct {
	at       time.Time
	declared digest
	// deviation is how the stored object differed from the declared one, and is zero if it did not.
	deviation digest
	// accepted says that two writes gave the same deviation. No write can do better, so that counts as in sync.
	accepted bool
	// inexact says that the data of an Exact member deviated. That is reported even once it is accepted.
	inexact bool
	// undone says that the write did not last, and rewrites counts the writes in a row that followed such a one.
	undone   bool
	rewrites int
}

// failure returns the error of a member that is written too often, and when it may be written next.
func (w lastWrite) failure(key Key) (due time.Time, err error) {
	if w.accepted && w.inexact {
		return w.at, &AlteredError{Key: key, byAdmission: true}
	}
	byAdmission, excess := w.deviation != digest{} && !w.accepted, w.rewrites-freeRewrites
	if byAdmission {
		excess = w.rewrites - 1
	}
	if excess < 0 {
		return w.at, nil
	}
	due = w.at.Add(rewriteBackoff.Delay(excess))
	return due, fault.After(&AlteredError{Key: key, byAdmission: byAdmission}, max(time.Until(due), time.Second))
}

// history remembers a client's recent writes, to slow down write loops and to finish interrupted recreations.
type history struct {
	// isCached reports whether an object is in its kind's cache.
	isCached func(Key) bool

	mu     sync.Mutex
	writes map[Key]lastWrite
	// expired is when old writes were last dropped.
	expired time.Time
	// replaced holds the metadata of members that were deleted to be recreated, until they are.
	replaced map[Key]Object
}

func (h *history) last(key Key) lastWrite {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.writes[key]
}

// stillAltered returns the error of a member that needs no write only because it has
// just been written once more, or because no write can do better.
func (h *history) stillAltered(key Key) error {
	last := h.last(key)
	if _, err := last.failure(key); time.Since(last.at) < stableAfter || last.accepted && last.inexact {
		return err
	}
	return nil
}

// allowWrite is called for a member that needs a write, and fails while that has to wait.
func (h *history) allowWrite(key Key, declared digest) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	last := h.writes[key]
	if last.at.IsZero() || !last.undone && time.Since(last.at) >= stableAfter || last.declared != declared {
		return nil
	}
	last.undone = true
	h.writes[key] = last
	if due, err := last.failure(key); time.Now().Before(due) {
		return err
	}
	return nil
}

// recordWrite remembers a write, and fails if it is one of too many.
func (h *history) recordWrite(key Key, member Member, written Object, deviation digest) error {
	next := lastWrite{at: time.Now(), declared: declarationDigest(member), deviation: deviation}
	var immutable bool
	if member.Exact {
		next.inexact, immutable = !sameData(written, member.Object), isImmutable(written)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if last := h.writes[key]; last.declared == next.declared {
		// Further writes find out when the mutation has ended, unless each would be a recreation.
		next.accepted = deviation != digest{} && deviation == last.deviation && (!next.inexact || immutable)
		if last.undone {
			next.rewrites = last.rewrites + 1
		}
	}
	next.undone = deviation != digest{} && !next.accepted
	h.writes[key] = next
	if time.Since(h.expired) > forgetWritesAfter {
		h.expired = next.at
		maps.DeleteFunc(h.writes, func(key Key, w lastWrite) bool {
			return time.Since(w.at) > forgetWritesAfter && (!w.accepted || !h.isCached(key))
		})
	}
	_, err := next.failure(key)
	return err
}

// recordReplaced remembers what the replacement of a deleted member inherits,
// since a finalizer or a quota may delay its creation.
func (h *history) recordReplaced(key Key, inherited Object) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.replaced[key] = inherited
}

// inherited returns what recordReplaced was given, or nil.
func (h *history) inherited(key Key) Object {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.replaced[key]
}

func (h *history) forgetReplaced(done func(Key, Object) bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.replaced, done)
}
