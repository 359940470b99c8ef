package fault

import (
	"math"
	"testing"
	"time"
)

func TestBackoffGrowsToItsLimit(t *testing.T) {
	doubling := Backoff{First: time.Second, Max: time.Minute}
	for _, c := range []struct {
		backoff Backoff
		retries int
		want    time.Duration
	}{
		{doubling, -1, time.Second},
		{doubling, 0, time.Second},
		{doubling, 5, 32 * time.Second},
		{doubling, 6, time.Minute},
		{doubling, math.MaxInt, time.Minute},
		{Backoff{First: time.Second, Max: time.Minute, Factor: 1.5}, 2, 2250 * time.Millisecond},
		{Backoff{First: time.Minute, Max: time.Second}, 0, time.Second},
	} {
		if got := c.backoff.Delay(c.retries); got != c.want {
			t.Errorf("%+v after %d retries: got %s, want %s", c.backoff, c.retries, got, c.want)
		}
		c.backoff.Jitter = 0.25
		if got := c.backoff.Delay(c.retries); got < c.want || got > c.want*5/4 {
			t.Errorf("%+v after %d retries: got %s, want %s to a quarter more", c.backoff, c.retries, got, c.want)
		}
	}
}
