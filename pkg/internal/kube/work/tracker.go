package work

import (
	"context"
	"sync"
	"sync/atomic"
)

// Tracker counts the tasks under way. Its zero value is ready, and a nil one counts nothing.
type Tracker struct {
	closed atomic.Bool

	mu      sync.Mutex
	running int
	idle    chan struct{}
}

// Close keeps the queues from starting any more tasks.
func (t *Tracker) Close() { t.closed.Store(true) }

func (t *Tracker) isClosed() bool { return t != nil && t.closed.Load() }

func (t *Tracker) add(delta int) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.running == 0 {
		t.idle = make(chan struct{})
	}
	if t.running += delta; t.running == 0 {
		close(t.idle)
	}
}

// Wait returns once no task is under way, or ctx ends.
func (t *Tracker) Wait(ctx context.Context) {
	t.mu.Lock()
	idle := t.idle
	t.mu.Unlock()
	if idle == nil {
		return
	}
	select {
	case <-idle:
	case <-ctx.Done():
	}
}
