package window

import (
	"time"

	"k8s.io/utils/lru"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// states keeps each Schedule's state until that changes, since it is asked for with every deployment.
// Schedules are few, so only the specs of long ago ever fill it.
var states = lru.New(4096)

type cacheKey struct {
	schedule, location string
	duration           fleet.Duration
}

type cacheEntry struct {
	state State
	err   error
	since time.Time
}

// At is Parse followed by Windows.At, with a cache.
func At(spec *fleet.ScheduleSpec, now time.Time) (State, error) {
	// Windows go by the wall clock, which may be set back.
	key, now := cacheKey{spec.Schedule, spec.Location, spec.Duration}, now.Round(0)
	cached, found := states.Get(key)
	e, _ := cached.(cacheEntry)
	if changes := e.state.Changes(); found && !now.Before(e.since) && (changes.IsZero() || now.Before(changes)) {
		return e.state, e.err
	}

	windows, err := Parse(spec)
	if e = (cacheEntry{err: err, since: now}); err == nil {
		e.state = windows.At(now)
	}
	states.Add(key, e)
	return e.state, e.err
}
