package web

import (
	"context"
	"sync"
	"time"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

const (
	// maxAnswers bounds the memory of one background, and workLimit the time of one answer.
	maxAnswers = 256
	workLimit  = time.Minute
)

// background works out what may be slow, such as a chart's defaults, so that no page waits long for it.
type background[K comparable, T any] struct {
	// patience is how long a request waits for an answer. A later one arrives with a live update.
	patience time.Duration
	// maxAge is how long an answer is shown before it is worked out again.
	maxAge time.Duration

	mu      sync.Mutex
	answers map[K]*answer[T]
}

type answer[T any] struct {
	Value T
	Err   error
	// Known is false until the work has ended once.
	Known bool

	inputs string
	// since is when the work started, or when it ended.
	since time.Time
	// running is closed when the work ends, and is nil while there is none.
	running chan struct{}
}

// get returns the latest answer for key. It starts work if that is old, or was for other inputs.
func (b *background[K, T]) get(s *server, key K, inputs string, work func(*live.View) (T, error)) answer[T] {
	b.mu.Lock()
	defer b.mu.Unlock()
	a := b.entry(key)
	if a.running == nil && (!a.Known || a.inputs != inputs || time.Since(a.since) > b.maxAge) {
		a.since, a.running = time.Now(), make(chan struct{})
		go b.run(s, a, inputs, work)
	}
	if running, left := a.running, b.patience-time.Since(a.since); running != nil && left > 0 {
		b.mu.Unlock()
		select {
		case <-running:
		case <-time.After(left):
		}
		b.mu.Lock()
	}
	return *a
}

func (b *background[K, T]) run(s *server, a *answer[T], inputs string, work func(*live.View) (T, error)) {
	ctx, cancel := context.WithTimeout(s.ctx, workLimit)
	defer cancel()
	value, err := recovering(work, s.cache.View(ctx))
	b.mu.Lock()
	defer b.mu.Unlock()
	if time.Since(a.since) >= b.patience {
		s.changes.add()
	}
	close(a.running)
	a.Value, a.Err, a.Known, a.inputs, a.since, a.running = value, err, true, inputs, time.Now(), nil
}

// recovering keeps a panic to one answer, as net/http keeps it to one request.
func recovering[T any](work func(*live.View) (T, error), view *live.View) (value T, err error) {
	defer fault.Recover(&err, "internal error")
	return work(view)
}

func (b *background[K, T]) entry(key K) *answer[T] {
	if a := b.answers[key]; a != nil {
		return a
	}
	if b.answers == nil {
		b.answers = map[K]*answer[T]{}
	}
	for other, a := range b.answers {
		if len(b.answers) >= maxAnswers && a.running == nil {
			delete(b.answers, other)
		}
	}
	b.answers[key] = &answer[T]{}
	return b.answers[key]
}
