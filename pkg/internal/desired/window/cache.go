package window

import (
	"sync"
	"time"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// maxCached bounds a Cache. Schedules are few, so only the specs of long ago ever fill it.
const maxCached = 4096

// Cache keeps each Schedule's state until that changes, since it is asked for with every deployment.
// Its zero value is ready for use.
type Cache struct {
	mu      sync.Mutex
	entries map[cacheKey]cacheEntry
}

type cacheKey struct {
	schedule, location string
	duration           fleet.Duration
}

type cacheEntry struct {
	state State
	err   error
	since time.Time
}

// At is Parse followed by Windows.At.
func (c *Cache) At(spec *fleet.ScheduleSpec, now time.Time) (State, error) {
	// Windows go by the wall clock, which may be set back.
	key, now := cacheKey{spec.Schedule, spec.Location, spec.Duration}, now.Round(0)
	c.mu.Lock()
	e, found := c.entries[key]
	c.mu.Unlock()
	if changes := e.state.Changes(); found && !now.Before(e.since) && (changes.IsZero() || now.Before(changes)) {
		return e.state, e.err
	}

	windows, err := Parse(spec)
	if e = (cacheEntry{err: err, since: now}); err == nil {
		e.state = windows.At(now)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil || len(c.entries) >= maxCached {
		c.entries = map[cacheKey]cacheEntry{}
	}
	c.entries[key] = e
	return e.state, e.err
}
