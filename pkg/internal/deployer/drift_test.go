package deployer

import (
	"testing"
	"time"
)

func TestCorrectionsSlowDownAndRecover(t *testing.T) {
	var limiter correctionLimiter
	now := time.Now()
	for n, want := range []int{0, 0, 0, 0, 0, 1, 2, 4, 8, 16, 32, 60, 60} {
		delay := limiter.reserve(now)
		if delay != time.Duration(want)*time.Second {
			t.Fatalf("correction %d waits %s, want %ds", n, delay, want)
		}
		if now = now.Add(delay); delay > 0 && limiter.reserve(now) != 0 {
			t.Fatalf("correction %d waits twice", n)
		}
	}
	now = now.Add(resetCorrectionsAfter + time.Second)
	for range 2 {
		if limiter.reserve(now) != 0 {
			t.Error("corrections stay slow after a quiet time")
		}
	}
}
