package applyset

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// A member that differs again after each write would be written in a loop, since each write brings an event.
const (
	// calm is how long a write has to last for a later change to count as a new one.
	calm = 5 * time.Second
	// freeRewrites is how often in a row a member is put back before that slows down.
	freeRewrites             = 10
	firstPause, longestPause = 2 * time.Second, 30 * time.Second
	// forgetWritesAfter bounds the memory of writes.
	forgetWritesAfter = 2 * time.Minute
)

// AlteredError reports a member that does not stay as it is written. It is written again after a growing pause.
type AlteredError struct {
	Key Key
	// ByAdmission says that the API server's answer to the write differed already.
	ByAdmission bool
}

func (e *AlteredError) Error() string {
	if e.ByAdmission {
		return fmt.Sprintf("%s is changed on every write by a mutating webhook or admission policy, so it differs from what is declared: "+
			"exempt objects with the label %s from that mutation", e.Key, LabelSet)
	}
	return fmt.Sprintf("%s is changed or deleted right after every write, so it is rewritten only now and then: "+
		"stop the controller that does so, which its managedFields name", e.Key)
}

type digest [sha256.Size]byte

func digestOf(parts ...any) digest {
	hash := sha256.New()
	// Typed objects always encode.
	_ = json.NewEncoder(hash).Encode(parts)
	return digest(hash.Sum(nil))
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
		return w.at, &AlteredError{Key: key, ByAdmission: true}
	}
	byAdmission, excess := w.deviation != digest{} && !w.accepted, w.rewrites-freeRewrites
	if byAdmission {
		excess = w.rewrites - 1
	}
	if excess < 0 {
		return w.at, nil
	}
	due = w.at.Add(min(firstPause<<min(excess, 8), longestPause))
	return due, fault.After(&AlteredError{Key: key, ByAdmission: byAdmission}, max(time.Until(due), time.Second))
}

// deviation digests those parts of live that differ from the member. It is zero if there are none.
func (p *pass) deviation(live Object, member Member) digest {
	if p.matches(live, member) {
		return digest{}
	}
	labels, annotations, finalizers := p.metadata(live, member)
	parts := []any{differing(live.GetLabels(), labels), differing(live.GetAnnotations(), annotations), slices.Equal(live.GetFinalizers(), finalizers)}
	contentFields(live, member.Object, func(field, _ reflect.Value) { parts = append(parts, field.Interface()) })
	return digestOf(parts...)
}

// differing returns live's value, or nil, for each key in which it differs from want.
func differing(live, want map[string]string) map[string]*string {
	result := map[string]*string{}
	for key := range want {
		if _, found := live[key]; !found {
			result[key] = nil
		}
	}
	for key, value := range live {
		if wanted, found := want[key]; !found || wanted != value {
			result[key] = &value
		}
	}
	return result
}

func (v *view) lastWriteOf(key Key) lastWrite {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.writes[key]
}

// inSync reports whether live is as a write of the member would leave it.
func (p *pass) inSync(key Key, live Object, member Member) bool {
	if p.matches(live, member) {
		return true
	}
	last := p.views[key.Kind].lastWriteOf(key)
	return last.accepted && last.declared == digestOf(member.Object) && last.deviation == p.deviation(live, member)
}

// unproven keeps reporting a member that is in sync only because it was just put back once more, or because no write can do better.
func (v *view) unproven(key Key) error {
	last := v.lastWriteOf(key)
	if _, err := last.failure(key); time.Since(last.at) < calm || last.accepted && last.inexact {
		return err
	}
	return nil
}

// mayWrite is called for a member that needs a write, and fails while that has to wait.
func (v *view) mayWrite(key Key, member Member) error {
	last := v.lastWriteOf(key)
	if last.at.IsZero() || !last.undone && time.Since(last.at) >= calm || last.declared != digestOf(member.Object) {
		return nil
	}
	last.undone = true
	v.mu.Lock()
	v.writes[key] = last
	v.mu.Unlock()
	if due, err := last.failure(key); time.Now().Before(due) {
		return err
	}
	return nil
}

// compareData reports whether a stored Secret or ConfigMap has other data than the declared one, and whether it is immutable.
func compareData(stored, declared Object) (differs, immutable bool) {
	same := sameContent.DeepEqual
	switch stored := stored.(type) {
	case *corev1.Secret:
		return !same(stored.Data, declared.(*corev1.Secret).Data), ptr.Deref(stored.Immutable, false)
	case *corev1.ConfigMap:
		declared := declared.(*corev1.ConfigMap)
		return !same(stored.Data, declared.Data) || !same(stored.BinaryData, declared.BinaryData), ptr.Deref(stored.Immutable, false)
	}
	return false, false
}

// noteWrite remembers a write, and fails if it is one of too many.
func (v *view) noteWrite(key Key, member Member, written Object, deviation digest) error {
	next := lastWrite{at: time.Now(), declared: digestOf(member.Object), deviation: deviation}
	var immutable bool
	if member.Exact {
		next.inexact, immutable = compareData(written, member.Object)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if last := v.writes[key]; last.declared == next.declared {
		// Further writes find out when the mutation has ended, unless each would be a recreation.
		next.accepted = deviation != digest{} && deviation == last.deviation && (!next.inexact || immutable)
		if last.undone {
			next.rewrites = last.rewrites + 1
		}
	}
	next.undone = deviation != digest{} && !next.accepted
	v.writes[key] = next
	if time.Since(v.tidied) > forgetWritesAfter {
		v.tidied = next.at
		maps.DeleteFunc(v.writes, func(key Key, w lastWrite) bool {
			return time.Since(w.at) > forgetWritesAfter && (!w.accepted || v.cached(cacheKey(key.Namespace, key.Name)) == nil)
		})
	}
	_, err := next.failure(key)
	return err
}
