package gitsource

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// shared lets callers with one key share one piece of work and its result.
type shared[T any] struct {
	// timeout bounds the work, which outlives any one caller's context.
	timeout time.Duration
	// keep is how long a result is remembered. Failures are not.
	keep time.Duration
	// weigh and capacity bound what is remembered, if set.
	weigh    func(T) int64
	capacity int64

	mu      sync.Mutex
	entries map[string]*entry[T]
}

type entry[T any] struct {
	began  time.Time
	done   chan struct{}
	expiry *time.Timer
	weight int64
	value  T
	err    error
}

// get returns the result of work that began no earlier than since, and when it began.
func (s *shared[T]) get(ctx context.Context, key string, since time.Time, work func(context.Context) (T, error)) (T, time.Time, error) {
	for {
		s.mu.Lock()
		e := s.entries[key]
		// Stale work is awaited rather than overtaken: one request at a time per key.
		if e == nil || e.expiry != nil && e.began.Before(since) {
			s.forget(key)
			e = &entry[T]{began: time.Now(), done: make(chan struct{})}
			if s.entries == nil {
				s.entries = map[string]*entry[T]{}
			}
			s.entries[key] = e
			since = time.Time{}
			go s.run(context.WithoutCancel(ctx), key, e, work)
		}
		s.mu.Unlock()

		select {
		case <-ctx.Done():
			var none T
			return none, time.Now(), ctx.Err()
		case <-e.done:
		}
		if !e.began.Before(since) {
			return e.value, e.began, e.err
		}
	}
}

func (s *shared[T]) run(ctx context.Context, key string, e *entry[T], work func(context.Context) (T, error)) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	defer func() {
		if r := recover(); r != nil {
			e.err = fmt.Errorf("the server's answer could not be read: %v", r)
		}
		s.settle(key, e)
	}()
	if e.value, e.err = work(ctx); e.err != nil && ctx.Err() != nil {
		e.err = fmt.Errorf("timed out at the limit of %s", s.timeout)
	}
}

func (s *shared[T]) settle(key string, e *entry[T]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer close(e.done)
	if e.err != nil {
		s.forget(key)
		return
	}
	e.expiry = time.AfterFunc(s.keep, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.entries[key] == e {
			s.forget(key)
		}
	})
	if s.weigh != nil {
		e.weight = s.weigh(e.value)
		s.trim()
	}
}

// trim forgets the oldest results until the rest fit.
func (s *shared[T]) trim() {
	for {
		total, oldest := int64(0), ""
		for key, e := range s.entries {
			total += e.weight
			if e.weight > 0 && (oldest == "" || e.began.Before(s.entries[oldest].began)) {
				oldest = key
			}
		}
		if total <= s.capacity {
			return
		}
		s.forget(oldest)
	}
}

func (s *shared[T]) forget(key string) {
	if e := s.entries[key]; e != nil && e.expiry != nil {
		e.expiry.Stop()
	}
	delete(s.entries, key)
}
