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

// acquire waits for a slot, and returns nil if ctx ends first.
func (s *Slots) acquire(ctx context.Context) (release func()) {
	select {
	case s.all <- struct{}{}:
	case <-ctx.Done():
		return nil
	}
	select {
	case s.quick <- struct{}{}:
	case <-ctx.Done():
		<-s.all
		return nil
	}
	stepAside := sync.OnceFunc(func() { <-s.quick })
	timer := time.AfterFunc(patience, stepAside)
	return func() {
		timer.Stop()
		stepAside()
		<-s.all
	}
}
