package work

import (
	"context"
	"errors"
	"time"
)

// ErrObsolete is what Until returns for work that it has cancelled.
var ErrObsolete = errors.New("its inputs have changed")

const obsoleteInterval = 200 * time.Millisecond

// Until runs do, and cancels it as soon as obsolete reports true. It is for the steps of a task
// that change nothing and may be slow, such as a download. obsolete is called on another goroutine, and should
// read only caches. The context that do gets ends when it returns, so its result must not keep it.
func Until[V any](ctx context.Context, obsolete func() bool, do func(context.Context) (V, error)) (V, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for Sleep(ctx, obsoleteInterval) {
			if obsolete() {
				cancel(ErrObsolete)
			}
		}
	}()
	value, err := do(ctx)
	if err != nil && errors.Is(context.Cause(ctx), ErrObsolete) {
		err = ErrObsolete
	}
	return value, err
}

// Wake signals on a channel with a buffer of one, unless a signal waits there already. It never blocks.
func Wake(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// Sleep reports false if ctx ends before the pause does.
func Sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(pause):
		return true
	}
}
