package gitsource

import (
	"context"
	"fmt"
	"io"
	"time"
)

// watchdog ends a conversation once an answer that has begun falls silent. A server that is busy packing
// still sends something every few seconds. Before the first byte only the download's own limit
// applies, since a proxy that fills its cache says nothing until it has.
type watchdog struct {
	conn
	// ctx is the conversation's, and stands in for that of each call.
	ctx    context.Context
	cancel context.CancelFunc
	limit  time.Duration
}

func (w *watchdog) watch(body io.ReadCloser, err error) (io.ReadCloser, error) {
	if err != nil {
		return nil, err
	}
	return &watchedBody{ReadCloser: body, watchdog: w}, nil
}

func (w *watchdog) advertisement(context.Context) (io.ReadCloser, error) {
	return w.watch(w.conn.advertisement(w.ctx))
}

func (w *watchdog) exchange(_ context.Context, request []byte) (io.ReadCloser, error) {
	return w.watch(w.conn.exchange(w.ctx, request))
}

func (w *watchdog) close() {
	w.conn.close()
	w.cancel()
}

type watchedBody struct {
	io.ReadCloser
	watchdog *watchdog
	begun    bool
}

func (b *watchedBody) Read(p []byte) (int, error) {
	if !b.begun {
		n, err := b.ReadCloser.Read(p)
		b.begun = n > 0
		return n, err
	}
	timer := time.AfterFunc(b.watchdog.limit, b.watchdog.cancel)
	n, err := b.ReadCloser.Read(p)
	if !timer.Stop() {
		return n, fmt.Errorf("the server has sent nothing for %s", b.watchdog.limit)
	}
	return n, err
}
