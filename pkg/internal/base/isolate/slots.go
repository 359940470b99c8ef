package isolate

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"
)

// Every call starts with a quick slot. One that proves slow gives that up: it goes on in a slow slot if
// there is one, and is otherwise stopped as soon as another call waits, to start again when there is.
// So a call that never ends delays a healthy one by slowCPU, and not by the time limit.
const (
	slowCPU   = 300 * time.Millisecond
	slowAfter = 3 * time.Second
	// slowSlots is how many slow calls run at once. A tenant that has none gets one, up to twice that number.
	slowSlots = 4
	// stuckAfter is the age from which slow calls are not expected to end soon.
	stuckAfter = 3 * time.Second
	// A child costs memory, and one keeps up with most loads. Quick calls run side by side
	// only for widenFor after one has waited for widenAfter.
	widenAfter, widenFor = time.Second, 10 * time.Second
)

var (
	errPreempted = errors.New("stopped to make room for another call")
	errNoSlot    = errors.New("every slow slot is taken")
)

// slot is a call's place in the pool. What changes in it is under the pool's lock.
type slot struct {
	tenant       string
	failedBefore bool
	// ctx ends when the call is preempted.
	ctx     context.Context
	preempt context.CancelCauseFunc
	granted chan struct{}

	// slow says which kind of slot this is. overdue marks a quick one whose call has proved slow.
	slow, overdue bool
	since         time.Time
	memory        int64
}

// acquire returns once the call may run. After that it must release the slot.
func (p *pool) acquire(ctx context.Context, t *slot, failFast bool) (Limits, error) {
	t.ctx, t.preempt = context.WithCancelCause(ctx)
	t.granted = make(chan struct{})
	p.mu.Lock()
	limits, wantsSlow := p.limits, t.slow
	p.waiting = append(p.waiting, t)
	p.schedule()
	p.mu.Unlock()

	widen := time.NewTimer(widenAfter)
	defer widen.Stop()
	for {
		var recheck <-chan time.Time
		if failFast && wantsSlow {
			if p.blocked(t) {
				p.release(t)
				return limits, errNoSlot
			}
			recheck = time.After(stuckAfter / 10)
		}
		select {
		case <-t.granted:
			return limits, nil
		case <-ctx.Done():
			p.release(t)
			return limits, ctx.Err()
		case <-recheck:
		case <-widen.C:
			if !wantsSlow {
				p.widen()
				widen.Reset(widenAfter)
			}
		}
	}
}

func (p *pool) widen() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wideUntil = time.Now().Add(widenFor)
	p.schedule()
}

// blocked reports whether a call waits behind slow ones of which none has started lately.
func (p *pool) blocked(t *slot) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	startedLately := func(other *slot) bool { return other.slow && time.Since(other.since) < stuckAfter }
	return slices.Contains(p.waiting, t) && !slices.ContainsFunc(p.running, startedLately)
}

func (p *pool) release(t *slot) {
	t.preempt(nil)
	p.mu.Lock()
	defer p.mu.Unlock()
	same := func(other *slot) bool { return other == t }
	p.running, p.waiting = slices.DeleteFunc(p.running, same), slices.DeleteFunc(p.waiting, same)
	p.schedule()
}

func (p *pool) report(t *slot, used usage, provedSlow bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	t.memory = cmp.Or(used.Memory, t.memory)
	p.shareMemory()
	if provedSlow && !t.slow && !t.overdue {
		t.overdue = true
		p.schedule()
	}
}

// shareMemory keeps all calls together within one and a half times the limit of one, by preempting the largest.
// Several that each stay within the limit could otherwise have the whole container killed.
func (p *pool) shareMemory() {
	var total int64
	var largest *slot
	for _, t := range p.running {
		if t.ctx.Err() != nil {
			continue
		}
		if total += t.memory; largest == nil || t.memory > largest.memory {
			largest = t
		}
	}
	if total > max(p.limits.Memory, DefaultMemory/2)*3/2 {
		largest.preempt(errPreempted)
	}
}

// slowHeld counts the slow slots, of all tenants and of one.
func (p *pool) slowHeld(tenant string) (all, own int) {
	for _, t := range p.running {
		if t.slow {
			if all++; t.tenant == tenant {
				own++
			}
		}
	}
	return all, own
}

func (p *pool) hasSlowSlotFor(t *slot) bool {
	all, own := p.slowHeld(t.tenant)
	if t.failedBefore {
		// What is likely to fail again leaves room for what may not.
		return all < slowSlots/2 || own == 0 && all < slowSlots
	}
	return all < slowSlots || own == 0 && all < 2*slowSlots
}

// schedule hands out the slots that are free, to the tenants with the fewest slow ones first.
func (p *pool) schedule() {
	free, wide := p.quickSlots, time.Now().Before(p.wideUntil)
	// busy says that a quick call runs, which should end in a moment.
	busy := false
	for _, t := range p.running {
		if t.overdue && p.hasSlowSlotFor(t) {
			t.slow, t.overdue = true, false
		}
		if !t.slow {
			free, busy = free-1, busy || !t.overdue
		}
	}
	slices.SortStableFunc(p.waiting, func(a, b *slot) int {
		_, ofA := p.slowHeld(a.tenant)
		_, ofB := p.slowHeld(b.tenant)
		return ofA - ofB
	})
	unserved := 0
	p.waiting = slices.DeleteFunc(p.waiting, func(t *slot) bool {
		switch {
		case t.slow && !p.hasSlowSlotFor(t):
			return false
		case !t.slow && free <= 0:
			unserved++
			return false
		case !t.slow && busy && !wide:
			return false
		case !t.slow:
			free, busy = free-1, true
		}
		t.since = time.Now()
		p.running = append(p.running, t)
		close(t.granted)
		return true
	})
	for _, t := range p.running {
		if t.overdue && unserved > 0 {
			t.preempt(errPreempted)
			unserved--
		}
	}
}
