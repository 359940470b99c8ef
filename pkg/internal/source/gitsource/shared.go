package gitsource

import (
	"context"
	"errors"
	"fmt"
	"time"

	utilcache "k8s.io/apimachinery/pkg/util/cache"

	"github.com/drover-io/drover/pkg/internal/kube/work"
)

// shared lets callers with one key share one piece of work and its result.
type shared[T any] struct {
	timeout time.Duration
	// keep is how long a result is remembered. Failures are not.
	keep time.Duration

	flights work.Flights[result[T]]
	results *utilcache.Expiring
}

type result[T any] struct {
	value T
	began time.Time
}

// get returns the result of work that began no earlier than since, and when it began. The work ends with its last caller.
func (s *shared[T]) get(ctx context.Context, key string, since time.Time, do func(context.Context) (T, error)) (T, time.Time, error) {
	if now := time.Now(); since.After(now) {
		since = now
	}
	for {
		flight := s.flights.Join(ctx, key, func(ctx context.Context, flight *work.Flight[result[T]]) (result[T], error) {
			if known, ok := s.results.Get(key); ok && !known.(result[T]).began.Before(since) {
				return known.(result[T]), nil
			}
			fresh := result[T]{began: flight.Began}
			err := withinLimit(ctx, s.timeout, func(ctx context.Context) (err error) {
				fresh.value, err = do(ctx)
				return err
			})
			if err == nil {
				s.results.Set(key, fresh, s.keep)
			}
			return fresh, err
		})
		if !flight.Wait(ctx, nil) {
			flight.Abandon()
			var none T
			return none, time.Now(), ctx.Err()
		}
		// Stale work is awaited rather than overtaken: one request at a time per key.
		if got := flight.Value; !got.began.Before(since) {
			return got.value, got.began, flight.Err
		}
	}
}

// withinLimit runs do for at most limit, and keeps a panic over a server's bytes from ending the process.
func withinLimit(ctx context.Context, limit time.Duration, do func(context.Context) error) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, timeLimit(limit))
	defer cancel()
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("the server's answer could not be read: %v", r)
		}
	}()
	return explainTimeout(ctx, do(ctx))
}

type timeLimit time.Duration

func (t timeLimit) Error() string {
	return fmt.Sprintf("timed out at the limit of %s", time.Duration(t))
}

// explainTimeout replaces whatever broke when ctx ended with the reason that it ended.
func explainTimeout(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// report calls Options.OnFetch, unless its caller has left.
func (r *Repos) report(ctx context.Context, kind string, err error) {
	if !errors.Is(ctx.Err(), context.Canceled) {
		r.onFetch(kind, err)
	}
}
