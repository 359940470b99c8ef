package agent

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

var (
	// retryBackoff is for attempts that failed.
	retryBackoff = fault.Backoff{First: 200 * time.Millisecond, Max: 4 * time.Second, Jitter: 0.25}
	// outageBackoff is for a management cluster that does not answer. It comes to 67 attempts a second from 2,000
	// agents, and its longest delay is within the time that the server gives an agent after an outage.
	outageBackoff = fault.Backoff{First: 400 * time.Millisecond, Max: 24 * time.Second, Jitter: 0.5}
	// pollBackoff is for waiting until the server has granted something, which is usually soon.
	pollBackoff = fault.Backoff{First: 200 * time.Millisecond, Max: 4 * time.Second, Factor: 1.125}
)

// failures counts an agent's failed attempts. Only an outage makes it wait for long.
type failures struct{ other, outage int }

// delayAfter returns how long to wait after one more.
func (f *failures) delayAfter(err error) time.Duration {
	if errors.Is(err, errUnreachable) {
		f.outage++
		return outageBackoff.Delay(f.outage - 1)
	}
	f.other, f.outage = f.other+1, 0
	return retryBackoff.Delay(f.other - 1)
}

// backoffTransport gives all requests one back-off while connections fail. Each watch retries by
// itself, and a thousand agents would otherwise dial a management cluster thousands of times a second.
type backoffTransport struct {
	next http.RoundTripper

	mu sync.Mutex
	// failure is that of the last request that was sent, and is the answer to all others before due.
	failure error
	due     time.Time
	retries int
}

func (t *backoffTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := t.admit(); err != nil {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, err
	}
	response, err := t.next.RoundTrip(request)
	failure := err
	switch {
	case errors.Is(request.Context().Err(), context.Canceled):
		return response, err
	case errors.Is(err, context.DeadlineExceeded):
		// A request that is turned away here has not timed out itself.
		failure = errors.New("no answer in time")
	case err != nil:
	case response.StatusCode == http.StatusBadGateway || response.StatusCode == http.StatusServiceUnavailable:
		// A load balancer answers in the API server's place.
		failure = errors.New("the answer is " + response.Status)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.failure = failure; failure == nil {
		t.retries, t.due = 0, time.Time{}
	}
	return response, err
}

func (t *backoffTransport) admit() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.failure == nil {
		return nil
	}
	if time.Now().Before(t.due) {
		return t.failure
	}
	t.due = time.Now().Add(outageBackoff.Delay(t.retries))
	t.retries++
	return nil
}
