// Package work runs slow tasks off the informers' workers, one at a time per key.
//
// Unlike client-go's queue it keeps no goroutine while it is idle, so that each
// of a thousand clusters can have its own.
package work

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sirupsen/logrus"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

var retryBackoff = fault.Backoff{First: 100 * time.Millisecond, Max: 20 * time.Second}

type Options struct {
	// Slots are all acquired, in order, before a task runs.
	Slots []*Slots
	Log   *logrus.Entry
	// Depth, if set, follows the number of keys that wait.
	Depth prometheus.Gauge
	// Running, if set, counts the tasks under way, so that a process can let them end before it does.
	Running *Tracker
	// Gate, if set, is called before each task, and blocks while none may start.
	Gate func(context.Context)
}

// Queue runs a handler for each key that is added. A key that is added while it
// runs is run again. An error is retried with back-off, unless it is permanent
// and names no delay.
type Queue[K comparable] struct {
	ctx     context.Context
	options Options
	handle  func(context.Context, K) error

	mu          sync.Mutex
	waiting     []K
	tasks       map[K]*task
	dispatching bool
	running     Tracker
}

// task is what is known of a key that waits, runs or has a timer.
type task struct {
	wanted, running bool
	failures        int
	timer           *time.Timer
	due             time.Time
}

// New returns a Queue that works until ctx ends.
func New[K comparable](ctx context.Context, options Options, handle func(context.Context, K) error) *Queue[K] {
	return &Queue[K]{ctx: ctx, options: options, handle: handle, tasks: map[K]*task{}}
}

// Add runs key as soon as there is a slot.
func (q *Queue[K]) Add(key K) {
	q.mu.Lock()
	defer q.mu.Unlock()
	t := q.task(key)
	if t.wanted {
		return
	}
	t.wanted = true
	if !t.running {
		q.push(key)
	}
}

// AddAfter runs key after delay. Of several delays for one key, the earliest counts.
func (q *Queue[K]) AddAfter(key K, delay time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.schedule(key, delay)
}

// AddAt runs key at t. The zero time stands for never.
func (q *Queue[K]) AddAt(key K, t time.Time) {
	if !t.IsZero() {
		q.AddAfter(key, time.Until(t))
	}
}

// Due reports whether t has come. If it has not, the key is queued for then.
func (q *Queue[K]) Due(key K, t time.Time) bool {
	left := time.Until(t)
	if left > 0 {
		q.AddAfter(key, left)
	}
	return left <= 0
}

// Wait returns once no task runs. Call it after the queue's context has ended.
func (q *Queue[K]) Wait() { q.running.Wait(context.Background()) }

func (q *Queue[K]) task(key K) *task {
	if q.tasks[key] == nil {
		q.tasks[key] = &task{}
	}
	return q.tasks[key]
}

func (q *Queue[K]) schedule(key K, delay time.Duration) {
	t, due := q.task(key), time.Now().Add(delay)
	if q.ctx.Err() != nil || t.timer != nil && t.due.Before(due) {
		return
	}
	if t.timer != nil {
		t.timer.Stop()
	}
	t.due = due
	t.timer = time.AfterFunc(delay, func() {
		q.mu.Lock()
		if t.due.Equal(due) {
			t.timer = nil
		}
		q.mu.Unlock()
		q.Add(key)
	})
}

func (q *Queue[K]) push(key K) {
	q.waiting = append(q.waiting, key)
	q.addDepth(1)
	if !q.dispatching {
		q.dispatching = true
		go q.dispatch()
	}
}

func (q *Queue[K]) addDepth(delta int) {
	if q.options.Depth != nil {
		q.options.Depth.Add(float64(delta))
	}
}

// dispatch starts the waiting keys in order, each once it has its slots, and ends when none is left.
func (q *Queue[K]) dispatch() {
	for more := true; more; {
		held := q.acquire()
		q.mu.Lock()
		q.running.add(1)
		q.options.Running.add(1)
		done := func() {
			for _, s := range held {
				s.release()
			}
			q.running.add(-1)
			q.options.Running.add(-1)
		}
		if q.ctx.Err() != nil || q.options.Running.isClosed() {
			q.addDepth(-len(q.waiting))
			q.waiting = nil
			done()
		} else {
			key := q.waiting[0]
			q.waiting = q.waiting[1:]
			q.addDepth(-1)
			q.tasks[key].wanted, q.tasks[key].running = false, true
			go func() {
				defer done()
				ctx := context.WithValue(q.ctx, slotsKey{}, held)
				q.finish(key, Guard(q.options.Log, func() error { return q.handle(ctx, key) }))
			}()
		}
		more = len(q.waiting) > 0
		q.dispatching = more
		q.mu.Unlock()
	}
}

func (q *Queue[K]) acquire() (held []slot) {
	if q.options.Gate != nil {
		q.options.Gate(q.ctx)
	}
	for _, slots := range q.options.Slots {
		if s, ok := slots.acquire(q.ctx); ok {
			held = append(held, s)
		}
	}
	return held
}

func (q *Queue[K]) finish(key K, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	t := q.tasks[key]
	t.running = false
	if err == nil || fault.IsPermanent(err) && fault.Delay(err) == 0 || q.ctx.Err() != nil {
		t.failures = 0
	} else {
		q.options.Log.WithField("key", fmt.Sprint(key)).Debugf("Will retry: %v", err)
		q.schedule(key, wait.Jitter(max(retryBackoff.Delay(t.failures), fault.Delay(err)), 0.2))
		t.failures++
	}
	switch {
	case t.wanted:
		q.push(key)
	case t.timer == nil:
		delete(q.tasks, key)
	}
}

// Guard turns a panic in run into an error, so that one bad input cannot stop the process.
func Guard(log *logrus.Entry, run func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			log.Errorf("Recovered from a panic (%T):\n%s", cause, debug.Stack())
			err = fmt.Errorf("internal error, with details in Drover's log: %v", cause)
		}
	}()
	return run()
}

// GuardValue is Guard for a function with a result, which is zero after a panic.
func GuardValue[V any](log *logrus.Entry, run func() (V, error)) (value V, err error) {
	err = Guard(log, func() (err error) {
		value, err = run()
		return err
	})
	return value, err
}
