package fault

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Backoff describes how the delay between retries grows. It holds no state: callers count their own failures.
type Backoff struct {
	// First is the delay before the first retry, and Max is the longest delay before jitter is added.
	First, Max time.Duration
	// Factor multiplies the delay at each retry. Zero means 2.
	Factor float64
	// Jitter lengthens each delay by a random share of itself, up to this one.
	Jitter float64
}

// Delay returns how long to wait after the given number of earlier retries, so Delay(0) is First.
func (b Backoff) Delay(retries int) time.Duration {
	growth := wait.Backoff{Duration: min(b.First, b.Max), Cap: b.Max, Factor: cmp.Or(b.Factor, 2), Steps: retries}
	for growth.Steps > 0 {
		growth.Step()
	}
	growth.Jitter = b.Jitter
	return growth.Step()
}
