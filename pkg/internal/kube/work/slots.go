package work

import (
	"context"
	"sync"
	"time"
)

// slowAfter is how long a task counts as quick. One that takes longer is
// waiting for something remote, and should not keep quick tasks waiting too.
const slowAfter = 4 * time.Second

// slowPerSlot bounds the tasks that have become slow.
const slowPerSlot = 16

// Slots bound how many tasks run at once. Queues may share them.
type Slots struct {
	quick chan struct{}
	all   chan struct{}
}

// NewSlots allows n tasks at a time, and up to 16 n while some are slow.
func NewSlots(n int) *Slots {
	return &Slots{quick: make(chan struct{}, n), all: make(chan struct{}, n*slowPerSlot)}
}

// slot is what one task holds of one Slots.
type slot struct {
	// markSlow frees the task's place among the quick ones. It may be called more than once.
	markSlow func()
	release  func()
}

// acquire waits for a slot, and returns false if ctx ends first.
func (s *Slots) acquire(ctx context.Context) (slot, bool) {
	select {
	case s.all <- struct{}{}:
	case <-ctx.Done():
		return slot{}, false
	}
	select {
	case s.quick <- struct{}{}:
	case <-ctx.Done():
		<-s.all
		return slot{}, false
	}
	markSlow := sync.OnceFunc(func() { <-s.quick })
	timer := time.AfterFunc(slowAfter, markSlow)
	return slot{markSlow: markSlow, release: func() {
		timer.Stop()
		markSlow()
		<-s.all
	}}, true
}

type slotsKey struct{}

// markSlow counts the task that ctx belongs to, if there is one, as slow from now on.
func markSlow(ctx context.Context) {
	held, _ := ctx.Value(slotsKey{}).([]slot)
	for _, s := range held {
		s.markSlow()
	}
}
