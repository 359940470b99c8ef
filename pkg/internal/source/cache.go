package source

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	utillru "k8s.io/utils/lru"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/kube/work"
)

// lateGrace is how long an answer that a server was slow to start counts as new. Its callers
// may have got an error for the stall meanwhile, and must find it when they try again.
const lateGrace = time.Minute

// fetchCache caches one kind of fetched thing. It runs one fetch per key at a time,
// and none while the key is backing off.
type fetchCache[V any] struct {
	cache   *lru[cacheEntry[V]]
	cost    func(V) int64
	flights work.Flights[V]
}

type cacheEntry[V any] struct {
	value V
	at    time.Time
}

// freshness says which cached values are acceptable. Its zero value takes any.
type freshness struct {
	since time.Time
	// staleInOutage takes an older value while its server is down. A refused login is no outage.
	staleInOutage bool
}

type request[V any] struct {
	kind string
	// name distinguishes it from the source's other things of that kind.
	name string
	// what describes it in a message.
	what string
	// fetch gets the value that it is to replace, or the zero value. What it returns with an error is dropped.
	fetch func(ctx context.Context, old V) (V, error)
}

func newFetchCache[V any](budget int64, cost func(V) int64) *fetchCache[V] {
	return &fetchCache[V]{cache: newLRU[cacheEntry[V]](budget), cost: cost}
}

func (m *fetchCache[V]) get(ctx context.Context, s *session, fresh freshness, r request[V]) (V, error) {
	key := s.key(r.kind, r.name)
	old, cached := m.cache.get(key)
	if cached && !old.at.Before(fresh.since) {
		return old.value, nil
	}
	flight := m.flights.Join(ctx, key, func(ctx context.Context, flight *work.Flight[V]) (V, error) {
		// Another fetch may have ended since the check above.
		latest, ok := m.cache.get(key)
		if ok && !latest.at.Before(fresh.since) {
			return latest.value, nil
		}
		ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
		defer cancel()
		return m.refresh(ctx, s, r, latest.value, &flight.Stalled)
	})

	var none V
	stall, acceptStale := s.charts.options.StallTimeout, cached && fresh.staleInOutage
	answerTimeout := stall * 3 / 2
	timer := time.NewTimer(answerTimeout)
	defer timer.Stop()
	if acceptStale {
		timer.Reset(stall - time.Since(flight.Began))
	}
	for !flight.Wait(ctx, timer.C) {
		switch {
		case ctx.Err() != nil:
			flight.Abandon()
			return none, fmt.Errorf("%s: no answer in time: %w", r.what, context.Cause(ctx))
		case acceptStale:
			flight.Detach()
			return old.value, nil
		case flight.Stalled.Load() && !s.charts.options.Patient:
			// The caller can then say why nothing happens. Its retry joins the same request.
			flight.Detach()
			return none, &failure{outage: true, message: fmt.Sprintf(
				"%s: timed out: the server has not started its answer in %s; "+
					"the request stays open for up to %s", r.what, answerTimeout, fetchTimeout)}
		}
		timer.Reset(answerTimeout)
	}
	if failed, ok := errors.AsType[*failure](flight.Err); ok && acceptStale && failed.outage {
		return old.value, nil
	}
	return flight.Value, flight.Err
}

func (m *fetchCache[V]) refresh(ctx context.Context, s *session, r request[V], old V, stalled *atomic.Bool) (V, error) {
	var none V
	c, key := s.charts, s.key(r.kind, r.name)
	// A server that asks for a pause is not asked for the chart's other parts either.
	throttle := s.key("throttle", s.Chart)
	if err := c.backoffs.check(key); err != nil && !c.backoffs.retryAsked(ctx, key) {
		return none, err
	}
	if err := c.backoffs.check(throttle); err != nil {
		return none, err
	}

	var late atomic.Bool
	value, err := r.run(withStallReport(ctx, func(now bool) {
		stalled.Store(now)
		late.CompareAndSwap(false, now)
	}), old)
	if err != nil && errors.Is(ctx.Err(), context.Canceled) {
		// All callers have left, which is no fault of the server's.
		return none, err
	}
	if err != nil {
		failed := s.explain(r.what, err)
		c.options.OnFetch(r.kind, failed)
		c.options.Log.WithError(failed).Debug("Fetch failed")
		if failed.retryAfter > 0 {
			_ = c.backoffs.fail(throttle, failed)
		}
		return none, c.backoffs.fail(key, failed)
	}
	c.options.OnFetch(r.kind, nil)
	c.options.Log.Debugf("Fetched %s", r.what)
	if c.backoffs.retryAsked(ctx, key) {
		c.backoffs.streaks.remove(key)
	}
	c.backoffs.succeed(key)
	c.backoffs.succeed(throttle)
	at, cost := c.now(), m.cost(value)
	if late.Load() {
		at = at.Add(lateGrace)
	}
	if r.kind == kindIndex {
		// One huge index must not push all others out, nor be pushed out by the next small one.
		cost = min(cost, m.cache.budget/2)
	}
	m.cache.put(key, cacheEntry[V]{value: value, at: at}, cost)
	return value, nil
}

// run keeps a panic over one source's bytes from ending the process; no caller's recover reaches a flight.
func (r request[V]) run(ctx context.Context, old V) (value V, err error) {
	defer fault.Recover(&err, "reading the answer failed")
	return r.fetch(ctx, old)
}

// lru is a map that forgets its least recently used values once their costs pass a budget.
type lru[V any] struct {
	budget int64
	items  *utillru.Cache

	// mu is held for each change of the items, since that changes spent.
	mu    sync.Mutex
	spent int64
}

type lruItem[V any] struct {
	value V
	cost  int64
}

func newLRU[V any](budget int64) *lru[V] {
	c := &lru[V]{budget: budget}
	c.items = utillru.NewWithEvictionFunc(0, func(_ utillru.Key, item any) { c.spent -= item.(lruItem[V]).cost })
	return c
}

func (c *lru[V]) get(key string) (V, bool) {
	found, ok := c.items.Get(key)
	item, _ := found.(lruItem[V])
	return item.value, ok
}

// put keeps the new value even if it alone passes the budget: it is in memory and wanted anyway.
func (c *lru[V]) put(key string, value V, cost int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if replaced, ok := c.items.Get(key); ok {
		c.spent -= replaced.(lruItem[V]).cost
	}
	c.items.Add(key, lruItem[V]{value, cost})
	c.spent += cost
	for c.spent > c.budget && c.items.Len() > 1 {
		c.items.RemoveOldest()
	}
}

func (c *lru[V]) remove(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.items.Remove(key)
}

func (c *lru[V]) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.items.Clear()
}
