package downstream

import (
	"context"
	"net/http"
	"sync/atomic"
)

// outage notices broken connections, and keeps all but the probes off a cluster that is known to be down.
// Every watch retries by itself, and together they would dial such a cluster several times a second.
type outage struct {
	cause         atomic.Pointer[error]
	interruptions atomic.Int64
	interrupted   chan struct{}
}

type outageTransport struct {
	*outage
	next http.RoundTripper
}

type probeKey struct{}

func asProbe(ctx context.Context) context.Context { return context.WithValue(ctx, probeKey{}, true) }

func (t outageTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if cause := t.cause.Load(); cause != nil && request.Context().Value(probeKey{}) == nil {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, *cause
	}
	response, err := t.next.RoundTrip(request)
	if err != nil && request.Context().Err() == nil || err == nil && response.StatusCode == http.StatusBadGateway {
		t.interrupt()
	}
	return response, err
}

func (t *outage) interrupt() {
	t.interruptions.Add(1)
	select {
	case t.interrupted <- struct{}{}:
	default:
	}
}

// FailRequests makes every request but a Probe fail at once with cause, until it is called with nil.
func (c *Connection) FailRequests(cause error) {
	if cause == nil {
		c.transport.cause.Store(nil)
	} else {
		c.transport.cause.Store(&cause)
	}
}

// Interruptions counts the signs that the API server has been away: broken connections, and watches that cannot resume.
func (c *Connection) Interruptions() int64 { return c.transport.interruptions.Load() }

// Interrupted yields, to one receiver, when Interruptions has grown.
func (c *Connection) Interrupted() <-chan struct{} { return c.transport.interrupted }
