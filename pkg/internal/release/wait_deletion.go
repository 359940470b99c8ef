package release

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	// goneTimeout is the least time that a deletion gets, whatever the release's timeout.
	goneTimeout = time.Minute
	// finalizerTimeout is how long finalizers may take. A load balancer's or a claim's often takes half of it.
	finalizerTimeout = time.Minute
)

// untilGone waits until a deleted object has gone.
func (w *waiter) untilGone(i item) error {
	var finalizers []string
	progress := w.newProgress()
	err := poll(w.objects.ctx, max(w.desired.timeout(), goneTimeout), func() (bool, error) {
		live, err := w.objects.get(i)
		if live != nil {
			finalizers = live.GetFinalizers()
		}
		// One that is not being deleted is a new one, such as a controller's.
		gone := err == nil && (live == nil || live.GetDeletionTimestamp() == nil)
		if gone || err != nil || !progress.due() {
			return gone, err
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.desired.isObsolete() {
			return true, errObsolete
		}
		progress.report(fmt.Sprintf("waiting for %s to go, which its finalizers %v hold", i.id(), finalizers))
		return false, nil
	})
	if errors.Is(err, errTimedOut) {
		return fmt.Errorf("%s is deleted but has not gone: see to its finalizers %v", i.id(), finalizers)
	}
	return err
}

// untilFinalized keeps an uninstall from ending while finalizers hold some of the objects that it has deleted.
// After a failure the release keeps its records, and the next attempt asks again.
func (w *waiter) untilFinalized(deleted []item) error {
	var stuck []string
	describe := func() string {
		return "still terminating: " + joinSome(slices.Sorted(slices.Values(stuck)), maxListedObjects, ", ")
	}
	progress := w.newProgress()
	err := poll(w.objects.ctx, finalizerTimeout, func() (bool, error) {
		var left []item
		var recent bool
		stuck = nil
		for _, i := range deleted {
			live, err := w.objects.get(i)
			if err != nil {
				return false, err
			}
			// One that is not being deleted is a new one, such as a controller's.
			if live != nil && live.GetDeletionTimestamp() != nil {
				left = append(left, i)
				finalizers := strings.Join(live.GetFinalizers(), ", ")
				stuck = append(stuck, fmt.Sprintf("%s (finalizers: %s)", i.id(), finalizers))
				recent = recent || time.Since(live.GetDeletionTimestamp().Time) < finalizerTimeout
			}
		}
		if deleted = left; recent && progress.due() {
			progress.report(describe())
		}
		return !recent, nil
	})
	if err != nil && !errors.Is(err, errTimedOut) || len(stuck) == 0 {
		return err
	}
	return fmt.Errorf("%s; run the controller that handles those finalizers, or remove them", describe())
}
