package work

import (
	"context"
	"sync"
	"time"
)

// patience is how long a task holds its ordinary slot. One that takes longer is
// waiting for something remote, and should not keep quick tasks waiting too.
const patience = 4 * time.Second

// slowPerSlot bounds the tasks that have outlasted patience.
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
	// stepAside gives up the ordinary slot. It may be called more than once.
	stepAside func()
	release   func()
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
	stepAside := sync.OnceFunc(func() { <-s.quick })
	timer := time.AfterFunc(patience, stepAside)
	return slot{stepAside: stepAside, release: func() {
		timer.Stop()
		stepAside()
		<-s.all
	}}, true
}

// slotsKey finds a task's slots in its context.
type slotsKey struct{}

// stepAside ends the patience of the task that ctx belongs to, if there is one.
func stepAside(ctx context.Context) {
	held, _ := ctx.Value(slotsKey{}).([]slot)
	for _, s := range held {
		s.stepAside()
	}
}
