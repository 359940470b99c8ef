package helmchart

import (
	"testing"
	"time"
)

func TestEditsAreDebounced(t *testing.T) {
	var d debounce
	start := time.Now()
	for _, step := range []struct {
		name     string
		at, want time.Duration
		generations
	}{
		{"created", 0, pauseAfterEdit, generations{chartGeneration: 1}},
		{"its Config follows", 100 * time.Millisecond, pauseAfterEdit - 100*time.Millisecond, generations{chartGeneration: 1, config: "c"}},
		{"edited as the pause ends", pauseAfterEdit, 0, generations{chartGeneration: 2, config: "c"}},
		{"at rest", time.Minute, 0, generations{chartGeneration: 2, config: "c"}},
		{"Config deleted", time.Hour, pauseAfterDeletion, generations{chartGeneration: 2}},
		{"values moved", time.Hour + pauseAfterEdit, pauseAfterDeletion - pauseAfterEdit, generations{chartGeneration: 3}},
		{"the pause is over", time.Hour + pauseAfterDeletion, 0, generations{chartGeneration: 3}},
	} {
		if got := d.pause(step.generations, start.Add(step.at)); got != step.want {
			t.Errorf("%s: pauses %s, want %s", step.name, got, step.want)
		}
	}
}
