package source

import (
	"context"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// maxRetryAfter bounds the delay that a server can ask for.
const maxRetryAfter = time.Hour

// fetchBackoff starts at up to a second, and ends at up to a minute.
var fetchBackoff = fault.Backoff{First: 750 * time.Millisecond, Max: 45 * time.Second, Factor: 1.5, Jitter: 1.0 / 3}

// backoffs remembers what failed, and until when it is not to be tried again.
type backoffs struct {
	mu      sync.Mutex
	now     func() time.Time
	streaks *lru[streak]
}

type streak struct {
	failures int
	until    time.Time
	last     *failure
}

// check repeats the last failure while its delay runs. The text is the same each time,
// so that a status that quotes it is not written again.
func (b *backoffs) check(key string) error {
	s, _ := b.streaks.get(key)
	if left := s.until.Sub(b.now()); left > 0 {
		return fault.After(s.last, left)
	}
	return nil
}

// fail records a failure and returns it with its delay.
func (b *backoffs) fail(key string, failed *failure) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := b.now()
	s, _ := b.streaks.get(key)
	// Callers that fail together count once.
	if !s.until.After(now) {
		s.until = now.Add(fetchBackoff.Delay(s.failures))
		s.failures++
	}
	if asked := now.Add(failed.retryAfter); asked.After(s.until) {
		s.until = asked.Add(rand.N(failed.retryAfter/10 + 1))
	}
	s.last = failed
	b.streaks.put(key, s, 1)
	return fault.After(failed, s.until.Sub(now))
}

// succeed ends a streak, but does not cut short a delay that a concurrent fetch has just earned.
func (b *backoffs) succeed(key string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.check(key) == nil {
		b.streaks.remove(key)
	}
}

// RetryAfter reads the header of that name, as seconds or a date.
// A date counts from the server's own clock, where it gives one.
func RetryAfter(header http.Header, now time.Time) time.Duration {
	text := strings.TrimSpace(header.Get("Retry-After"))
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, maxRetryAfter.Seconds()) * float64(time.Second))
	}
	until, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	if date, err := http.ParseTime(header.Get("Date")); err == nil {
		now = date
	}
	return min(max(until.Sub(now), 0), maxRetryAfter)
}

type retryKey struct{}

// WithRetry returns a context under which a fetch that failed before a request to sync is tried again at once, unless
// its server has asked for a pause. requests is the value of fleet.AnnotationSync: times, separated by commas.
func WithRetry(ctx context.Context, requests string) context.Context {
	var latest time.Time
	for request := range strings.SplitSeq(requests, ",") {
		// A time that is still to come would switch the back-off off.
		if at, err := time.Parse(time.RFC3339, request); err == nil && at.After(latest) && at.Before(time.Now()) {
			latest = at
		}
	}
	return context.WithValue(ctx, retryKey{}, latest)
}

// retryAsked reports whether ctx asks for another try after the last failure of key.
func (b *backoffs) retryAsked(ctx context.Context, key string) bool {
	asked, _ := ctx.Value(retryKey{}).(time.Time)
	s, failed := b.streaks.get(key)
	return failed && s.last.retryAfter == 0 && s.last.at.Before(asked)
}
