package source

import (
	"context"
	"errors"
	"io"
	"time"
)

var errStalled = errors.New("the server is silent")

type stallReportKey struct{}

// withStallReport has report called when a server is slow to start an answer, and again when it starts.
func withStallReport(ctx context.Context, report func(stalled bool)) context.Context {
	return context.WithValue(ctx, stallReportKey{}, report)
}

// watchedBody cancels its request when an answer that has begun stalls. Before its first byte, a stall
// is only reported: a proxy that fills its cache says nothing until it has the whole file.
type watchedBody struct {
	body    io.ReadCloser
	ctx     context.Context
	cancel  context.CancelCauseFunc
	report  func(stalled bool)
	timer   *time.Timer
	timeout time.Duration
	begun   bool
}

func newWatch(ctx context.Context, timeout time.Duration) *watchedBody {
	w := &watchedBody{timeout: timeout, report: func(bool) {}}
	if report, ok := ctx.Value(stallReportKey{}).(func(bool)); ok {
		w.report = report
	}
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	w.timer = time.AfterFunc(timeout, func() { w.report(true) })
	return w
}

func (w *watchedBody) Read(p []byte) (int, error) {
	n, err := w.body.Read(p)
	if w.begun {
		w.timer.Reset(w.timeout)
	} else if n > 0 {
		w.timer.Stop()
		w.report(false)
		w.begun, w.timer = true, time.AfterFunc(w.timeout, func() { w.cancel(errStalled) })
	}
	if err != nil && err != io.EOF {
		err = w.cause(err)
	}
	return n, err
}

func (w *watchedBody) Close() error {
	defer w.stop()
	return w.body.Close()
}

func (w *watchedBody) stop() {
	w.timer.Stop()
	w.report(false)
	w.cancel(nil)
}

func (w *watchedBody) cause(err error) error {
	if cause := context.Cause(w.ctx); cause != nil {
		return cause
	}
	return err
}
