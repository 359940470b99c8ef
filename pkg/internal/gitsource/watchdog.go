package gitsource

import (
	"context"
	"fmt"
	"io"
	"time"
)

// watchdog ends a conversation once the server has been silent for too long.
// A server that is busy packing still sends something every few seconds.
type watchdog struct {
	conn
	// ctx is the conversation's, and stands in for that of each call.
	ctx    context.Context
	cancel context.CancelFunc
	limit  time.Duration
}

func (w *watchdog) await(step func() error) error {
	timer := time.AfterFunc(w.limit, w.cancel)
	err := step()
	if !timer.Stop() {
		return fmt.Errorf("the server has sent nothing for %s", w.limit)
	}
	return err
}

func (w *watchdog) answer(request func() (io.ReadCloser, error)) (io.ReadCloser, error) {
	var body io.ReadCloser
	err := w.await(func() (err error) {
		body, err = request()
		return err
	})
	if err != nil {
		return nil, err
	}
	return watchedBody{body, w}, nil
}

func (w *watchdog) advertisement(context.Context) (io.ReadCloser, error) {
	return w.answer(func() (io.ReadCloser, error) { return w.conn.advertisement(w.ctx) })
}

func (w *watchdog) exchange(_ context.Context, request []byte) (io.ReadCloser, error) {
	return w.answer(func() (io.ReadCloser, error) { return w.conn.exchange(w.ctx, request) })
}

func (w *watchdog) close() {
	w.conn.close()
	w.cancel()
}

type watchedBody struct {
	io.ReadCloser
	watchdog *watchdog
}

func (b watchedBody) Read(p []byte) (n int, err error) {
	err = b.watchdog.await(func() (err error) {
		n, err = b.ReadCloser.Read(p)
		return err
	})
	return n, err
}
