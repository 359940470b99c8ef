package isolate

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"k8s.io/utils/lru"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

const (
	// idleFor is how long a child waits for another call.
	idleFor = time.Minute
	// busyRetry is when a call that found no slot should be made again.
	busyRetry = 5 * time.Second
)

// limitBackoff delays the next run of a call that passed a limit.
var limitBackoff = fault.Backoff{First: 10 * time.Second, Max: 6 * time.Minute}

// pool starts children as they are needed, and keeps a few.
type pool struct {
	// quickSlots is how many calls run at once, besides the slow ones, and how many children are kept.
	quickSlots int
	// histories holds a history for each historyKey that was slow or was stopped.
	histories *lru.Cache

	mu      sync.Mutex
	limits  Limits
	idle    []*child
	running []*slot
	waiting []*slot
	// wideUntil is how long more than one quick call may run.
	wideUntil time.Time
}

func newPool(limits Limits) *pool {
	return &pool{limits: limits, quickSlots: min(max(runtime.GOMAXPROCS(0)/4, 2), 8), histories: lru.New(4096)}
}

func (p *pool) setLimits(limits Limits) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.limits = limits
}

// historyKey stands for a job's input. It has a cluster only if the job read from that.
type historyKey struct {
	name, tenant, cluster string
	sharedSum, inSum      digest
}

func (j *job) key(withCluster bool) historyKey {
	key := historyKey{name: j.name, tenant: j.caller.tenant, sharedSum: j.sharedSum, inSum: j.inSum}
	if withCluster {
		key.cluster = j.caller.cluster
	}
	return key
}

// history is what happened to a job before.
type history struct {
	slow     bool
	err      error
	failures int
	until    time.Time
}

func (p *pool) historyOf(j *job) history {
	for _, withCluster := range []bool{true, false} {
		if found, known := p.histories.Get(j.key(withCluster)); known {
			return found.(history)
		}
	}
	return history{}
}

// run returns a job's encoded result.
func (p *pool) run(ctx context.Context, j *job) ([]byte, error) {
	for preempted := 0; ; preempted++ {
		past := p.historyOf(j)
		if left := time.Until(past.until); left > 0 {
			return nil, fault.After(past.err, left)
		}
		t := &slot{tenant: j.caller.tenant, slow: past.slow, failedBefore: past.err != nil}
		limits, err := p.acquire(ctx, t, j.failFast)
		var last frame
		if err == nil {
			last, err = p.attempt(ctx, t, j, limits)
			p.release(t)
		}

		switch {
		case err == nil:
			p.histories.Remove(j.key(true))
			p.histories.Remove(j.key(false))
			if last.kind == kindError {
				return nil, fault.Permanent("%s", last.data)
			}
			return last.data, nil
		case errors.Is(err, errPreempted), errors.Is(err, errNoSlot):
			if errors.Is(err, errPreempted) {
				past.slow = true
				p.histories.Add(j.key(j.readCluster), past)
				if preempted < 2 || !j.failFast {
					continue
				}
			}
			if past.err != nil {
				return nil, fault.After(past.err, busyRetry)
			}
			return nil, limits.busy(j.name)
		case IsStopped(err):
			pause := limitBackoff.Delay(past.failures)
			if !fault.IsPermanent(err) {
				// The input may not be at fault.
				pause = min(pause, busyRetry)
			}
			p.histories.Add(j.key(j.readCluster), history{
				slow: t.slow, err: err, failures: past.failures + 1, until: time.Now().Add(pause),
			})
			return nil, fault.After(err, pause)
		}
		return nil, err
	}
}

var errTimeLimit = errors.New("the time limit has passed")

func (p *pool) attempt(ctx context.Context, t *slot, j *job, limits Limits) (frame, error) {
	c := p.takeIdle()
	warm := c != nil
	if !warm {
		var err error
		if c, err = startChild(limits); err != nil {
			return frame{}, stopped{fmt.Errorf("starting a process for %s: %w", j.name, err)}
		}
	}
	running, cancel := context.WithTimeoutCause(t.ctx, limits.Timeout, errTimeLimit)
	defer cancel()
	// A call that waits for a cluster takes no CPU, and holds its slot all the same.
	slowTimer := time.AfterFunc(slowAfter, func() { p.report(t, usage{}, true) })
	defer slowTimer.Stop()
	var used usage
	last, err := c.call(running, j, func(now usage) {
		used = now
		p.report(t, now, now.CPU > slowCPU)
	})
	if err == nil {
		// A child that has lowered its priority cannot raise it again.
		p.keep(c, used.CPU <= yieldAfter && used.Memory <= limits.Memory/4)
		return last, nil
	}
	c.end()
	switch cause := context.Cause(running); {
	case ctx.Err() != nil:
		return last, ctx.Err()
	case errors.Is(cause, errTimeLimit) && errors.Is(err, errLookupCutOff):
		return last, limits.lookupTimedOut(j.name)
	case errors.Is(cause, errTimeLimit):
		return last, limits.timeExceeded(j.name)
	case cause != nil:
		return last, cause
	}
	if err = c.failure(j.name, err); warm && used == (usage{}) && !fault.IsPermanent(err) {
		// The child may have been killed while it was idle.
		return p.attempt(ctx, t, j, limits)
	}
	return last, err
}

// takeIdle returns the child that was used last, so that the others can end.
func (p *pool) takeIdle() *child {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	c := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	c.idleTimer.Stop()
	return c
}

// keep lets a child wait for the next call, if it is reusable and needed.
func (p *pool) keep(c *child, reusable bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !reusable || len(p.idle) >= p.quickSlots || c.limits != p.limits {
		go c.end()
		return
	}
	p.idle = append(p.idle, c)
	c.idleTimer = time.AfterFunc(idleFor, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if n := slices.Index(p.idle, c); n >= 0 {
			p.idle = slices.Delete(p.idle, n, n+1)
			go c.end()
		}
	})
}
