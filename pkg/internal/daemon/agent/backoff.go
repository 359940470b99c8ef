package agent

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

var (
	// retryBackoff is for attempts that failed.
	retryBackoff = fault.Backoff{First: 200 * time.Millisecond, Max: 4 * time.Second, Jitter: 0.25}
	// pollBackoff is for waiting until the server has granted something, which is usually soon.
	pollBackoff = fault.Backoff{First: 200 * time.Millisecond, Max: 4 * time.Second, Factor: 1.125}
)

// sleep reports false if ctx ends first.
func sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(pause):
		return true
	}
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
	if request.Context().Err() == nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.failure = err; err == nil {
			t.retries, t.due = 0, time.Time{}
		}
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
	t.due = time.Now().Add(retryBackoff.Delay(t.retries))
	t.retries++
	return nil
}
