package source

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/singleflight"
)

// memo caches one kind of fetched thing. It runs one fetch per key at a time,
// and none while the key is backing off.
type memo[V any] struct {
	charts  *Charts
	cache   *lru[dated[V]]
	cost    func(V) int64
	flights singleflight.Group
}

type dated[V any] struct {
	value V
	at    time.Time
}

// freshness says which cached values will do. Its zero value takes any.
type freshness struct {
	since time.Time
	// staleInOutage takes an older value while its server is down. A refused login is no outage.
	staleInOutage bool
}

// request is one thing to fetch.
type request[V any] struct {
	kind string
	// name tells it from the source's other things of that kind.
	name string
	// what describes it in a message.
	what string
	// fetch gets the value that it is to replace, or the zero value.
	fetch func(ctx context.Context, old V) (V, error)
}

func newMemo[V any](charts *Charts, budget int64, cost func(V) int64) *memo[V] {
	return &memo[V]{charts: charts, cache: newLRU[dated[V]](budget), cost: cost}
}

func (m *memo[V]) get(ctx context.Context, s *session, fresh freshness, r request[V]) (V, error) {
	key := s.key(r.kind, r.name)
	old, cached := m.cache.get(key)
	if cached && !old.at.Before(fresh.since) {
		return old.value, nil
	}
	flight := m.flights.DoChan(key, func() (any, error) {
		// Another flight may have landed since the look above.
		latest, ok := m.cache.get(key)
		if ok && !latest.at.Before(fresh.since) {
			return latest.value, nil
		}
		// Others may be waiting for the same thing, so the first caller's leaving does not end it.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), fetchTimeout)
		defer cancel()
		return m.refresh(ctx, s, r, latest.value)
	})

	var none V
	select {
	case <-ctx.Done():
		return none, fmt.Errorf("%s: no answer in time: %w", r.what, context.Cause(ctx))
	case result := <-flight:
		var failed *failure
		switch {
		case result.Err == nil:
			return result.Val.(V), nil
		case cached && fresh.staleInOutage && errors.As(result.Err, &failed) && failed.outage:
			return old.value, nil
		}
		return none, result.Err
	}
}

func (m *memo[V]) refresh(ctx context.Context, s *session, r request[V], old V) (V, error) {
	c, key := m.charts, s.key(r.kind, r.name)
	// A server that asks for a pause is not asked for the chart's other parts either.
	throttle := s.key("throttle", s.chart)
	if err := c.backoffs.check(key); err != nil {
		return old, err
	}
	if err := c.backoffs.check(throttle); err != nil {
		return old, err
	}

	value, err := r.run(ctx, old)
	if err != nil {
		failed := s.explain(r.what, err)
		c.options.OnFetch(r.kind, failed)
		c.options.Log.WithError(failed).Debug("Fetch failed")
		if failed.retryAfter > 0 {
			_ = c.backoffs.fail(throttle, failed)
		}
		return old, c.backoffs.fail(key, failed)
	}
	c.options.OnFetch(r.kind, nil)
	c.options.Log.Debugf("Fetched %s", r.what)
	c.backoffs.succeed(key)
	c.backoffs.succeed(throttle)
	m.cache.put(key, dated[V]{value: value, at: c.now()}, m.cost(value))
	return value, nil
}

// run keeps a panic over one source's bytes from ending the process; no caller's recover reaches a flight.
func (r request[V]) run(ctx context.Context, old V) (value V, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("reading the answer failed: %v", cause)
		}
	}()
	return r.fetch(ctx, old)
}
