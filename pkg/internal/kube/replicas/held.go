package replicas

import (
	"context"
	"slices"
	"sync"
	"time"
)

// handOverGrace is how long work under way may take to end when its slice goes to another replica.
const handOverGrace = 15 * time.Second

// Hold keeps a slice from going to another replica, for as long as this one has its Lease.
type Hold struct {
	// When Stop ends, the work should finish what is under way. When Lease ends, it has to stop at once.
	Stop, Lease context.Context
	// Release says that the work has ended.
	Release func()
}

// Hold returns a Hold on a Cluster's slice, or false if no work may start there.
func (m *Member) Hold(namespace, name string) (Hold, bool) {
	return m.held.hold(SliceOf(namespace, name))
}

// Serves reports whether Hold would succeed.
func (m *Member) Serves(namespace, name string) bool {
	return m.held.state(SliceOf(namespace, name)) == serving
}

// Slices returns how many slices the replica serves.
func (m *Member) Slices() int { return len(m.held.serving()) }

// sliceState is how far a replica's work on a slice has come.
type sliceState int

const (
	absent sliceState = iota
	serving
	// finishing has been told to stop, and still has work under way.
	finishing
	finished
)

type heldSlice struct {
	stop, lease   context.Context
	stopNow, lose context.CancelFunc
	holds         int
}

func (s *heldSlice) state() sliceState {
	switch {
	case s == nil:
		return absent
	case s.stop.Err() == nil:
		return serving
	case s.holds > 0:
		return finishing
	}
	return finished
}

// heldSlices are the slices that a replica has, or has had and may still be at work on.
type heldSlices struct {
	// unused is called when a slice is finished.
	unused func()

	mu     sync.Mutex
	slices [Count]*heldSlice
}

func (h *heldSlices) add(i int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := &heldSlice{}
	s.lease, s.lose = context.WithCancel(context.Background())
	s.stop, s.stopNow = context.WithCancel(s.lease)
	h.slices[i] = s
}

func (h *heldSlices) stop(i int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.slices[i]
	s.stopNow()
	time.AfterFunc(handOverGrace, s.lose)
	if s.holds == 0 {
		h.unused()
	}
}

func (h *heldSlices) lose(i int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if s := h.slices[i]; s != nil {
		if s.lose(); s.holds == 0 {
			h.slices[i] = nil
		}
	}
}

func (h *heldSlices) state(i int) sliceState {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.slices[i].state()
}

func (h *heldSlices) serving() (indexes []int) {
	for i := range Count {
		if h.state(i) == serving {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func (h *heldSlices) inUse() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.ContainsFunc(h.slices[:], func(s *heldSlice) bool { return s != nil && s.holds > 0 })
}

func (h *heldSlices) hold(i int) (Hold, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.slices[i]
	if s.state() != serving {
		return Hold{}, false
	}
	s.holds++
	return Hold{Stop: s.stop, Lease: s.lease, Release: sync.OnceFunc(func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if s.holds--; s.state() == finished {
			h.unused()
		}
	})}, true
}
