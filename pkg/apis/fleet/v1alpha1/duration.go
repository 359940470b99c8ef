package v1alpha1

import (
	"fmt"
	"time"
)

// Duration is a span of time in Go's syntax, such as 90s or 1h30m.
// It stays text until it is used, so that one mistyped value cannot stop a whole list from decoding.
type Duration string

// Parse returns the span, which is zero for an empty Duration.
func (d Duration) Parse() (time.Duration, error) {
	if d == "" {
		return 0, nil
	}
	span, err := time.ParseDuration(string(d))
	if err != nil {
		return 0, fmt.Errorf("%q is not a duration: write it like 90s, 15m or 1h30m", string(d))
	}
	return span, nil
}
