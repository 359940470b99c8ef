package source

import (
	"context"
	"strings"
	"time"
)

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
