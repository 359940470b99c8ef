// Package fence keeps a process from writing once its Lease may have run out.
//
// Cancelling a context is not enough for that. A process that was frozen goes on with all its goroutines at once,
// and any of them may send a request before the one that watches the Lease has noticed.
package fence

import (
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
)

// ErrClosed is the error of a write that was not sent.
var ErrClosed = errors.New("this replica's Lease has run out, so it writes nothing")

// Deadline is the time until which a Lease is certainly held. Its zero value has passed.
type Deadline struct{ until atomic.Pointer[time.Time] }

// Renewed takes note of a renewal that has succeeded. Others count the Lease's duration from when they saw it, which
// is after it was sent. A thirtieth is left for writes that are on their way.
func (d *Deadline) Renewed(sent time.Time, duration time.Duration) {
	d.until.Store(new(sent.Add(duration - duration/30)))
}

// Clear ends the Lease now.
func (d *Deadline) Clear() { d.until.Store(nil) }

// Holds reports whether the deadline is still to come. It asks the wall clock too, since the monotonic one stands
// still while a machine is suspended.
func (d *Deadline) Holds() bool {
	until, now := d.until.Load(), time.Now()
	return until != nil && now.Before(*until) && now.Round(0).Before(until.Round(0))
}

// Fence reports whether a write may be sent now. A nil one is always open.
type Fence func() bool

// Guard returns a copy of config whose writes have to pass the fence.
func (f Fence) Guard(config *rest.Config) *rest.Config {
	if f != nil {
		config = rest.CopyConfig(config)
		config.Wrap(f.Wrap)
	}
	return config
}

// Wrap returns a transport whose writes have to pass the fence.
func (f Fence) Wrap(next http.RoundTripper) http.RoundTripper {
	if f == nil {
		return next
	}
	return transport{f, next}
}

type transport struct {
	open Fence
	next http.RoundTripper
}

// WrappedRoundTripper lets client-go find the transport whose idle connections it closes.
func (t transport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	hasBody := request.Body != nil && request.Body != http.NoBody
	switch {
	case request.Method == http.MethodGet:
	case !t.open():
		if hasBody {
			_ = request.Body.Close()
		}
		return nil, ErrClosed
	case hasBody:
		// A request may yet wait for its connection. Its body is read when that is over.
		guarded := *request
		guarded.Body = body{request.Body, t.open}
		if request.GetBody != nil {
			guarded.GetBody = func() (io.ReadCloser, error) {
				again, err := request.GetBody()
				return body{again, t.open}, err
			}
		}
		return t.next.RoundTrip(&guarded)
	}
	return t.next.RoundTrip(request)
}

type body struct {
	io.ReadCloser
	open Fence
}

func (b body) Read(p []byte) (int, error) {
	if !b.open() {
		return 0, ErrClosed
	}
	return b.ReadCloser.Read(p)
}
