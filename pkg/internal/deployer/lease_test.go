package deployer

import (
	"testing"
	"time"
)

func TestLivenessCheck(t *testing.T) {
	// A read is repeated every second, from the one before it up to its own time, unless it comes after a gap.
	type read struct {
		second  int
		request string
		gap     bool
		want    liveness
	}
	for name, reads := range map[string][]read{
		"silence":            {{0, "a", false, undecided}, {14, "a", false, undecided}, {15, "a", false, stopped}, {900, "a", true, stopped}},
		"an answer":          {{0, "a", false, undecided}, {1, "", false, alive}, {200, "", false, alive}},
		"answer, then death": {{0, "a", false, undecided}, {1, "b", false, alive}, {45, "b", false, alive}, {46, "b", false, stopped}},
		"an outage":          {{0, "a", false, undecided}, {60, "a", true, undecided}, {74, "a", false, undecided}, {75, "a", false, stopped}},
		"a late answer":      {{0, "a", false, undecided}, {20, "a", false, stopped}, {21, "", false, alive}},
	} {
		var q livenessCheck
		start, second := time.Now(), 0
		for _, l := range reads {
			if l.gap {
				second = l.second
			}
			var got liveness
			for ; second <= l.second; second++ {
				got, _ = q.observe(l.request, start.Add(time.Duration(second)*time.Second))
			}
			if got != l.want {
				t.Errorf("%s: at second %d the holder is in state %d, want %d", name, l.second, got, l.want)
			}
		}
	}
}
