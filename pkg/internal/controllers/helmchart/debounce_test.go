package helmchart

import (
	"testing"
	"time"
)

func TestEditsSettle(t *testing.T) {
	var s settling
	start := time.Now()
	for _, step := range []struct {
		name     string
		at, want time.Duration
		edition
	}{
		{"created", 0, settleEdit, edition{chartGeneration: 1}},
		{"its Config follows", 100 * time.Millisecond, settleEdit - 100*time.Millisecond, edition{chartGeneration: 1, config: "c"}},
		{"edited as the pause ends", settleEdit, 0, edition{chartGeneration: 2, config: "c"}},
		{"at rest", time.Minute, 0, edition{chartGeneration: 2, config: "c"}},
		{"Config deleted", time.Hour, settleDeletion, edition{chartGeneration: 2}},
		{"values moved", time.Hour + settleEdit, settleDeletion - settleEdit, edition{chartGeneration: 3}},
		{"settled", time.Hour + settleDeletion, 0, edition{chartGeneration: 3}},
	} {
		if got := s.pause(step.edition, start.Add(step.at)); got != step.want {
			t.Errorf("%s: pauses %s, want %s", step.name, got, step.want)
		}
	}
}
