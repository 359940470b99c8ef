package work

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

const slowFlight = 2 * time.Second

// Flights lets callers with one key share one piece of work, for as long as any of them wants it.
// The zero value works.
type Flights[V any] struct {
	mu   sync.Mutex
	open map[string]*Flight[V]
}

// Flight is one run of the work. Value and Err may be read once Done is closed.
type Flight[V any] struct {
	Began time.Time
	// Stalled is for the work to set while it gets no answer.
	Stalled atomic.Bool
	Done    chan struct{}
	Value   V
	Err     error

	flights *Flights[V]
	key     string
	cancel  context.CancelFunc
	callers int
}

// Join returns the flight under way for key, or starts one that runs do, which must not panic.
// A caller that does not wait until it is done calls Abandon or Detach, once.
func (f *Flights[V]) Join(ctx context.Context, key string, do func(context.Context, *Flight[V]) (V, error)) *Flight[V] {
	f.mu.Lock()
	defer f.mu.Unlock()
	flight := f.open[key]
	if flight == nil {
		ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		flight = &Flight[V]{Began: time.Now(), Done: make(chan struct{}), flights: f, key: key, cancel: cancel}
		if f.open == nil {
			f.open = map[string]*Flight[V]{}
		}
		f.open[key] = flight
		go func() {
			defer cancel()
			flight.Value, flight.Err = do(ctx, flight)
			f.mu.Lock()
			defer f.mu.Unlock()
			flight.close()
			close(flight.Done)
		}()
	}
	flight.callers++
	return flight
}

// Abandon says that a caller no longer wants the result. The work is cancelled when none does. A later
// caller starts a new flight, or callers that leave and return in turn would keep a stuck flight alive.
func (f *Flight[V]) Abandon() {
	f.flights.mu.Lock()
	defer f.flights.mu.Unlock()
	f.close()
	if f.callers--; f.callers == 0 {
		f.cancel()
	}
}

// Detach says that a caller stops waiting, and lets the work go on.
func (f *Flight[V]) Detach() {
	f.flights.mu.Lock()
	defer f.flights.mu.Unlock()
	f.callers--
}

// Wait reports whether the flight was done before ctx ended or the timeout came, which may be nil.
// A task that waits for a slow flight counts as slow itself, so that many such keep no other task waiting.
func (f *Flight[V]) Wait(ctx context.Context, timeout <-chan time.Time) bool {
	slow := time.AfterFunc(slowFlight-time.Since(f.Began), func() { markSlow(ctx) })
	defer slow.Stop()
	select {
	case <-f.Done:
		return true
	case <-ctx.Done():
	case <-timeout:
	}
	return false
}

// close admits no more callers.
func (f *Flight[V]) close() {
	if f.flights.open[f.key] == f {
		delete(f.flights.open, f.key)
	}
}
