package agent

import (
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// backoffTransport gives all requests one back-off while connections fail. Each watch retries by
// itself, and a thousand agents would otherwise dial a management cluster thousands of times a second.
type backoffTransport struct {
	next http.RoundTripper

	mu sync.Mutex
	// failure is that of the last request that was sent, and is the answer to all others before due.
	failure error
	due     time.Time
	pause   time.Duration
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
			t.pause, t.due = 0, time.Time{}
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
	t.pause = min(max(2*t.pause, firstPause), lastPause)
	t.due = time.Now().Add(wait.Jitter(t.pause, 0.25))
	return nil
}
