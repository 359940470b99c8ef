package work

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// recorded starts a queue, and returns when each run has begun so far. The tests' clock is synctest's, and never really waits.
func recorded(ctx context.Context, options Options, handle func(key string) error) (*Queue[string], func() []time.Duration) {
	log := logrus.New()
	log.Out, options.Log = io.Discard, logrus.NewEntry(log)
	var mu sync.Mutex
	var runs []time.Duration
	start := time.Now()
	q := New(ctx, options, func(_ context.Context, key string) error {
		mu.Lock()
		runs = append(runs, time.Since(start))
		mu.Unlock()
		return handle(key)
	})
	return q, func() []time.Duration {
		synctest.Wait()
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(runs)
	}
}

func taking(duration time.Duration) func(string) error {
	return func(string) error {
		time.Sleep(duration)
		return nil
	}
}

func TestKeyThatIsAddedWhileItRunsRunsOnceMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, runs := recorded(t.Context(), Options{}, taking(time.Second))
		for range 5 {
			q.Add("a")
			synctest.Wait()
		}
		time.Sleep(time.Hour)
		if got := runs(); !slices.Equal(got, []time.Duration{0, time.Second}) || len(q.tasks) > 0 {
			t.Errorf("ran at %v, and remembers %v", got, q.tasks)
		}
	})
}

func TestRetries(t *testing.T) {
	for name, c := range map[string]struct {
		handle      func(string) error
		least, most int
	}{
		"transient":          {func(string) error { return errors.New("x") }, 9, 10},
		"a panic":            {func(string) error { panic("x") }, 9, 10},
		"permanent":          {func(string) error { return fault.Permanent("x") }, 1, 1},
		"with a delay":       {func(string) error { return fault.After(errors.New("x"), 40*time.Second) }, 2, 2},
		"permanent, delayed": {func(string) error { return fault.After(fault.Permanent("x"), 40*time.Second) }, 2, 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			q, runs := recorded(t.Context(), Options{}, c.handle)
			q.Add("a")
			time.Sleep(time.Minute)
			if got := runs(); len(got) < c.least || len(got) > c.most {
				t.Errorf("%s: ran at %v", name, got)
			}
		})
	}
}

func TestEarliestDelayCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, runs := recorded(t.Context(), Options{}, taking(0))
		for _, delay := range []time.Duration{time.Minute, time.Second, time.Hour} {
			q.AddAfter("a", delay)
		}
		time.Sleep(2 * time.Hour)
		if got := runs(); !slices.Equal(got, []time.Duration{time.Second}) {
			t.Errorf("ran at %v", got)
		}
	})
}

func TestSlowTaskGivesUpItsSlot(t *testing.T) {
	for duration, want := range map[time.Duration]time.Duration{time.Second: time.Second, time.Minute: slowAfter} {
		synctest.Test(t, func(t *testing.T) {
			q, runs := recorded(t.Context(), Options{Slots: []*Slots{NewSlots(1)}}, taking(duration))
			q.Add("a")
			q.Add("b")
			time.Sleep(time.Hour)
			if got := runs(); !slices.Equal(got, []time.Duration{0, want}) {
				t.Errorf("tasks of %s ran at %v", duration, got)
			}
		})
	}
}

func TestClosedTrackerLetsTasksEndAndStartsNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tracker Tracker
		q, runs := recorded(t.Context(), Options{Running: &tracker}, taking(time.Second))
		start := time.Now()
		q.Add("a")
		synctest.Wait()
		tracker.Close()
		q.Add("b")
		synctest.Wait()
		tracker.Wait(t.Context())
		if got := runs(); len(got) != 1 || time.Since(start) != time.Second {
			t.Errorf("ran at %v, and was waited for %s", got, time.Since(start))
		}
	})
}
