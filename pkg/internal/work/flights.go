package work

import (
	"context"
	"sync"
	"time"
)

// Flights lets callers with one key share one piece of work, for as long as any of them wants it.
// The zero value works.
type Flights[V any] struct {
	mu   sync.Mutex
	open map[string]*Flight[V]
}

// Flight is one run of the work. Value and Err may be read once Done is closed.
type Flight[V any] struct {
	Began time.Time
	Done  chan struct{}
	Value V
	Err   error

	cancel  context.CancelFunc
	callers int
}

// Join returns the flight under way for key, or starts one that runs do, which must not panic.
//
// A caller that no longer wants the result calls abandon, once. The work is cancelled when all have. Whoever
// comes after the first of them starts anew, or callers that leave and return in turn would keep a stuck flight alive.
func (f *Flights[V]) Join(ctx context.Context, key string, do func(context.Context) (V, error)) (_ *Flight[V], abandon func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	flight := f.open[key]
	if flight == nil {
		ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		flight = &Flight[V]{Began: time.Now(), Done: make(chan struct{}), cancel: cancel}
		if f.open == nil {
			f.open = map[string]*Flight[V]{}
		}
		f.open[key] = flight
		go func() {
			flight.Value, flight.Err = do(ctx)
			f.leave(key, flight)
			cancel()
			close(flight.Done)
		}()
	}
	flight.callers++
	return flight, func() { f.leave(key, flight) }
}

func (f *Flights[V]) leave(key string, flight *Flight[V]) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.open[key] == flight {
		delete(f.open, key)
	}
	if flight.callers--; flight.callers == 0 {
		flight.cancel()
	}
}
