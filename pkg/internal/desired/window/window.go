// Package window tells from the clock alone whether a Schedule's window is open.
package window

import (
	"cmp"
	"errors"
	"fmt"
	"time"
	// The image has no zone files, and neither may a program that embeds the controllers.
	_ "time/tzdata"

	"k8s.io/utils/lru"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

const (
	maxExpression = 1024
	// comparedOpenings is how many gaps between openings the duration is checked against.
	comparedOpenings = 100
)

type Windows struct {
	cron     *cron
	duration time.Duration
	location *time.Location
}

// Parse reads a Schedule's spec. Its error is a values.InputError that names the field.
func Parse(spec *fleet.ScheduleSpec) (*Windows, error) {
	invalid := func(field string, err error) (*Windows, error) {
		return nil, &values.InputError{Name: "spec." + field, Err: err}
	}
	if len(spec.Schedule) > maxExpression {
		return invalid("schedule", fmt.Errorf("it is longer than %d characters", maxExpression))
	}
	var w Windows
	var err error
	if w.cron, err = parseCron(spec.Schedule); err != nil {
		return invalid("schedule", err)
	}
	if w.location, err = time.LoadLocation(cmp.Or(spec.Location, "Local")); err != nil {
		return invalid("location", fmt.Errorf("%.64q is no IANA time zone, such as Europe/Berlin or UTC",
			spec.Location))
	}
	if w.duration, err = spec.Duration.Parse(); err == nil && w.duration <= 0 {
		err = errors.New("it must be positive, such as 2h")
	}
	if err != nil {
		return invalid("duration", err)
	}

	// A fixed start keeps the verdict from changing with the time of day.
	opening := w.cron.next(time.Date(firstYear-1, time.December, 31, 23, 59, 59, 0, time.UTC))
	if opening.IsZero() {
		return invalid("schedule", errors.New("it names a date that does not exist"))
	}
	for range comparedOpenings {
		next := w.cron.next(opening)
		if next.IsZero() {
			break
		}
		if gap := next.Sub(opening); gap <= w.duration {
			return invalid("duration", fmt.Errorf("%s is too long: it must be shorter than the %s between two openings",
				spec.Duration, gap))
		}
		opening = next
	}
	return &w, nil
}

// State is where a Schedule stands at one moment.
type State struct {
	// Closes is when the open window closes, and is zero if none is open.
	Closes time.Time
	// Opens is when the next window opens, and is zero if none ever will.
	Opens time.Time
}

func (s State) IsOpen() bool { return !s.Closes.IsZero() }

// Changes returns when the state next changes, or the zero time if it never does.
func (s State) Changes() time.Time { return Earlier(s.Closes, s.Opens) }

// Earlier returns the earlier of two times, of which a zero one stands for never.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func (w *Windows) At(now time.Time) (s State) {
	// Two windows can overlap on a day that daylight saving shortens.
	for s.Opens = w.next(now.Add(-w.duration)); !s.Opens.IsZero() && !s.Opens.After(now); s.Opens = w.next(s.Opens) {
		s.Closes = s.Opens.Add(w.duration)
	}
	return s
}

// next returns the first opening after a moment, or the zero time.
func (w *Windows) next(after time.Time) (first time.Time) {
	// Near a change of the clocks, a later moment can have an earlier wall-clock time, so both offsets are tried.
	for _, offset := range w.offsetsAround(after) {
		var found time.Time
		for wall := after.UTC().Add(offset); found.IsZero(); {
			if wall = w.cron.next(wall); wall.IsZero() {
				break
			}
			for _, opening := range w.openingsAt(wall) {
				if opening.After(after) {
					found = Earlier(found, opening)
				}
			}
		}
		first = Earlier(first, found)
	}
	return first
}

// openingsAt returns the moments at which a window opens for a wall-clock time. A time that the clocks skip is read
// with the offset from before, so 02:30 becomes 03:30. One that they repeat counts once, unless every hour has
// openings.
func (w *Windows) openingsAt(wall time.Time) []time.Time {
	offsets := w.offsetsAround(wall)
	before, after := wall.Add(-offsets[0]), wall.Add(-offsets[1])
	switch {
	case w.offsetAt(after) != offsets[1]:
		return []time.Time{before}
	case w.offsetAt(before) != offsets[0]:
		return []time.Time{after}
	case len(w.cron.hours) == 24:
		return []time.Time{before, after}
	}
	return []time.Time{before}
}

// offsetsAround returns the zone's offsets a day before and a day after a moment.
func (w *Windows) offsetsAround(t time.Time) [2]time.Duration {
	return [2]time.Duration{w.offsetAt(t.Add(-24 * time.Hour)), w.offsetAt(t.Add(24 * time.Hour))}
}

func (w *Windows) offsetAt(t time.Time) time.Duration {
	_, seconds := t.In(w.location).Zone()
	return time.Duration(seconds) * time.Second
}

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
