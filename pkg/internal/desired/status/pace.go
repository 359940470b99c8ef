package status

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

const (
	// A transient state is written only if it lasts this long.
	transientDelay = time.Second
	// Counts and lists that change within one state are gathered for this long.
	progressDelay = 3 * time.Second
	// Both grow by their own length for every so many objects that are changing, up to a limit:
	// a busy server takes longer over each step, and can least afford the writes.
	delayedPerStep = 8
	maxDelay       = 15 * time.Second
)

// WriteDelay returns how long the write of a changed status may be put off, while so many others are.
// An outcome is written at once, and the steps towards it only if they last.
func WriteDelay(stored, computed []fleet.Condition, delayed int) time.Duration {
	return min(baseDelay(stored, computed)*time.Duration(1+delayed/delayedPerStep), maxDelay)
}

func baseDelay(stored, computed []fleet.Condition) time.Duration {
	delay := progressDelay
	for _, c := range computed {
		old := Find(stored, c.Type)
		if old != nil && old.Status == c.Status && old.Reason == c.Reason && old.ObservedGeneration == c.ObservedGeneration {
			if reportsProblem(c) && old.Message != c.Message {
				delay = transientDelay
			}
			continue
		}
		ready := c.Type == fleet.ConditionReady
		changed := ready || old == nil || old.Status != c.Status || old.Message != c.Message
		if (reportsProblem(c) && changed) || (ready && c.Status == corev1.ConditionTrue) {
			return 0
		}
		if old == nil || old.Status != c.Status || old.ObservedGeneration != c.ObservedGeneration || reportsProblem(*old) {
			delay = transientDelay
		}
	}
	for _, c := range stored {
		if reportsProblem(c) && Find(computed, c.Type) == nil {
			return 0
		}
	}
	return delay
}
