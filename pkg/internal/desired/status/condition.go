package status

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/metrics"
)

// MaxMessage bounds a condition's message, in bytes.
const MaxMessage = 8 << 10

// Find returns the condition of that type, or nil.
func Find(conditions []fleet.Condition, conditionType string) *fleet.Condition {
	for i := range conditions {
		if conditions[i].Type == conditionType {
			return &conditions[i]
		}
	}
	return nil
}

func IsTrue(conditions []fleet.Condition, conditionType string) bool {
	c := Find(conditions, conditionType)
	return c != nil && c.Status == corev1.ConditionTrue
}

// IsFalse reports whether the condition exists and is False.
func IsFalse(conditions []fleet.Condition, conditionType string) bool {
	c := Find(conditions, conditionType)
	return c != nil && c.Status == corev1.ConditionFalse
}

// Current is Find for a condition that is about the given generation.
// Fleet's conditions carry no generation, so what it left does not count.
func Current(conditions []fleet.Condition, conditionType string, generation int64) *fleet.Condition {
	if c := Find(conditions, conditionType); c != nil && c.ObservedGeneration == generation {
		return c
	}
	return nil
}

// SetCondition adds or replaces a condition, and fills in its timestamps. They
// stay as they were if nothing changed, so that an equal status needs no write.
// The slice is replaced and never written to, so it may come from a cache.
func SetCondition(conditions *[]fleet.Condition, c fleet.Condition) {
	c.Message = Clip(c.Message, MaxMessage)
	now := time.Now().UTC().Format(time.RFC3339)
	old := Find(*conditions, c.Type)
	if old == nil {
		c.LastUpdateTime, c.LastTransitionTime = now, now
		*conditions = append(slices.Clip(*conditions), c)
		return
	}
	c.LastUpdateTime, c.LastTransitionTime = old.LastUpdateTime, old.LastTransitionTime
	if c == *old {
		return
	}
	if c.LastUpdateTime = now; c.Status != old.Status || c.LastTransitionTime == "" {
		c.LastTransitionTime = now
	}
	*conditions = slices.Clone(*conditions)
	*Find(*conditions, c.Type) = c
}

// RemoveCondition drops the condition of that type. Like SetCondition, it replaces the slice.
func RemoveCondition(conditions *[]fleet.Condition, conditionType string) {
	hasType := func(c fleet.Condition) bool { return c.Type == conditionType }
	if slices.ContainsFunc(*conditions, hasType) {
		*conditions = slices.DeleteFunc(slices.Clone(*conditions), hasType)
	}
}

// SetError makes the condition True, or False with the error.
func SetError(conditions *[]fleet.Condition, conditionType string, generation int64, err error) {
	c := fleet.Condition{Type: conditionType, Status: corev1.ConditionTrue, ObservedGeneration: generation}
	if err != nil {
		c.Status, c.Reason, c.Message = corev1.ConditionFalse, fleet.ReasonError, err.Error()
	}
	SetCondition(conditions, c)
}

// Abnormal returns a condition that is True while it has a message, such as Stalled.
func Abnormal(conditionType string, generation int64, reason, message string) fleet.Condition {
	c := fleet.Condition{Type: conditionType, Status: corev1.ConditionFalse, ObservedGeneration: generation}
	if message != "" {
		c.Status, c.Reason, c.Message = corev1.ConditionTrue, reason, message
	}
	return c
}

// SetWhile keeps a condition that exists only while it has a message.
func SetWhile(conditions *[]fleet.Condition, c fleet.Condition) {
	if c.Message == "" {
		RemoveCondition(conditions, c.Type)
		return
	}
	SetCondition(conditions, c)
}

// Warnings returns the conditions that report a problem which they did not report before.
// Each gets an Event.
// A Ready message that only repeats another such condition is left out.
func Warnings(before, after []fleet.Condition) (warnings []fleet.Condition) {
	for _, c := range after {
		old := Find(before, c.Type)
		if c.Type == fleet.ConditionImported || c.Type == fleet.ConditionReconciled {
			// They only repeat Reachable and Processed, under Fleet's names.
			continue
		}
		if !reportsProblem(c) || (old != nil && reportsProblem(*old) && old.Message == c.Message) {
			continue
		}
		repeats := func(other fleet.Condition) bool {
			// Ready repeats Stalled, and not the reverse, or neither would be reported.
			return other.Type != c.Type && other.Type != fleet.ConditionReady &&
				reportsProblem(other) && other.Message == c.Message
		}
		isSummary := c.Type == fleet.ConditionReady || c.Type == fleet.ConditionStalled
		if !isSummary || !slices.ContainsFunc(after, repeats) {
			warnings = append(warnings, c)
		}
	}
	return warnings
}

func EventReason(c fleet.Condition) string {
	switch {
	case c.Status != corev1.ConditionFalse:
		return c.Type
	case c.Reason == fleet.ReasonError:
		return "Not" + c.Type
	}
	return c.Reason
}

func reportsProblem(c fleet.Condition) bool {
	switch c.Type {
	case fleet.ConditionUnsupported, fleet.ConditionWarnings, fleet.ConditionLeftovers,
		fleet.ConditionRemovalHeld, fleet.ConditionRolledBack, fleet.ConditionTargetsMatched:
		return true
	}
	return c.Reason == fleet.ReasonError
}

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

// Readiness sums up an object by its condition Ready. One of an earlier generation does not make it Ready.
func Readiness(obj metav1.Object, conditions []fleet.Condition) metrics.State {
	switch ready := Find(conditions, fleet.ConditionReady); {
	case ready == nil:
	case ready.Status == corev1.ConditionTrue:
		if ready.ObservedGeneration == obj.GetGeneration() && obj.GetDeletionTimestamp() == nil {
			return metrics.Ready
		}
	case ready.Reason == fleet.ReasonError || IsTrue(conditions, fleet.ConditionRolledBack):
		return metrics.Failed
	}
	return metrics.NotReady
}
